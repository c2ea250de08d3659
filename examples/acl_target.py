"""A target for a card that can only drop listed IPv4 sources. A Python set stands for the card."""

from itertools import islice
from typing import Any

import lateen
from lateen.ports import Batch
from lateen.targets import Engine, Offload, Site, SoftTarget, Tier


class AclTarget(SoftTarget):
    has_nic, emulated_by = True, "a Python set"

    class Options(lateen.Settings):
        rules: int = 1024

    def offload(self) -> Offload:
        if not hasattr(self.nf, "banned"):
            return Offload(["The card does nothing: the NF has no table `banned`."])
        return Offload([f"The card drops up to {self.options.rules} sources of `banned`."])

    def tier(self, host: Engine, site: Site) -> Tier:
        if not hasattr(self.nf, "banned"):
            return Tier(host, site)
        return AclTier(host, site, self.nf.banned, self.options.rules)


class AclTier(Tier):
    def __init__(self, host: Engine, site: Site, table: lateen.Table[int, Any], room: int) -> None:
        super().__init__(host, site)
        self.table, self.room, self.sources = table, room, set[int]()

    def mirror(self) -> None:
        self.sources = {source for source, _ in islice(self.table.items(), self.room)}

    def process(self, batch: Batch) -> None:
        for number, packet in enumerate(batch):
            is_ipv4 = packet.link == lateen.Link.ETHERNET and packet.data[12:15] == b"\x08\x00\x45"
            if is_ipv4 and int.from_bytes(b"\xff\xff" + packet.data[26:30]) in self.sources:
                packet.verdict = self.host.reasons.index("banned") + 1
                self.completed += 1
            else:
                self.host.process_on_host(batch.part(number, number + 1))

    def drops(self) -> dict[str, int]:
        return {"banned": self.completed}
