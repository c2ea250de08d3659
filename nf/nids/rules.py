"""Rules, as people read them and as they apply to flow summaries."""

from typing import Any

from lateen import SECOND, Protocol, TcpFlag
from nf.flowmeter.records import Mask, show
from nf.nids.nids import LIMIT, SIGNATURE, SOURCE, Rule, Traits, host_key
from nf.nids.prefixes import block_of
from nf.nids.summaries import MASKS, Summaries, trait

KINDS = {SOURCE: "source", SIGNATURE: "signature", LIMIT: "limit"}
WITH_PORTS = Protocol.TCP, Protocol.UDP, Protocol.SCTP
#: The mask and the value of TCP segments that acknowledge something.
_ANSWER_MASK, _ANSWER = (Traits(p, TcpFlag.ACK, 0, 0, 0).packed() for p in (0xFF, Protocol.TCP))


def against_answers(rule: Rule) -> Rule:
    """For the victim's answers to a source that it can no longer hear, which a capture has."""
    return Rule(SOURCE, rule.src, rule.dst, _ANSWER_MASK, _ANSWER)


def is_against_answers(rule: Rule) -> bool:
    return rule.mask == _ANSWER_MASK


def victim_of(rule: Rule) -> str:
    return name_of(rule.src if is_against_answers(rule) else rule.dst, rule.host_mask)


def name_of(address: int, host_mask: int) -> str:
    """A host, or a prefix."""
    bits = 128 if ":" in (text := show(address)) else 32
    return f"{text}/{bits - host_mask.bit_length()}" if host_mask else text


def key_of(rule: Rule) -> int:
    """Its attack's."""
    if rule.host_mask:
        return block_of(rule.dst)
    return host_key(rule.src if is_against_answers(rule) else rule.dst)


def ending(rule: Rule, until: int) -> Rule:
    terms = rule.mask, rule.value, rule.interval, rule.spares_regulars
    return Rule(rule.kind, rule.dst, rule.src, *terms, until, rule.host_mask)


def covers(rule: Rule, seen: Summaries) -> Mask:
    """Of flows to the rule's destination, those whose every packet it matches."""
    found: Mask = (seen["traits"] & rule.mask == rule.value) & (~seen["steady"] & rule.mask == 0)
    return found & (seen["src"] == host_key(rule.src)) if rule.kind == SOURCE else found


def match_of(rule: Rule) -> str:
    if is_against_answers(rule):
        return f"TCP answers to {show(rule.dst)}"
    words = [f"from {show(rule.src)}"] * (rule.kind == SOURCE)
    asked = {name: trait(rule.value, name) for name in MASKS if rule.mask & MASKS[name]}
    if asked.get("protocol") not in WITH_PORTS:
        asked = {name: value for name, value in asked.items() if value or "port" not in name}
    words += [_WORDS[name](value) for name, value in asked.items()]
    words += [f"over {SECOND // rule.interval:,} a second"] if rule.kind == LIMIT else []
    return ", ".join(words)


def protocol_name(number: int) -> str:
    names = {protocol.value: protocol.name for protocol in Protocol}
    return names.get(number, f"protocol {number}")


def flag_names(flags: int) -> str:
    return "-".join(flag.name for flag in TcpFlag if flags & flag) or "no flags"


_WORDS: dict[str, Any] = {
    "protocol": protocol_name,
    "src_port": "from port {}".format,
    "dst_port": "to port {}".format,
    "flags": flag_names,
    "length": "{} bytes".format,
}
