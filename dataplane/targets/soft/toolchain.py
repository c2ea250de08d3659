"""From a generated module to machine code: it is linked with the runtime."""

from typing import Any

from dataplane.native import toolchain
from dataplane.native.precompiled import Precompiled, precompiled

_RUNTIME, _STATE = "dataplane.targets.soft.runtime", "dataplane.state.kernels"

#: By module, the compiled functions that generated code calls.
Part = dict[str, str]

CORE: Part = {
    "dataplane.native.arithmetic": "larger larger_unsigned smaller smaller_unsigned",
    "dataplane.native.intrinsics": (
        "below bit_length divide load8 load16 load32 load64 masked remainder shift_left "
        "shift_right shift_right_signed store8 store16 store32 store64 swapped wrapping_add "
        "wrapping_multiply wrapping_subtract"
    ),
    "dataplane.ports.descriptors": "length_on_arrival",
    f"{_RUNTIME}.bursts": "advance process",
    f"{_RUNTIME}.packets": (
        "begin note_new_size read read_inside resize sum_words write write_inside"
    ),
    f"{_RUNTIME}.rows": "arrive depart enter_row fetch_ahead path_of",
    f"{_STATE}.deadlines": "note_next_expiry",
    f"{_STATE}.entries": (
        "count_eviction entry_in insert is_live pop_expired refresh remove search set_idle stage "
        "time_idle"
    ),
    f"{_STATE}.journal": "commit put put_apart",
}
LOOK_AHEAD: Part = {
    f"{_RUNTIME}.hints": (
        "anticipate anticipate_insert anticipate_later anticipate_register has_saved_key hinted "
        "note_insert note_path resolve save_key scratch_entry search_again was_anticipated"
    ),
    f"{_RUNTIME}.stamps": "check_stamp log_arrival",
    f"{_STATE}.index": "mix",
}
WORKERS: Part = {f"{_RUNTIME}.workers": "arena_for arena_with commit_all in_turn share steer"}
PROBES: Part = {f"{_RUNTIME}.probes": "begin_trace end_trace note note_entry note_first"}
COPIES: Part = {f"{_RUNTIME}.copies": "add_copy clear_way close_copy enter_copy next_copy note_way"}
PARTS = {
    "the software NIC": CORE,
    "the look-ahead": LOOK_AHEAD,
    "the workers": WORKERS,
    "the probes": PROBES,
    "the copies": COPIES,
}


def import_lines(part: Part) -> list[str]:
    return [f"from {module} import {', '.join(names.split())}" for module, names in part.items()]


def runtime(part: Part = CORE) -> Precompiled:
    title = next(title for title, each in PARTS.items() if each is part)
    exports = f"__all__ = {' '.join(part.values()).split()}"
    return precompiled(title, "\n".join([*import_lines(part), exports]))


def module_of(source: str) -> Any:
    from dataplane.native.translation import translate

    parts = [runtime(part) for part in PARTS.values() if import_lines(part)[0] in source]
    text, exports = translate(source, {n: s for part in parts for n, s in part.exports.items()})
    return toolchain.link([text, *(part.bitcode for part in parts)], exports)
