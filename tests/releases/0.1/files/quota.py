"""A user's NF that mends its entries across updates, under the names of release 0.1."""

from quota_types import Usage

from dataplane import NetworkFunction, Register, Settings, Table, drop, forward, u32, u64


class Quota(NetworkFunction):
    class Config(Settings):
        packets: int = 3

    def __init__(self, config):
        self.packets = config.packets
        self.usage = Table(u32, Usage, size=16, idle=86400, on_inherit=self.top_up)
        self.extra = Register(u32)
        self.kept = Register(u64)

    def bequest(self):
        return {"packets": self.packets}

    def inherit(self, bequest):
        self.extra[0] = max(self.packets - bequest["packets"], 0)

    def top_up(self, entry):
        entry.left += self.extra[0]
        self.kept[0] += 1

    def process(self, packet):
        entry = self.usage.lookup(packet.ipv4.src)
        if entry is None:
            entry = self.usage.insert(packet.ipv4.src, Usage(self.packets))
        if entry is None or entry.left == 0:
            return drop("over quota")
        entry.left -= 1
        return forward()
