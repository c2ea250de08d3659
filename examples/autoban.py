"""An NF with a controller: packets count each source's SYNs, and Python bans the busiest."""

from collections.abc import Iterator
from pathlib import Path

import lateen
from lateen import Address, Packet, Table, TcpFlag, Verdict, drop, forward, u32


class Syns(lateen.Record):
    count: u32


class Autoban(lateen.NetworkFunction):
    """Ban the sources that open too many connections."""

    class Config(lateen.Settings):
        most_syns: int = 100
        #: A file of addresses that are never banned.
        friends: lateen.InputFile = ""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.syns = Table(Address, Syns, size=4096, idle=10)
        self.banned = Table(Address, size=4096)

    def process(self, packet: Packet) -> Verdict:
        if packet.ip.src in self.banned:
            return drop("banned")
        if packet.tcp_flags == TcpFlag.SYN:
            syns = self.syns.get_or_insert(packet.ip.src)
            if syns is not None:
                syns.count += 1
        return forward()

    def make_controller(self) -> "Banning":
        return Banning(self)


class Banning(lateen.Controller[Autoban]):
    interval = 1

    def start(self, state: int | None) -> None:
        self.bans, file = state or 0, self.nf.config.friends
        text = Path(file).read_text("utf-8-sig") if file else ""
        self.friends = set(map(lateen.address, text.split()))

    def tick(self, now: int) -> None:
        self.runtime.sync()
        for source, syns in list(self.nf.syns.items()):
            self.nf.syns.delete(source)
            has_room = len(self.nf.banned) < self.nf.banned.size
            if syns.count > self.nf.config.most_syns and source not in self.friends and has_room:
                self.nf.banned.put(source)
                self.bans += 1
                self.runtime.emit("banned", f"a source sent {syns.count} SYNs in a second")

    def stop(self) -> int:
        return self.bans

    def status(self) -> dict[str, int]:
        return {"bans": self.bans}

    def metrics(self) -> Iterator[lateen.Metric]:
        yield lateen.Metric("autoban_bans_total", "Sources that have been banned.", self.bans)

    @lateen.command
    def unban(self, source: lateen.IpAddress) -> bool:
        return self.nf.banned.delete(lateen.address(str(source)))
