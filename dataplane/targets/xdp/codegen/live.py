"""The programs for live ports: an NF's, and admission control's."""

from collections.abc import Callable, Mapping

from dataplane.admission.control import state_layout
from dataplane.admission.program import REASONS, NicAdmission
from dataplane.bpf import skb, tail_calls
from dataplane.bpf.assembly import Assembly, Helper, Value
from dataplane.bpf.codegen import frames, skb_frames
from dataplane.bpf.codegen.frames import XdpFrame
from dataplane.bpf.codegen.lowering import Lowering
from dataplane.bpf.programs import Action, Kind, TcAction
from dataplane.compiler import ir
from dataplane.compiler.offload import Offload
from dataplane.compiler.pipeline import compile_nf
from dataplane.language.hooks import reason_number
from dataplane.language.packets.common_frames import Shortcut
from dataplane.language.packets.numbers import Protocol
from dataplane.language.port_map import MAX_PORTS
from dataplane.language.verdicts import TO_CONTROLLER
from dataplane.targets.xdp.codegen.attempt import Offloads
from dataplane.targets.xdp.codegen.program import Form, ProgramWriter
from dataplane.targets.xdp.memory import NicLayout
from dataplane.targets.xdp.stats import PORT_SIZE, RECEIVED, SENT, SHED, VERDICTS
from dataplane.targets.xdp.wiring import Wiring

_PROTOCOLS = {"tcp": int(Protocol.TCP), "udp": int(Protocol.UDP)}


class AtXdp:
    """What differs between the two places where these programs run."""

    kind, drop, index = Kind.XDP, int(Action.DROP), frames.INGRESS_INDEX

    @staticmethod
    def finish_on_host(asm: Assembly) -> None:
        asm.finish(int(Action.PASS))


class AtTc(AtXdp):
    kind, drop, index = Kind.TC, int(TcAction.DROP), skb.INDEX

    @staticmethod
    def finish_on_host(asm: Assembly) -> None:
        skb.finish_by_arriving_again(asm)


