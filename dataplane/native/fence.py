"""A memory fence, for Python that shares memory with compiled code or with the kernel."""

import threading


def fence() -> None:
    """Other cores see no access move past this. Arm would reorder both loads and stores."""
    # Python has no fence of its own. On x86 and Arm, a release and then an acquire make a full one.
    lock = threading.Lock()
    with lock:
        pass
    with lock:
        pass
