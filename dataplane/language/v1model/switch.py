"""The v1model pipeline, in the order of bmv2's simple_switch.

Controls change only variables. So a copy is made just before its deparser, of the bytes as they
arrived. The last packet to leave is the packet itself.
"""

from functools import cached_property
from typing import Annotated, Any, ClassVar

from pydantic import Field

from dataplane.language.function import NetworkFunction
from dataplane.language.likelihood import rarely
from dataplane.language.packets.copies import NO_TRADE
from dataplane.language.packets.numbers import Link
from dataplane.language.packets.packet import Packet
from dataplane.language.settings import InputFile, Settings
from dataplane.language.v1model.lists import Lists, Replica
from dataplane.language.v1model.phv import DROP_PORT, FAILED_ASSERTION, Phv, StandardMetadata
from dataplane.language.v1model.structs import Struct
from dataplane.language.verdicts import (
    CLONE_EGRESS,
    CLONE_INGRESS,
    MAX_REPLICAS,
    REPEAT,
    REPLICATE,
    TO_CONTROLLER,
    Verdict,
    drop,
    forward,
    may_use,
    way_to,
)

MAX_PASSES = 32
#: Of all groups together, and of all sessions.
ALL_REPLICAS = 1 << 14
DROPPED_IN = {"ingress": "dropped in ingress", "egress": "dropped in egress"}
#: Values of `instance_type`.
_NORMAL, _INGRESS_CLONE, _EGRESS_CLONE, _RECIRCULATED, _REPLICATED, _RESUBMITTED = 0, 1, 2, 4, 5, 6
#: For what is saved of a packet while its copies are made. One kind's copies may make the next's.
_BEFORE_REPLICAS, _BEFORE_CLONES, _EACH_CLONE, _BEFORE_RESET = range(4)