class BumpWriter(AtXdp, ProgramWriter):
    is_routed = False

    def __init__(
        self, program: ir.Program, offload: Offload, layout: NicLayout, form: Form
    ) -> None:
        super().__init__(program, offload, layout, form)
        self._wiring = compile_nf(Wiring())
        self._own = _own_variables(self.asm, self._wiring)
        self._is_held_back = self.asm.room("is held back", zeroed=True)

    def begin(self) -> XdpFrame:
        asm, now = self.asm, self.asm.variable(zeroed=True)

        def time() -> Value:
            with asm.when(asm.test("eq", asm.load(now))):
                asm.store(_clock(asm, Helper.KTIME_GET_NS), now)
            return asm.load(now)

        asm.store(asm.load(asm.CONTEXT, self.index, 4), self._own["index"])
        frame = self._frame(time)
        frame.ingress_port = lambda: asm.load(self._own["ingress"])
        return frame

    def _frame(self, time: Callable[[], Value]) -> XdpFrame:
        frame = frames.FragsFrame(self.asm, time)
        self.asm.store(self.asm.choose(frame.has_frags, 1, 0), self._own["has_frags"])
        return frame

    def rough_time(self) -> Value:
        return _clock(self.asm, Helper.KTIME_GET_COARSE_NS) if self.has_idle_times else 0

    def epochs(self) -> list[str]:
        return [*super().epochs(), _in_admission(self.asm, "epoch")]

    def arrive(self, shortcut: Shortcut, to_host: str) -> None:
        self._run_wiring(shortcut, 0, to_host)

    def leave(self, shortcut: Shortcut, verdict: Value, way: Value, to_host: str) -> None:
        asm, reasons = self.asm, self.program.reasons
        with asm.when(asm.expect(asm.test("ne", asm.load(self._own["is_held_back"])), False)):
            asm.store(1, self._is_held_back, shared=True)
            asm.jump(to_host)
        if TO_CONTROLLER in reasons:
            asm.leave_if(asm.test("eq", verdict, reasons.index(TO_CONTROLLER) + 1), to_host)
        with asm.when(asm.expect(asm.test("eq", verdict), True)):
            asm.store(way, self._own["way"])
            self._run_wiring(shortcut, 1, to_host)

    def hand_over(self) -> None:
        asm, note = self.asm, self.asm.own_words("note", self.drop)
        asm.store(asm.load(self.had_entry, shared=True), note, tail_calls.HAS_ENTRY)
        asm.store(asm.load(self._is_held_back, shared=True), note, tail_calls.IS_HELD_BACK)
        asm.go_on_to("tail_calls", tail_calls.ADMISSION)
        self.finish_on_host(asm)

    def finish(self, verdict: Value) -> None:
        asm, reasons = self.asm, self.program.reasons
        origin, more = asm.load(self._own["origin"]), asm.load(self._own["more"])
        count, repeated = (
            asm.op("add", more, 1),
            asm.op("mul", more, asm.load(self._own["headers"])),
        )
        size = asm.op("add", self.frame.captured_length, repeated)
        stats = asm.own_words("stats", self.drop)
        _count(asm, stats, RECEIVED, origin, count, size)
        with asm.when(asm.expect(asm.test("ne", verdict), False)):
            code = asm.confined(verdict, len(reasons) + 1)
            asm.add_to(asm.at(stats, VERDICTS), asm.op("shl", code, 3), count)
            _finish_observed(asm, self.drop, self.drop, verdict, reasons)
        _count(asm, stats, SENT, asm.load(self._own["port"]), count, size)
        action = asm.helper(Helper.REDIRECT, asm.load(self._own["way_out"]), 0)
        _finish_observed(asm, action, self.drop, 0, [])

    def _run_wiring(self, shortcut: Shortcut, is_leaving: int, to_host: str) -> None:
        asm, is_ipv6 = self.asm, shortcut.family == "ipv6"
        fixed = {"frame.start": shortcut.start, "frame.is_ipv6": int(is_ipv6)}
        fixed["frame.only"] = _PROTOCOLS.get(shortcut.family, 0)
        fixed["is_at_tc"] = int(self.kind == Kind.TC)
        places = _places(
            asm,
            self._wiring,
            {**self._own, **fixed, "is_leaving": is_leaving, "is_routed": int(self.is_routed)},
        )
        lowering = Lowering(asm, self._wiring, self.frame, places)
        lowering.skip_the_parser()
        # BPF has few registers, and reading a field again costs less than keeping it.
        asm.keep_order()
        asm.leave_if(asm.test("ne", lowering.result_of(self._wiring.run)), to_host)
        asm.keep_order()


class RouterWriter(BumpWriter):
    is_routed = True


class TcBumpWriter(AtTc, BumpWriter):
    def _frame(self, time: Callable[[], Value]) -> XdpFrame:
        asm = self.asm
        # A hook is to see each segment, which takes the host.
        is_observed = asm.test("ne", asm.load(asm.symbol("told"), tail_calls.IS_OBSERVED))
        asm.leave_if(
            asm.both(asm.test("ne", skb.field(asm, skb.GSO_SIZE)), is_observed), self.to_host
        )
        asm.store(skb_frames.prepare(asm, self.to_host), self._own["is_partial"])
        asm.store(skb.field(asm, skb.GSO_SIZE), self._own["segment_size"])
        return skb_frames.SkbFrame(asm, time)

    def offloads(self) -> Offloads:
        facts = (self.asm.load(self._own[name]) for name in ("more", "lacks_checksum"))
        return Offloads(*(self.asm.test("ne", fact) for fact in facts))


class TcRouterWriter(TcBumpWriter):
    is_routed = True


class _AdmissionLowering(Lowering):
    def value(self, node: ir.Expr) -> Value:
        if (
            isinstance(node, ir.ReadRegister)
            and node.state is self.program.states["state.next_sequence"]
        ):
            return self.asm.op(
                "add", self.asm.add_atomically(_in_admission(self.asm, "handed"), 1), 1
            )
        return super().value(node)


