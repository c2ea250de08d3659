"""Deleting the entries that a filter matches."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from controlplane.tables.exact import ExactView
from controlplane.tables.schema import Field
from controlplane.tables.store import Store
from controlplane.tables.text import read_range
from dataplane import LateenError, u64
from dataplane.errors import did_you_mean
from dataplane.state import verbs
from dataplane.state.slots import Rows, select

_PAGE = 1 << 16
#: Words that stand for any of these fields of either key.
_ANY_OF = {"host": ("src", "dst", "address"), "port": ("src_port", "dst_port", "port")}

#: Fields, of which one must lie within the first and last number.
Criterion = list[tuple[Field, int, int]]


def flush(store: Store, table: str, wanted: Mapping[str, str]) -> dict[str, int]:
    """From one table, or from all whose entries expire. Return how many each has lost."""
    if not wanted:
        raise LateenError("say which entries to flush, as in host=198.51.100.7")
    views = {table: store.view(table)} if table else store.views
    filters, problem = {}, LateenError("only an exact-match table of flows can be flushed")
    for name, view in views.items():
        if isinstance(view, ExactView) and (table or view.has_flows):
            try:
                filters[name] = [_criterion(view, *pair) for pair in wanted.items()]
            except LateenError as error:
                problem = error
    if not filters:
        raise problem
    return {name: _flush(store, name, criteria) for name, criteria in filters.items()}


def _flush(store: Store, name: str, criteria: list[Criterion]) -> int:
    flushed, start = 0, 0
    while True:
        rows, following = store.view(name).page(start, _PAGE)
        matches = [np.any([_within(rows, *each) for each in any_of], 0) for any_of in criteria]
        if len(chosen := select(rows, np.all(matches, 0))):
            flushed += int((store.write(name, verbs.DELETE, chosen) == verbs.DONE).sum())
        if following is None:
            return flushed
        start = following


def _criterion(view: ExactView, given: str, text: str) -> Criterion:
    name, fields = given.strip().lower(), view.schema.fields
    if name in _ANY_OF:
        keys = (field for field in fields if not field.name.startswith("value"))
        found = [field for field in keys if field.name.rpartition(".")[2] in _ANY_OF[name]]
    else:
        spellings = name, f"key.{name}", f"value.{name}"
        found = [field for field in fields if field.name.lower() in spellings][:1]
    if not found:
        known = {*_ANY_OF, *(field.name.removeprefix("key.") for field in fields)} - {name}
        raise LateenError(f"there is no field `{name}`. {did_you_mean(name, known)}")
    return [(field, *read_range(field, text.strip())) for field in found]


def _within(rows: Rows, field: Field, first: int, last: int) -> NDArray[np.bool_]:
    if field.kind.width <= 64:
        return np.asarray((rows[field.name] >= first) & (rows[field.name] <= last))
    high, low = rows[f"{field.name}.high"], rows[f"{field.name}.low"]
    is_above = (high > first >> 64) | (high == first >> 64) & (low >= u64(first))
    is_below = (high < last >> 64) | (high == last >> 64) & (low <= u64(last))
    return np.asarray(is_above & is_below)
