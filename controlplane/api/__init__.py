"""The API's messages, which `make api` generates from proto/lateen/v1."""

MAX_MESSAGE_SIZE = 16 << 20
MAX_INJECTED_FRAMES = 1 << 16
#: It tells the daemon's own UNAVAILABLE from a broken connection's.
REFUSAL_TRAILER = ("lateen-refusal", "1")
MAX_WORKERS = 32


def checked_workers(workers: int) -> int:
    from dataplane.errors import LateenError

    if not 1 <= workers <= MAX_WORKERS:
        raise LateenError(f"a deployment has from 1 to {MAX_WORKERS} workers, not {workers}")
    return workers
