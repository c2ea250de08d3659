"""What the runtime gives a target to run with."""

from dataclasses import dataclass, field
from pathlib import Path

from dataplane.ports.loop import PacketLoop


@dataclass(frozen=True)
class Site:
    """By default, that of a replay: no ports, and nothing on disk."""

    loop: PacketLoop = field(default_factory=PacketLoop)
    #: A deployment's folder, and the descriptor of the empty file that is to hold its state.
    home: Path | None = None
    state_file: int | None = None
    #: Whether so few packets will come that starting soon matters more than their speed.
    is_brief: bool = False

    @property
    def interfaces(self) -> list[str]:
        """Those whose packets a NIC tier can take before the host does."""
        return [port.address for port in self.loop.ports if self.loop.has_interfaces]