def admission_source(place: type[AtXdp]) -> str:
    asm, program = Assembly(obscures=True), compile_nf(NicAdmission())
    own, note = _own_variables(asm, program), asm.own_words("note", place.drop)
    asm.store(asm.load(asm.CONTEXT, place.index, 4), own["index"])
    if at_tc := place.kind == Kind.TC:
        asm.store(skb.field(asm, skb.GSO_SIZE), own["segment_size"])
    asm.store(asm.load(note, tail_calls.HAS_ENTRY), own["has_entry"])
    asm.store(asm.load(note, tail_calls.IS_HELD_BACK), own["is_held_back"])
    now = _clock(asm, Helper.KTIME_GET_COARSE_NS)
    frame = frames.CopiedFrame(
        asm, lambda: now, asm.at(note, tail_calls.SCRATCH), tail_calls.HEAD_SIZE, at_tc=at_tc
    )
    lowering = _AdmissionLowering(asm, program, frame, _places(asm, program, own))
    lowering.keep_cells_in(asm.at(note, tail_calls.CELLS), tail_calls.MOST_CELLS)
    lowering.result_of(program.parse)
    verdict = lowering.result_of(program.run)
    with asm.when(asm.test("eq", verdict)):
        place.finish_on_host(asm)
    stats, count = asm.own_words("stats", place.drop), asm.load(own["segments"])
    _count(asm, stats, RECEIVED, asm.load(own["port"]), count, frame.length)
    for number, reason in enumerate(REASONS):
        with asm.when(asm.test("eq", verdict, program.reasons.index(reason) + 1)):
            asm.add_to(stats, SHED + 8 * number, count)
    _finish_observed(asm, place.drop, place.drop, verdict, program.reasons)
    return asm.text()


def _finish_observed(
    asm: Assembly, action: Value, drop: int, verdict: Value, reasons: list[str]
) -> None:
    is_observed = asm.test("ne", asm.load(asm.symbol("told"), tail_calls.IS_OBSERVED))
    with asm.when(asm.expect(is_observed, False)):
        note = asm.own_words("note", drop)
        asm.store(action, note, tail_calls.ACTION)
        for field in (tail_calls.REASON, tail_calls.LENGTH):
            asm.store(0, note, field)
        for code, reason in enumerate(reasons, 1):
            with asm.when(asm.test("eq", verdict, code)):
                asm.store(reason_number(reason), note, tail_calls.REASON)
        asm.go_on_to("tail_calls", tail_calls.HOOKS)
    asm.finish(action)


def _count(asm: Assembly, stats: str, field: int, port: Value, count: Value, size: Value) -> None:
    counts = asm.at(stats, asm.op("mul", asm.confined(port, MAX_PORTS), PORT_SIZE))
    asm.add_to(counts, field, count)
    asm.add_to(counts, field + 8, size)


def _clock(asm: Assembly, helper: Helper) -> Value:
    """The admission state's clock is set only to run in virtual time."""
    now = asm.variable()
    asm.store(asm.load(_in_admission(asm, "clock")), now)
    with asm.when(asm.expect(asm.test("eq", asm.load(now)), True)):
        asm.store(
            asm.op("add", asm.helper(helper), asm.load(_in_admission(asm, "clock_offset"))), now
        )
    return asm.load(now)


def _in_admission(asm: Assembly, register: str) -> str:
    return asm.symbol("admission", state_layout().offsets[f"state.{register}"])


def _own_variables(asm: Assembly, program: ir.Program) -> dict[str, str]:
    return {path: asm.variable(zeroed=True) for path in program.states if "." not in path}


def _places(asm: Assembly, program: ir.Program, own: Mapping[str, Value]) -> dict[object, Value]:
    return {
        state: own[path] if path in own else _in_admission(asm, path.removeprefix("state."))
        for path, state in program.states.items()
    }
