"""Planning as a user does it: from a capture to a plan, a replay and a deployment."""

import json

import pytest

from dataplane.planner.plan_files import Planned
from tests.support.daemons import eventually, history, refused, running_daemon
from tests.support.outside import lateen, lateen_error, lateen_json

NF = "limiter", "--set", "per=flow", "--set", "rate=1M", "--set", "burst=1G"
# Nothing is dropped, and no bucket expires while an update is compiled.
SETTINGS = {"per": "flow", "rate": "1M", "burst": "1G"}
#: As the first version of the format has it.
SAVED = """\
lateen: 1
device: agilio-cx40
cores: 10
host_cores: 1
host_share: 0.0
frames: [ipv4]
placement:
  buckets:
    memory: emem
    entries: 4096
    copies: single
    cache: {memory: cls, entries: 64, copies: sharded}
  '*': {memory: emem}
expected: {nic_share: 0.99, new_entries: 0.001, size: 64.0, first_hits: 0.6}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planning")
    lateen("generate", "-o", folder / "skewed.pcap", "--flows", 2000, "--zipf", 1.1)
    lateen("generate", "-o", folder / "large.pcap", "--packets", "45k", "--size", 300)
    lateen_json(
        "plan", *NF, "--traffic", "skewed.pcap", "--cores", 20, "-o", "plan.yaml", cwd=folder
    )
    return folder


def test_a_replay_reaches_what_was_predicted_with_the_plan_or_without(folder):
    given = lateen_json("plan", *NF, "--traffic", "skewed.pcap", "--plan", "plan.yaml", cwd=folder)
    assert given["bottleneck"] in given["ceilings"] and given["advice"]
    assert given["placement"]["buckets"]["accesses"] > 1
    assert given["paths"] and (folder / "plan.yaml").read_text().count("lateen: 2") == 1
    for options in (("--plan", "plan.yaml"), ("--target", "nfp", "--cores", 20)):
        result = lateen_json("replay", *NF, "skewed.pcap", *options, cwd=folder)
        assert result["emulated_pps"] == pytest.approx(given["predicted_pps"], rel=0.1)
        assert result["tiers"]["nic"] > 95_000 and not result["warnings"]


def test_a_replay_of_other_traffic_tells_of_drift(folder):
    (warning,) = lateen_json("replay", *NF, "large.pcap", "--plan", "plan.yaml", cwd=folder)[
        "warnings"
    ]
    assert "the mean packet size is 300, not 64" in warning


def test_a_stored_plan_opens_however_it_was_typed(tmp_path):
    (tmp_path / "clean.yaml").write_text(SAVED)
    typed = (
        SAVED.replace("host_cores", "Host-Cores")
        .replace("4096", "4Ki")
        .replace("sharded", "Sharded")
    )
    (tmp_path / "typed.yaml").write_bytes(typed.replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    clean = Planned.read(tmp_path / "clean.yaml")
    assert clean.plan.placement["buckets"].cache.entries == 64
    assert Planned.read(tmp_path / "typed.yaml") == clean == Planned.of_json(clean.as_json())


def test_a_users_device_and_nfs_that_share_it(tmp_path):
    (tmp_path / "slow.yaml").write_text("based_on: agilio-cx40\nmac: {packets: 8M}")
    (tmp_path / "both.yaml").write_text(
        "functions:\n"
        f"- {{name: a, nf: limiter, settings: {SETTINGS}, weight: 3, traffic: {{flows: 500}}}}\n"
        f"- {{name: b, nf: limiter, settings: {SETTINGS}}}\n"
    )
    result = lateen_json(
        "plan", "-f", "both.yaml", "--device", "slow.yaml", "-o", "out", cwd=tmp_path
    )
    assert result["bottleneck"] == "MAC"
    assert [each["predicted_pps"] for each in result["functions"]] == [6_000_000, 2_000_000]
    assert Planned.read(tmp_path / "out/a.yaml").device.mac.packets == 8_000_000


@pytest.mark.parametrize("device", ["soft", "xdp"])
def test_the_hosts_own_targets_are_predicted(device):
    few, many = (lateen_json("plan", *NF, "--device", device, "--flows", n) for n in (100, "200k"))
    assert few["predicted_pps"] > 1.2 * many["predicted_pps"]


def test_ports_and_the_clock_take_their_time(tmp_path):
    (tmp_path / "nic.yaml").write_text(
        "lateen: 2\nbased_on: dpdk\nhost: {clock_ns: 100}\nports: {packet_ns: 200, byte_ns: 0.5}"
    )
    bare, deployed = (
        lateen_json(
            "plan", *NF, "--device", device, "--size", 1000, "-o", "plan.yaml", cwd=tmp_path
        )
        for device in ("soft", "nic.yaml")
    )
    added = 1e9 / deployed["predicted_pps"] - 1e9 / bare["predicted_pps"]
    assert added == pytest.approx(800, rel=0.02)
    stored = Planned.read(tmp_path / "plan.yaml")
    assert json.loads(stored.as_json())["lateen"] == 2
    assert Planned.of_json(stored.as_json()) == stored


def test_mistakes_are_named(folder):
    (folder / "later.yaml").write_text(SAVED.replace("lateen: 1", "lateen: 3"))
    (folder / "tight.yaml").write_text(
        SAVED.replace("entries: 64, copies: sharded", "entries: 1000, copies: single")
    )
    (folder / "pathless.yaml").write_text(f"{SAVED}precompute: true")
    for arguments, message in (
        (("replay", *NF, "--plan", "pathless.yaml"), "need `paths`"),
        (("plan", *NF, "--device", "agilio"), "Did you mean `agilio-cx40`"),
        (("plan", *NF, "--cores", 60), "has 50 NIC cores"),
        (("plan", *NF, "--traffic", "skewed.pcap", "--zipf", 1), "takes the place of --traffic"),
        (("replay", *NF, "--plan", "later.yaml"), "it has format 3"),
        (("replay", *NF, "--plan", "tight.yaml"), "`cls` overflows by 14,464 bytes"),
        (("replay", *NF, "--plan", "plan.yaml", "--target", "soft"), "is for the nfp target"),
        (("replay", *NF, "--cores", 4), "Add --target nfp"),
    ):
        assert message in lateen_error(*arguments, cwd=folder)


def test_a_deployment_plans_for_itself_and_tells_when_traffic_leaves_a_given_plan(folder):
    def inject(capture):
        return lateen_json("inject", "edge", folder / capture, "--address", daemon.address)

    with running_daemon() as daemon:
        client = daemon.client
        client.deploy("limiter", "edge", SETTINGS, target="nfp", cores=20)
        assert inject("skewed.pcap")["tiers"]["nic"] > 95_000
        eventually(lambda: history(client, "planned"))
        assert "buckets (cache)" in [
            table.table for table in client.residency("edge").offload_tables
        ]

        counters = client.counters("edge")
        client.update("edge", plan=folder / "plan.yaml")
        assert (
            client.counters("edge") == counters and len([*client.table("edge", "buckets")]) > 1900
        )
        eventually(lambda: inject("large.pcap")["emulated_pps"] and client.residency("edge").drift)
        assert "packet size is 300" in history(client, "drift")[-1]
        with refused("INVALID_ARGUMENT", "a plan says what the NIC holds"):
            client.update("edge", nic_entries=5)
        assert client.update("edge", target="soft").deployment.residency is None
