"""Multicast groups and clone sessions."""

from collections.abc import Iterator
from typing import Any

from finsy.proto import p4r

from controlplane.p4runtime.v1model.entities import DELETE, Entities, check_presence
from dataplane import LateenError, NotFoundError
from dataplane.language.port_map import MAX_PORT_NUMBER
from dataplane.language.v1model.lists import Lists, Replica


class Replication(Entities):
    def write(self, verb: int, message: p4r.PacketReplicationEngineEntry) -> None:
        lists, own, id_field = self._part_of(message)
        number, longest = getattr(own, id_field), getattr(own, "packet_length_bytes", 0)
        if (
            not 0 < number < (1 << 16 if id_field.startswith("multicast") else 1 << 32)
            or longest < 0
        ):
            raise LateenError(f"`{id_field}` cannot be {number}, or its length is negative")
        check_presence(
            verb, self.pipeline.list_of(lists, number) is not None, f"`{id_field}` {number}"
        )
        replicas = None if verb == DELETE else [*map(_replica, own.replicas)]
        if replicas and len({*replicas}) < len(replicas):
            raise LateenError("a port is listed twice with one instance")
        self.pipeline.put_list(lists, number, replicas, longest)

    def read(self, query: p4r.PacketReplicationEngineEntry) -> Iterator[Any]:
        lists, own, id_field = self._part_of(query)
        wanted = getattr(own, id_field)
        for number in [wanted] if wanted else [key[0] for key in self.storage.items(lists.heads)]:
            if (head := self.storage.get(lists.heads, (number,))) is None:
                if wanted:
                    raise NotFoundError(f"`{id_field}` {number} does not exist")
                continue
            found = type(own)(
                **{id_field: number},
                **({"packet_length_bytes": head.longest} if head.longest else {}),
            )
            for replica in self.pipeline.list_of(lists, number) or ():
                found.replicas.add(egress_port=replica.port, instance=replica.instance)
            yield p4r.PacketReplicationEngineEntry(**{str(query.WhichOneof("type")): found})

    def clear(self) -> None:
        for lists in (self.pipeline.nf.multicast_groups, self.pipeline.nf.clone_sessions):
            for (number,) in self.storage.items(lists.heads):
                self.pipeline.put_list(lists, number, None)

    def _part_of(self, message: p4r.PacketReplicationEngineEntry) -> tuple[Lists, Any, str]:
        if message.HasField("multicast_group_entry"):
            return (
                self.pipeline.nf.multicast_groups,
                message.multicast_group_entry,
                "multicast_group_id",
            )
        if message.HasField("clone_session_entry"):
            return self.pipeline.nf.clone_sessions, message.clone_session_entry, "session_id"
        raise LateenError("this needs a multicast group or a clone session")


def _replica(message: p4r.Replica) -> Replica:
    port = int.from_bytes(message.port) if message.HasField("port") else message.egress_port
    if port > MAX_PORT_NUMBER or message.instance >> 16:
        raise LateenError("a replica's port has 9 bits, and its instance 16")
    return Replica(port, message.instance)
