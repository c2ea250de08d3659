"""Starting an NF takes far longer than a test of it, so tests take turns with one."""

from dataplane.testing import Harness

_started = {}


def rested(function, target, **settings):
    """A harness in which every entry has expired. Its counts go on from the last test's."""
    key = function, target, repr(settings)
    if key not in _started:
        _started[key] = Harness(function, target, **settings)
    _started[key].wait(30 * 86400)
    return _started[key]
