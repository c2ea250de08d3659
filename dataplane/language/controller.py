"""An NF's own control logic, which is ordinary Python and runs beside the packet loop."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

#: Tables by their titles. A row maps each column's name to a number or to text.
Report: TypeAlias = dict[str, list[dict[str, int | float | str]]]

Function = TypeVar("Function", covariant=True)
Method = TypeVar("Method", bound=Callable[..., Any])


class Metric(NamedTuple):
    """One sample for Prometheus. It is a counter if its name ends in `_total`."""

    name: str
    help: str
    value: float
    labels: Mapping[str, str] = {}


class Runtime(Protocol):
    """What a controller can ask of whatever runs its NF."""

    #: False in a replay.
    is_deployed: bool
    #: Whether packets go on passing while the controller runs.
    is_live: bool
    #: How many have been replayed or injected.
    packets: int

    @property
    def now(self) -> int:
        """The NF's clock, in nanoseconds."""

    def date_of(self, time: int) -> int:
        """A time on the NF's clock, in nanoseconds since 1970."""

    def emit(self, kind: str, message: str, is_warning: bool = False) -> None:
        """Publish an event. Any thread may call it."""

    def wake(self) -> None:
        """Ask a deployment for a tick now. Any thread may call it."""

    def send(self, frame: bytes, port: int) -> bool:
        """Send an Ethernet frame by a port, past the NF. It is counted. False if it was lost."""

    def sync(self) -> None:
        """Bring what a NIC tier has changed and counted into the NF's state."""

    def subscribe(self, queue: Any, receive: Callable[[Any], object]) -> None:
        """In `start`. It is given a `RecordQueue`'s records as numpy arrays, each with its `time`.

        If it returns False, they stay in the queue, and it is given the same ones again.
        """

    def end_flows(self) -> None:
        """In `stop`, in a replay: let every entry expire, and deliver the records that makes."""


class Controller(Generic[Function]):
    """Its methods are called one at a time, and only they may write the NF's state."""

    #: Seconds of the NF's clock between ticks, or None for no such ticks.
    interval: float | None = 1
    #: In a replay or an injection, a tick also follows each run of at most so many packets.
    packets_per_tick: int | None = None
    #: It is there from `start` on.
    runtime: Runtime

    def __init__(self, nf: Function) -> None:
        self.nf = nf

    def start(self, state: Any) -> None:
        """Before the first packet. After an update, `state` is what `stop` returned."""

    def tick(self, now: int) -> None:
        """`now` is the NF's clock."""

    def reconfigure(self) -> None:
        """After the NF has taken in a change of its `Live` settings."""

    def stop(self) -> Any:
        """After the last packet. What it returns is pickled for the next version."""

    def status(self) -> dict[str, Any]:
        """What `lateen status` shows, as JSON holds it."""
        return {}

    def metrics(self) -> Iterable[Metric]:
        return ()

    def report(self) -> Report:
        """Tables to show beside the NF's own."""
        return {}


def command(method: Method) -> Method:
    """Offer a controller's method to `lateen call`. Its annotations check its arguments."""
    method.is_command = True  # type: ignore[attr-defined]
    return method
