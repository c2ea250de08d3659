"""What every NIC tier offers. The residency policies know nothing else about a target."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

#: Entries are known by their slots in the host's table.
Slots: TypeAlias = "NDArray[Any]"

#: Calls the C function at an address, with up to six integers, while no packet is under way.
Caller: TypeAlias = Callable[..., object]

DEFAULT_NIC_ENTRIES, MAX_NIC_ENTRIES = 1 << 16, 1 << 21
#: Added to a slot in `Shelf.host_uses` when a new entry takes it.
IS_NEW = 1 << 31


class Shelf(Protocol):
    """The NIC's room for one table's entries. Both keys of an entry move together."""

    name: str
    capacity: int
    #: No slot is above this.
    size: int
    #: It gets each entry as the host makes it, and needs no policy but for what was evicted.
    is_whole: bool

    def __len__(self) -> int: ...

    def holds(self, slots: Slots) -> "NDArray[Any]": ...

    def host_uses(self) -> Slots:
        """The slot of each lookup and insert on the host since the last call, in order."""

    def nic_uses(self) -> tuple[Slots, "NDArray[Any]"]:
        """The resident entries, and how often the NIC has found each since the last call."""

    def install(self, slots: Slots) -> "NDArray[Any]":
        """Whether each is now resident. Any install may fail."""

    def evict(self, slots: Slots) -> None: ...


class Tier(Protocol):
    """A NIC, kept in step with a host's engine."""

    @property
    def shelves(self) -> Sequence[Shelf]: ...

    @property
    def settling(self) -> tuple[int, int]:
        """The C function that the host must call after each burst, or 0, and its argument."""

    def begin(self) -> None:
        """Once the host has the state that it starts with."""

    def mirror(self) -> None:
        """Give the NIC what has been written from Python."""

    def write_back(self) -> None:
        """Give the host what the NIC has changed and counted."""


class Review(NamedTuple):
    """When a manager wants its next turn."""

    #: Once it is this late, and the host has had so many uses.
    time: int
    uses: int
    #: Or as soon as the host has had so many.
    most_uses: int


class Manager(Protocol):
    """Decides what the NIC holds."""

    @property
    def next_review(self) -> Review: ...

    def review(self, now: int) -> None:
        """It must take each shelf's `host_uses`."""


class Welcome:
    """The manager until the control plane gives one: it installs whatever fits, at once."""

    next_review = Review(0, 1, 1)

    def __init__(self, shelves: Sequence[Shelf]) -> None:
        self._shelves = shelves

    def review(self, now: int) -> None:
        for shelf in self._shelves:
            shelf.install(shelf.host_uses() & IS_NEW - 1)
