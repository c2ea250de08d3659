"""What a port is: somewhere that packets come from and go to."""

import socket
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from dataplane.errors import LateenError
from dataplane.loading import catalog
from dataplane.ports.batch import Batch

if TYPE_CHECKING:
    from dataplane.ports.loop import PacketLoop

LinkState = Literal["up", "down", "missing"]
#: The kind of a port whose text has no `KIND:`.
INTERFACE = "kernel"


class Port:
    """A subclass is a kind of port, named by its entry point in the group `lateen.ports`."""

    #: Live ports are for deployments. The others have recorded packets, and are for replays.
    is_live: ClassVar[bool] = True
    #: Whether each worker can have a queue of it that `reserve` opens.
    has_queues: ClassVar[bool] = False
    #: Whether it cannot leave the process that opened it. The next version then runs there too.
    is_process_bound: ClassVar[bool] = False
    #: The one target that it works with, if there is only one.
    target: ClassVar[str] = ""
    link: LinkState = "up"
    #: Its name in the deployment.
    role = ""

    def __init__(self, address: str, reserved: socket.socket | None = None) -> None:
        self.address, self.reserved = address, reserved

    @classmethod
    def check(cls, address: str, *, is_routed: bool) -> None:
        """In the daemon: raise a LateenError if it cannot be used."""
        if is_routed:
            raise LateenError(f"the port {address} cannot be --routed")

    @classmethod
    def reserve(cls, address: str) -> socket.socket | None:
        """In the daemon: a socket to hold open, so that its queue outlasts an update."""
        return None

    @classmethod
    def reserve_among(cls, address: str, ports: int) -> socket.socket | None:
        """As `reserve`, in a deployment of so many ports."""
        return cls.reserve(address)

    @classmethod
    def interface_for(cls, role: str, address: str, *, is_routed: bool) -> str | None:
        """The interface on which the kernel sees its packets, and must not forward them."""
        return None

    @classmethod
    def forget(cls, role: str, address: str, *, keeps_interface: bool) -> None:
        """In the daemon, once it is closed for good: remove what it has left on the machine."""

    @classmethod
    def loop(cls) -> "type[PacketLoop]":
        """What moves packets between ports of this kind."""
        from dataplane.ports.loop import PacketLoop

        return PacketLoop

    def add_queue(self, reserved: socket.socket) -> None:
        """If it `has_queues`: one more than the first."""

    def open(self) -> None:
        """The last version has closed its own by now."""

    def close(self) -> None:
        """A deployment opens it again if an update fails."""

    def fileno(self) -> int | None:
        """A descriptor that is readable when packets wait. Without one, the port is polled."""
        return self.reserved.fileno() if self.reserved else None

    def receive(self) -> Batch | None:
        """The next burst, without waiting. None if there is none, which ends a recording."""
        return None

    def send(self, batch: Batch) -> int:
        """Send what the NF has forwarded. Return how many, at its end, found no room."""
        return len(batch.forwarded())

    def warnings(self) -> list[str]:
        """What the user should know: of a recording, once it has been read."""
        return []

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def kind_of(text: str, usual: str = INTERFACE) -> tuple[type[Port], str]:
    """The class and the address of `KIND:ADDRESS`. No interface's name has a colon."""
    kind, colon, address = text.partition(":")
    found: type[Port] = catalog.installed(catalog.PORTS, kind if colon else usual, "kind of port")
    return found, address if colon else text
