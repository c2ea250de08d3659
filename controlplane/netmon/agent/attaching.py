"""Where the hook goes for one pod's interface.

It is best inside the pod. A CNI can hand packets straight to that end of the pair, with
`redirect_peer` or netkit, and the host's end never sees them.
"""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

from dataplane.bpf.clsact import Filter
from dataplane.bpf.programs import Link, Point, Program
from dataplane.errors import UnsupportedError
from dataplane.ports.kernel import netns, rtnetlink

_OTHER_END = {Point.TC_INGRESS: Point.TC_EGRESS, Point.TC_EGRESS: Point.TC_INGRESS}


class Attachment:
    """`programs` are by their points at the host's end. With a `namespace`, it is inside a pod."""

    def __init__(
        self, programs: Mapping[Point, Program], index: int, namespace: Path | None = None
    ) -> None:
        self._namespace, self._parts = namespace, list[Link | Filter]()
        with netns.entered(namespace) if namespace else nullcontext():
            for point, program in programs.items():
                self._parts.append(
                    _attached(program, index, _OTHER_END[point] if namespace else point)
                )

    @property
    def has_tcx(self) -> bool:
        return isinstance(self._parts[0], Link)

    def detach(self) -> None:
        # It may have gone with its pod.
        with (
            suppress(OSError),
            netns.entered(self._namespace) if self._namespace else nullcontext(),
        ):
            for part in self._parts:
                part.detach()


def namespaces_in(folder: Path) -> dict[int, Path]:
    """By the ids that our own namespace has for them."""
    found = {}
    for path in folder.glob("*"):
        with suppress(OSError), path.open() as file:
            found[rtnetlink.id_of_namespace(file.fileno())] = path
    return found


def _attached(program: Program, index: int, point: Point) -> Link | Filter:
    try:
        return Link.at_tc(program, index, point)
    except UnsupportedError:
        return Filter(program, index, point)