class V1Switch(NetworkFunction):
    """A subclass has its `phv_class`, and a method for each of the package's six blocks."""

    class Config(Settings):
        entries: list[InputFile] = Field(
            [], description="simple_switch_CLI's commands, or the P4 tutorials' runtime JSON"
        )
        cpu_port: Annotated[int, Field(ge=0, lt=DROP_PORT)] = Field(
            510, description="The port that stands for a P4Runtime controller"
        )

    phv_class: ClassVar[type[Phv]]

    def __init__(self, config: Config) -> None:
        self.config, self.cpu_port = config, config.cpu_port
        self.multicast_groups = Lists(Replica, ALL_REPLICAS, MAX_REPLICAS)
        self.clone_sessions = Lists(Replica, ALL_REPLICAS, MAX_REPLICAS)

    def parser(self, phv: Any) -> int:
        raise NotImplementedError

    def verify_checksum(self, phv: Any) -> None: ...

    def ingress(self, phv: Any) -> None: ...

    def egress(self, phv: Any) -> None: ...

    def compute_checksum(self, phv: Any) -> None: ...

    def deparser(self, phv: Any) -> None: ...

    def preserve(self, phv: Any, before: Any, field_list: int) -> None:
        """Copy a field list's metadata, once the rest has been cleared."""

    def packet_class(self) -> type[Packet]:
        return self._packet_class

    @cached_property
    def _packet_class(self) -> type[Packet]:
        kinds = {name: self.phv_class._fields[name] for name in ("hdr", "meta")}
        fields = {"__annotations__": kinds | {"standard_metadata": StandardMetadata}}
        own = {"phv_class": self.phv_class, "_saved_class": type("Saved", (Struct,), fields)}
        return type(f"{type(self).__name__}Packet", (P4Packet,), own)

    def process(self, packet: "P4Packet") -> Verdict:
        if packet.link_type != Link.ETHERNET:
            return drop("not an Ethernet frame")
        phv = packet._phv
        phv.standard_metadata.ingress_port = packet.ingress_port
        verdict = self._run_pass(phv)
        if _uses(REPEAT) and rarely(phv._repeat):
            verdict = self._pass_again(phv)
        if self._chain is not None:
            packet._is_changed = True
            packet._parse_again()
        return verdict

    def _pass_again(self, phv: Phv) -> Verdict:
        for _ in range(MAX_PASSES - 1):
            verdict = self._run_pass(phv)
            if not phv._repeat:
                return verdict
        return drop("recirculated too often")

    def _run_pass(self, phv: Phv) -> Verdict:
        """It leaves `_repeat` set if the packet is to come round again."""
        standard, port = phv.standard_metadata, phv.standard_metadata.ingress_port
        phv._repeat, standard.packet_length = 0, phv.length
        standard.ingress_global_timestamp = phv._packet.time // 1000
        self._parse(phv)
        self._run_ingress(phv)
        if rarely(phv._fault):
            return _aborted(phv)
        if _uses(CLONE_INGRESS) and rarely(phv._clone):
            self._clone_ingress(phv, port)
        if _uses(REPEAT) and rarely(phv._repeat):
            return self._start_over(phv, _RESUBMITTED)
        if _uses(REPLICATE) and rarely(standard._group):
            if not self._replicate_group(phv):
                return drop("no port to copy to")
        elif standard.egress_spec == DROP_PORT:
            return drop(DROPPED_IN["ingress"])
        else:
            standard.instance_type, standard.egress_port = _NORMAL, standard.egress_spec
        verdict = self._run_egress_and_clones(phv)
        if verdict.forwarded:
            verdict = self._deparse(phv)
        if _uses(REPEAT) and rarely(phv._repeat):
            if verdict.forwarded:
                return self._start_over(phv, _RECIRCULATED)
            phv._repeat = 0
        return self._leave(phv) if verdict.forwarded else verdict

    def _parse(self, phv: Phv) -> None:
        phv._cursor = 0
        self.parser(phv)
        self.verify_checksum(phv)

    def _run_ingress(self, phv: Phv) -> None:
        phv.has_exited = False
        self.ingress(phv)

    def _run_egress(self, phv: Phv) -> Verdict:
        standard, now = phv.standard_metadata, phv._packet.time // 1000
        standard.enq_timestamp = standard.egress_global_timestamp = now
        standard.egress_spec, standard.packet_length = 0, phv.length
        phv.has_exited, phv._repeat = False, 0
        self.egress(phv)
        if rarely(phv._fault):
            return _aborted(phv)
        return drop(DROPPED_IN["egress"]) if standard.egress_spec == DROP_PORT else forward()

    def _run_egress_and_clones(self, phv: Phv) -> Verdict:
        verdict = self._run_egress(phv)
        if _uses(CLONE_EGRESS) and rarely(phv._clone):
            self._clone_egress(phv)
        return verdict

    def _deparse(self, phv: Phv) -> Verdict:
        phv.has_exited = False
        self.compute_checksum(phv)
        self.deparser(phv)
        packet = phv._packet
        if rarely(phv._is_truncated) and phv._longest < packet.captured_length:
            phv._resize(phv._longest, phv._longest - packet.captured_length)
        return drop("cannot resize") if rarely(packet._fault) else forward()

    def _leave(self, phv: Phv) -> Verdict:
        port = phv.standard_metadata.egress_port
        return drop(TO_CONTROLLER) if rarely(port == self.cpu_port) else forward(port)

    def _start_over(self, phv: Phv, instance_type: int) -> Verdict:
        self._reset_metadata(phv, phv._repeat, instance_type)
        phv.hdr.clear()
        return forward()

    def _reset_metadata(self, phv: Phv, request: int, instance_type: int) -> None:
        self._keep_only(phv, _save(phv, _BEFORE_RESET), request, instance_type)

    def _keep_only(self, phv: Phv, before: Any, request: int, instance_type: int) -> None:
        phv.meta.clear()
        phv.standard_metadata.clear()
        self.preserve(phv, before, request - 1)
        phv.standard_metadata.instance_type, phv._is_truncated = instance_type, False

    def _replicate_group(self, phv: Phv) -> bool:
        """Send copies to all of the group but its last replica, which the packet then is."""
        group, phv.standard_metadata.instance_type = phv.standard_metadata._group, _REPLICATED
        count, truncation = self.multicast_groups.count(group), (phv._is_truncated, phv._longest)
        _save(phv, _BEFORE_REPLICAS)
        for place in range(MAX_REPLICAS):
            _restore(phv, _BEFORE_REPLICAS)
            phv._is_truncated, phv._longest = truncation
            if not _address(phv, self.multicast_groups.at(group, place)):
                break
            if place + 1 >= count:
                return True
            self._send_copy(phv, self._run_egress_and_clones(phv))
        return False

    def _clone_ingress(self, phv: Phv, ingress_port: int) -> None:
        kept, before = _requests(phv), _save(phv, _BEFORE_CLONES)
        for part in (phv.hdr, phv.meta, phv.standard_metadata):
            part.clear()
        phv.standard_metadata.ingress_port = ingress_port
        self._parse(phv)
        self._keep_only(phv, before, phv._clone, _INGRESS_CLONE)
        self._send_clones(phv, kept)

    def _clone_egress(self, phv: Phv) -> None:
        kept = _requests(phv)
        self._keep_only(phv, _save(phv, _BEFORE_CLONES), phv._clone, _EGRESS_CLONE)
        self._send_clones(phv, kept)

    def _send_clones(self, phv: Phv, kept: tuple[int, int, bool, int]) -> None:
        """A session's last clone may be cloned in turn."""
        session, place = phv._session, 0
        _save(phv, _EACH_CLONE)
        for _ in range(MAX_REPLICAS + 1):
            _restore(phv, _EACH_CLONE)
            head, phv._clone = self.clone_sessions.heads.lookup(session), 0
            if head is None or not _address(phv, self.clone_sessions.at(session, place)):
                break
            phv._is_truncated, phv._longest, place = head.longest != 0, head.longest, place + 1
            is_last = place >= head.count
            verdict = self._run_egress(phv)
            if _uses(CLONE_EGRESS) and phv._clone and is_last:
                _save(phv, _EACH_CLONE)
            self._send_copy(phv, verdict)
            if _uses(CLONE_EGRESS) and phv._clone:
                if is_last:
                    self._keep_only(phv, _restore(phv, _EACH_CLONE), phv._clone, _EGRESS_CLONE)
                    _save(phv, _EACH_CLONE)
                    session, place = phv._session, 0
                else:
                    self._send_copy(phv, drop("cloned from one of several clones"))
        _restore(phv, _BEFORE_CLONES)
        phv._clone = 0
        phv._cursor, phv._repeat, phv._is_truncated, phv._longest = kept

    def _send_copy(self, phv: Phv, verdict: Verdict) -> None:
        """Past the limit, one more is counted as dropped, and stands for the rest."""
        packet, ports, port = phv._packet, self._port_map, phv.standard_metadata.egress_port
        if phv._copies > MAX_REPLICAS:
            return
        phv._copies += 1
        packet._enter_copy(way_to(port))
        if phv._copies > MAX_REPLICAS:
            verdict = drop("too many copies")
        elif verdict.forwarded and _uses(REPEAT) and phv._repeat:
            verdict = drop("a copy cannot recirculate")
        elif verdict.forwarded:
            verdict = self._deparse(phv)
            if verdict.forwarded and port == self.cpu_port:
                verdict = drop(TO_CONTROLLER)
            elif verdict.forwarded and ports.is_closed and not ports.has(port):
                verdict = drop("no such port")
        packet._close_copy(verdict, NO_TRADE)
        packet._next_copy()
        packet._bytes._room, packet._fault = packet.captured_length, 0


