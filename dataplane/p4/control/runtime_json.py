"""The runtime JSON of the P4 tutorials."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dataplane.errors import LateenError, did_you_mean
from dataplane.language.v1model import lists
from dataplane.language.v1model.tables import Entry, Table
from dataplane.p4.control import text
from dataplane.p4.control.pipeline import Pipeline, by_name


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class _Entry(_Strict):
    table: str
    action_name: str
    match: dict[str, Any] = {}
    action_params: dict[str, Any] = {}
    default_action: bool = False
    priority: int = 0


class _Replica(_Strict):
    egress_port: int = Field(ge=0, lt=1 << 9)
    instance: int = Field(0, ge=0, lt=1 << 16)


class _Group(_Strict):
    multicast_group_id: int = Field(ge=1, lt=1 << 16)
    replicas: list[_Replica]


class _Session(_Strict):
    clone_session_id: int = Field(ge=0, lt=1 << 32)
    replicas: list[_Replica]
    packet_length_bytes: int = Field(0, ge=0, lt=1 << 31)


class _File(_Strict):
    #: These three are about bmv2 and p4c's output.
    target: str = ""
    p4info: str = ""
    bmv2_json: str = ""
    table_entries: list[_Entry] = []
    multicast_group_entries: list[_Group] = []
    clone_session_entries: list[_Session] = []


def load(pipeline: Pipeline, content: str) -> None:
    try:
        file = _File.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise LateenError(
            f"{'.'.join(map(str, first['loc']))}: {first['msg']}".lstrip(": ")
        ) from None
    for place, given in enumerate(file.table_entries):
        try:
            _add(pipeline, given)
        except LateenError as error:
            raise LateenError(f"table_entries.{place}: {error}") from None
    for group in file.multicast_group_entries:
        pipeline.put_list(pipeline.nf.multicast_groups, group.multicast_group_id, _replicas(group))
    for session in file.clone_session_entries:
        number, longest = session.clone_session_id, session.packet_length_bytes
        pipeline.put_list(pipeline.nf.clone_sessions, number, _replicas(session), longest)


def _replicas(given: _Group | _Session) -> list[lists.Replica]:
    return [lists.Replica(each.egress_port, each.instance) for each in given.replicas]


def _add(pipeline: Pipeline, given: _Entry) -> None:
    table = by_name(pipeline.all(Table), given.table, "table")
    action = by_name(table.actions, given.action_name, f"action of `{table.name}` named")
    call = text.call_of(action, given.action_params)
    if given.default_action:
        pipeline.set_default(table, call)
        return
    names = [field.name for field in table.keys]
    for name in given.match.keys() - names:
        raise LateenError(f"`{table.name}` has no key `{name}`. {did_you_mean(name, names)}")
    match = tuple(
        text.anything(field)
        if value is None
        else text.match_of(value if isinstance(value, list) else [value], field)
        for field, value in zip(table.keys, map(given.match.get, names), strict=True)
    )
    pipeline.insert(table, Entry(match, call, given.priority))
