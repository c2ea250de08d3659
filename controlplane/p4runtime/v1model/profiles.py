"""Action profiles: their members, their groups, and entries that bring their own of both."""

from collections import Counter as Tally
from collections.abc import Iterator
from itertools import count

from finsy.proto import p4r

from controlplane.p4runtime.v1model.entities import DELETE, Entities, check_presence
from controlplane.p4runtime.v1model.messages import decode_call, encode_call
from dataplane import LateenError, NoRoomError, NotFoundError
from dataplane.language.v1model.tables import MAX_GROUP_SIZE, ActionProfile, Call, Indirect
from dataplane.p4.control.pipeline import call_in

#: Past a controller's ids. These are of the members and groups that an action set makes.
FIRST_OWN = 1 << 32


class Members(Entities):
    def write(self, verb: int, message: p4r.ActionProfileMember) -> None:
        profile, number = (
            self.catalog.find(ActionProfile, message.action_profile_id),
            message.member_id,
        )
        check_presence(verb, self.call_of(profile, number) is not None, f"the member {number}")
        call = (
            None if verb == DELETE else decode_call(self.catalog, profile.actions, message.action)
        )
        self.pipeline.put_member(profile, number, call)

    def read(self, query: p4r.ActionProfileMember) -> Iterator[p4r.ActionProfileMember]:
        for profile in self.catalog.matching(ActionProfile, query.action_profile_id):
            if query.member_id and self.call_of(profile, query.member_id) is None:
                raise NotFoundError(f"the member {query.member_id} does not exist")
            for (number,) in (
                [(query.member_id,)] if query.member_id else self.storage.items(profile.members)
            ):
                if number < FIRST_OWN and (call := self.call_of(profile, number)):
                    message = p4r.ActionProfileMember(
                        action_profile_id=self.catalog.id_of(profile), member_id=number
                    )
                    encode_call(self.catalog, call, message.action)
                    yield message

    def clear(self) -> None:
        for profile in self.catalog.matching(ActionProfile, 0):
            for (number,) in self.storage.items(profile.members):
                self.pipeline.put_member(profile, number, None)

    def call_of(self, profile: ActionProfile, number: int) -> Call | None:
        stored = self.storage.get(profile.members, (number,))
        return None if stored is None else call_in(self.pipeline.table_of(profile), stored)


class Groups(Entities):
    def write(self, verb: int, message: p4r.ActionProfileGroup) -> None:
        profile, number = (
            self.catalog.find(ActionProfile, message.action_profile_id),
            message.group_id,
        )
        check_presence(verb, self.weights_of(profile, number) is not None, f"the group {number}")
        weights = {each.member_id: each.weight for each in message.members}
        if len(weights) < len(message.members):
            raise LateenError("a member is listed twice")
        self.pipeline.put_group(profile, number, None if verb == DELETE else _spread(weights))

    def read(self, query: p4r.ActionProfileGroup) -> Iterator[p4r.ActionProfileGroup]:
        for profile in self.catalog.matching(ActionProfile, query.action_profile_id):
            if query.group_id and self.weights_of(profile, query.group_id) is None:
                raise NotFoundError(f"the group {query.group_id} does not exist")
            for number in [query.group_id] if query.group_id else self._numbers(profile):
                if number < FIRST_OWN and (weights := self.weights_of(profile, number)) is not None:
                    message = p4r.ActionProfileGroup(
                        action_profile_id=self.catalog.id_of(profile), group_id=number
                    )
                    for member, weight in weights.items():
                        message.members.add(member_id=member, weight=weight)
                    yield message

    def clear(self) -> None:
        for profile in self.catalog.matching(ActionProfile, 0):
            for number in self._numbers(profile):
                self.pipeline.put_group(profile, number, None)

    def weights_of(self, profile: ActionProfile, number: int) -> Tally[int] | None:
        items = self.pipeline.list_of(profile.groups, number) if profile.is_selector else None
        return None if items is None else Tally(item.number for item in items)

    def _numbers(self, profile: ActionProfile) -> list[int]:
        return (
            [key[0] for key in self.storage.items(profile.groups.heads)]
            if profile.is_selector
            else []
        )


class ActionSets:
    """The specification's one-shot programming."""

    def __init__(self, members: Members, groups: Groups) -> None:
        self._members, self._groups, self._pipeline = members, groups, members.pipeline
        self._numbers = count(FIRST_OWN)

    def make(self, profile: ActionProfile, message: p4r.ActionProfileActionSet) -> Indirect:
        given = message.action_profile_actions
        calls = [decode_call(self._members.catalog, profile.actions, each.action) for each in given]
        if len(calls) != 1 and not profile.is_selector:
            raise LateenError(f"`{profile.name}` is no action_selector, so a set has one action")
        if len(calls) > self._pipeline.storage.room_in(profile.members):
            raise NoRoomError(f"`{profile.name}` is full, with {profile.size:,} members")
        weights = {self._free(profile): each.weight for each in given}
        spread, group = _spread(weights), self._free(profile)
        for number, call in zip(weights, calls, strict=True):
            self._pipeline.put_member(profile, number, call)
        if not profile.is_selector:
            return Indirect(spread[0], False)
        try:
            self._pipeline.put_group(profile, group, spread)
        except NoRoomError:
            for number in weights:
                self._pipeline.put_member(profile, number, None)
            raise
        return Indirect(group, True)

    def encode(
        self, profile: ActionProfile, action: Indirect, message: p4r.ActionProfileActionSet
    ) -> None:
        message.SetInParent()
        for number, weight in self._weights(profile, action).items():
            if call := self._members.call_of(profile, number):
                own = message.action_profile_actions.add(weight=weight)
                encode_call(self._members.catalog, call, own.action)

    def release(self, profile: ActionProfile | None, action: object) -> None:
        """Once its entry has gone. What a controller made itself stays."""
        if profile and isinstance(action, Indirect) and action.number >= FIRST_OWN:
            weights = self._weights(profile, action)
            if action.is_group:
                self._pipeline.put_group(profile, action.number, None)
            for number in weights:
                self._pipeline.put_member(profile, number, None)

    def _weights(self, profile: ActionProfile, action: Indirect) -> dict[int, int]:
        return (
            self._groups.weights_of(profile, action.number) or {}
            if action.is_group
            else {action.number: 1}
        )

    def _free(self, profile: ActionProfile) -> int:
        return next(
            number
            for number in self._numbers
            if not self._members.call_of(profile, number)
            and self._groups.weights_of(profile, number) is None
        )


def _spread(weights: dict[int, int]) -> list[int]:
    if min(weights.values(), default=1) < 1:
        raise LateenError("a weight is above 0")
    if sum(weights.values()) > MAX_GROUP_SIZE:
        raise NoRoomError(f"a group's weights add up to at most {MAX_GROUP_SIZE:,}")
    return [member for member, weight in weights.items() for _ in range(weight)]