class P4Packet(Packet):
    phv_class: ClassVar[type[Phv]]
    _saved_class: ClassVar[type[Struct]]

    def __init__(self) -> None:
        super().__init__()
        self._phv = self.phv_class(self, "")
        self._saved = tuple(self._saved_class(self, f"saved{place}") for place in range(4))


def _uses(feature: int) -> bool:
    return may_use(forward(), feature)


def _aborted(phv: Phv) -> Verdict:
    cause, phv._fault, phv._repeat = phv._fault, 0, 0
    return drop("assertion failed") if cause == FAILED_ASSERTION else drop("a loop ran too long")


def _address(phv: Phv, replica: Replica | None) -> bool:
    if replica is None:
        return False
    standard = phv.standard_metadata
    standard.egress_port, standard.egress_rid = replica.port, replica.instance
    return True


def _requests(phv: Phv) -> tuple[int, int, bool, int]:
    return phv._cursor, phv._repeat, phv._is_truncated, phv._longest


def _save(phv: Any, place: int) -> Any:
    return _copy(phv, phv._packet._saved[place])


def _restore(phv: Any, place: int) -> Any:
    _copy(phv._packet._saved[place], phv)
    return phv._packet._saved[place]


def _copy(source: Any, into: Any) -> Any:
    for name in ("hdr", "meta", "standard_metadata"):
        getattr(into, name).assign(getattr(source, name))
    return into
