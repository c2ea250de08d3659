"""What `nids` finds and drops when recorded attacks are mixed into benign captures."""

import gc
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path

from nf.nids.model import METHODS, Model
from nf.nids.training import train
from testbed.bench.data import frames_in, shared
from testbed.bench.nids import trials
from testbed.bench.nids.mixtures import Mixture, Recording, attack_on, benign_part, busiest_host
from testbed.bench.nids.trials import Score, Scores
from testbed.bench.rows import Row, UnavailableError
from testbed.training import training_set_of

log = logging.getLogger("lateen")

# The constants of training were tuned on other captures than either of these sets.
TRAINING = ("tls2.pcap", "DnsPackets.pcap", "sll.pcap")
BACKGROUND, OTHER_BENIGN = "netflix.pcap", ("http-packets.pcap", "four_ipv6_http_streams.pcap")
CIC_BENIGN = "cic-benign-syn.pcap"
FLOODS = {
    "SYN": "cic-syn.pcap",
    "SYN-ACK reflection": "amp.TCP.reflection.SYNACK.pcap",
    "SNMP reflection": "amp.UDP.snmp.src161.pcapng",
    "DNS reflection": "amp.dns.RRSIG.fragmented.pcap",
}
LOW_VOLUME = {
    "slow SYN": "amp.TCP.syn.optionallyACK.optionallysamePort.pcapng",
    "web": "cic-web.pcap",
}
#: Packets a second. A flood that is slowed lasts no longer than this many seconds.
RATES, _SPREAD_RATE, LONGEST = (1000, 100, 10), 100, 60
#: Not at a window's edge, and after the victim has had some users.
START = 20.37


def run(quick: bool) -> Iterator[Row]:
    captures, attacks = shared("captures"), shared("ddos")
    if not (captures / BACKGROUND).exists() or not (attacks / CIC_BENIGN).exists():
        raise UnavailableError("set LATEEN_SHARED to the folder that has captures/ and ddos/")
    model = train(training_set_of([str(captures / name) for name in TRAINING])[0])
    frames = frames_in(captures / BACKGROUND)
    background, victim = Recording.of(frames), busiest_host(frames)
    floods: list[Scores] = []
    low_volume: list[Scores] = []
    drops, least_passed = [], 100.0
    for title, attack, is_flood in _attacks(attacks, victim, quick):
        log.info("Trying %s.", title)
        # The last trial's engines are large, and in cycles.
        gc.collect()
        mixture = Mixture(background.repeated(START + attack.seconds + 10), attack, victim, START)
        scores = trials.detection(model, mixture)
        (floods if is_flood else low_volume).append(scores)
        yield _score_row(title, scores)
        dropped, passed = trials.mitigation(model, mixture)
        aim = "the aim" if is_flood else "no rules"
        drops.append(Row(f"{title}: dropped", dropped, 90 * is_flood, aim, "%"))
        least_passed = min(least_passed, passed)
    for (title, name), host_bytes in () if quick else product(FLOODS.items(), (1, 2)):
        gc.collect()
        attack = attack_on(victim, attacks / name, host_bytes).slowed(_SPREAD_RATE, LONGEST)
        mixture = Mixture(background.repeated(START + attack.seconds + 10), attack, victim, START)
        dropped, passed = trials.mitigation(model, mixture)
        case = f"{title}, {_SPREAD_RATE} a second over a /{32 - 8 * host_bytes}: dropped"
        drops.append(Row(case, dropped, 90, "the aim", "%"))
        least_passed = min(least_passed, passed)
    yield _score_row("every attack", _total(floods + low_volume))
    if low_volume:
        yield _score_row("the low-volume attacks", _total(low_volume))
    yield _false_alarms(model, captures, attacks / CIC_BENIGN)
    yield from drops
    yield Row("benign packets that pass, in the worst trial", least_passed, 99, "the aim", "%")


def _attacks(folder: Path, victim: bytes, quick: bool) -> Iterator[tuple[str, Recording, bool]]:
    for title, name in FLOODS.items():
        attack = attack_on(victim, folder / name)
        yield f"{title}, as recorded ({attack.rate:,.0f} a second)", attack, True
        if quick:
            return
        for rate in (rate for rate in RATES if rate < attack.rate):
            yield f"{title}, {rate:,} a second", attack.slowed(rate, LONGEST), True
    for title, name in LOW_VOLUME.items():
        attack = attack_on(victim, folder / name)
        yield f"{title}, as recorded ({attack.rate:.1f} a second)", attack, False


def _total(scores: Sequence[Scores]) -> Scores:
    return {method: sum((each[method] for each in scores), Score()) for method in METHODS}


def _score_row(title: str, scores: Scores) -> Row:
    ours, peer = scores["forest"], scores["baseline"]
    counts = {
        method: asdict(score) | {"precision": score.precision, "recall": score.recall}
        for method, score in scores.items()
    }
    return Row(title, ours.f1, peer.f1, "baseline", "F1", note=f"{ours} | {peer}", details=counts)


def _false_alarms(model: Model, captures: Path, extract: Path) -> Row:
    benign = [frames_in(captures / name) for name in (BACKGROUND, *OTHER_BENIGN)]
    recordings = map(Recording.of, (*benign, benign_part(extract)))
    ours, peer = _total([trials.detection(model, Mixture(each)) for each in recordings]).values()
    return Row(
        "benign windows with an alarm",
        100 * ours.false / ours.benign,
        100 * peer.false / peer.benign,
        "baseline",
        "% of windows",
        lower_is_better=True,
        note=f"{ours.false} | {peer.false}, of {ours.benign}",
        details={"forest": asdict(ours), "baseline": asdict(peer)},
    )
