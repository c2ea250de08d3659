"""A learning Ethernet switch after IEEE 802.1Q, without a spanning tree."""

from typing import Self

from pydantic import Field, model_validator

from lateen import (
    Duration,
    EtherType,
    LateenError,
    MulticastGroups,
    NetworkFunction,
    Packet,
    PortName,
    Record,
    Register,
    Report,
    Settings,
    Table,
    Verdict,
    drop,
    egress,
    forward,
    rarely,
    u12,
    u16,
    u48,
)

GROUP_BIT = 1 << 40
#: It and the next 15 stay on their link. Its own frames pass, so that others can find loops.
SPANNING_TREE = 0x01_80_C2_00_00_00
PORT_NUMBERS = 512


class VlanSettings(Settings):
    id: int = Field(ge=1, le=4094)
    #: The ports on which its frames have no tag, and those on which they have one.
    untagged: list[PortName] = Field(default=[])
    tagged: list[PortName] = Field(default=[])


class SwitchSettings(Settings):
    #: Without any, all ports are one network, and tags cross as they are.
    vlans: list[VlanSettings] = Field(default=[], max_length=4094)
    ageing: Duration = 300
    addresses: int = Field(default=1 << 16, ge=1, le=1 << 24)
    #: It gets a copy of what the `mirrored` ports receive, or else all, and takes no other part.
    mirror: PortName | None = None
    mirrored: list[PortName] = Field(default=[])
    mirror_length: int | None = Field(default=None, ge=14)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({vlan.id for vlan in self.vlans}) < len(self.vlans):
            raise ValueError("`vlans` has an id twice")
        if self.mirror is None and (self.mirrored or self.mirror_length):
            raise ValueError("`mirrored` and `mirror_length` need a `mirror` port")
        return self


class Station(Record):
    vlan: u12
    mac: u48


class Place(Record):
    port: u16


class Switched(Packet):
    network: u12


class Switch(NetworkFunction):
    """Learn where each MAC address is, and flood what is unknown within its VLAN."""

    Config = SwitchSettings

    def __init__(self, config: SwitchSettings) -> None:
        self.config, self.has_vlans = config, bool(config.vlans)
        self.mirror = None if config.mirror is None else self.port_named(config.mirror)
        self.mirrored = self.numbers(config.mirrored)
        # A NIC uses one entry of a table for a packet, so sources and destinations have one each.
        self.addresses = Table(Station, Place, size=config.addresses)
        self.learnt = Table(
            Station,
            Place,
            size=config.addresses,
            idle=config.ageing,
            on_expiry=self.forget,
            on_import=self.recheck,
        )
        #: By port: the VLAN that has no tag there, or 0.
        self.untagged = Register(u12, PORT_NUMBERS)
        members = {vlan.id: self.members_of(vlan) for vlan in config.vlans}
        everyone = {0: [port for port in self.all_ports() if port != self.mirror]}
        self.vlans = MulticastGroups(members or everyone)

    def numbers(self, names: list[str]) -> tuple[int, ...]:
        return tuple(number for number in map(self.port_named, names) if number is not None)

    def members_of(self, vlan: VlanSettings) -> tuple[int, ...]:
        untagged, tagged = self.numbers(vlan.untagged), self.numbers(vlan.tagged)
        if self.mirror in untagged + tagged:
            raise LateenError(f"port {self.mirror} is the `mirror`, so it cannot be in a VLAN")
        for port in untagged:
            if self.untagged[port] not in (0, vlan.id) or port in tagged:
                raise LateenError(f"port {port} can be untagged in one VLAN, and not tagged in it")
            self.untagged[port] = vlan.id
        return untagged + tagged

    def process(self, packet: Switched) -> Verdict:
        port, src, dst = packet.ingress_port, packet.ethernet.src, packet.ethernet.dst
        if self.mirror is not None:
            if port == self.mirror:
                return drop("from the mirror port")
            if not self.mirrored or port in self.mirrored:
                packet.mirror(self.mirror, self.config.mirror_length)
        if not packet.ethernet.complete or src == 0 or src & GROUP_BIT:
            return drop("invalid source")
        if self.has_vlans:
            tag = packet.vlan.id if has_tag(packet) else 0
            packet.network = tag or self.untagged[port]
            if not self.vlans.has(packet.network, port):
                return drop("not in the VLAN")
        self.learn(Station(packet.network, src), port)
        if SPANNING_TREE < dst <= SPANNING_TREE + 15:
            return drop("link-local")
        place = self.addresses.peek(Station(packet.network, dst))
        if place is None:
            return self.vlans.send(packet, packet.network)
        return drop("same port") if place.port == port else forward(place.port)

    def learn(self, station: Station, port: int) -> None:
        """An address that the operator has put in stays. A full table learns none."""
        learnt = self.learnt.lookup(station)
        if learnt is not None:
            if rarely(learnt.port != port):
                learnt.port = port
                self.addresses.set(station, Place(port))
        elif self.addresses.insert(station, Place(port)) is not None:
            self.learnt.insert(station, Place(port))

    def forget(self, learnt: Place) -> None:
        self.addresses.discard(self.learnt.key(learnt))

    def recheck(self, learnt: Place) -> None:
        """An update may have taken the port out of the VLAN."""
        if not self.vlans.has(self.learnt.key(learnt).vlan, learnt.port):
            self.learnt.expire(learnt)

    @egress
    def tag(self, packet: Switched) -> Verdict:
        if not self.has_vlans or packet.is_mirrored:
            return forward()
        if packet.network == self.untagged[packet.egress_port]:
            if has_tag(packet):
                packet.pop_vlan()
        elif has_tag(packet):
            packet.vlan.id = packet.network
        else:
            packet.push_vlan(packet.network)
        return forward()

    def report(self) -> Report:
        rows = sorted((key.vlan, key.mac, place.port) for key, place in self.addresses.items())
        return {
            "addresses": [
                {"vlan": vlan, "mac": mac.to_bytes(6).hex(":"), "port": port}
                for vlan, mac, port in rows[:1000]
            ]
        }


def has_tag(packet: Packet) -> bool:
    return packet.vlan.complete and packet.ethernet.ethertype == EtherType.VLAN
