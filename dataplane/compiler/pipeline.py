"""The compiler's passes, in order."""

from functools import partial

from dataplane.compiler import ir, reuse
from dataplane.compiler.digest import digest_of_program
from dataplane.compiler.frontend.scope import Compilation, Scope
from dataplane.compiler.observations import Observations
from dataplane.compiler.sources import CompileError, Location
from dataplane.errors import LateenError
from dataplane.language import function
from dataplane.language.function import NetworkFunction
from dataplane.language.packets.common_frames import ALL_SHORTCUTS
from dataplane.language.packets.packet import Packet
from dataplane.language.state.base import find_state


def compile_nf(
    nf: NetworkFunction,
    *,
    allow_debugging: bool = False,
    durable: bool = False,
    store: reuse.Store | None = None,
) -> ir.Program:
    """Check an NF, and return its IR. `allow_debugging` lets `print` and `breakpoint` pass."""
    if type(nf).process is NetworkFunction.process:
        raise LateenError(f"{type(nf).__name__} needs a method `process(self, packet) -> Verdict`")
    states, code = find_state(nf), type(nf).process.__code__
    at = Location(code.co_filename, code.co_firstlineno)
    scope = Scope(Compilation(states, allow_debugging), function.run, {}, [], at, at)  # type: ignore[arg-type]
    packet = scope.attempt(nf.packet_class)()
    entries = function.run, Packet._parse_frame, *(each.parse for each in ALL_SHORTCUTS)
    observe = partial(Observations, (nf._title, nf, packet, dict(states), entries))
    sizes = [(path, getattr(state, "size", None)) for path, state in states.items()]
    name = repr((at.file, nf._title, allow_debugging, durable, sizes))
    if store is not None and (kept := reuse.find(store, name, observe)):
        return kept
    scope.compilation.observed = observe()
    try:
        program = _compile(scope, nf, packet, durable=durable)
    except RecursionError:
        raise CompileError(scope.blame, "this NF nests too deeply", "Split it up.") from None
    if store is not None:
        reuse.keep(store, name, scope.compilation.observed, program)
    return program


def _compile(scope: Scope, nf: NetworkFunction, packet: Packet, *, durable: bool) -> ir.Program:
    # A start that finds its program kept imports none of these.
    from dataplane.compiler.bounds import infer_bounds
    from dataplane.compiler.frontend.roots import program_of
    from dataplane.compiler.liveness import remove_unused
    from dataplane.compiler.simplify import simplify

    program = program_of(scope, nf, packet, durable=durable)
    infer_bounds(program)
    simplify(program.roots)
    remove_unused(program.roots)
    program.digest = digest_of_program(program)
    return program
