"""The files that a release wrote open whole, and the names that it had are still there."""

import json
import lzma
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from google.protobuf import descriptor_pb2, json_format
from ruamel.yaml import YAML

from controlplane.api import control_pb2, netmon_pb2
from controlplane.kubernetes import resources
from dataplane.bpf.bundle import Bundle
from dataplane.loading import configuration
from dataplane.planner import device_files, plan_files
from nf.nat import Nat
from nf.nids.model import Model
from nf.nids.remote import detector_pb2
from tests.support.outside import ROOT, lateen, need_bpf


def assert_within(old, new, where=""):
    """A later release may add keys."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{where}.{key}"
            assert_within(value, new[key], f"{where}.{key}")
    else:
        assert old == new, where


def yaml_of(path):
    document = YAML(typ="safe").load(path)
    document.pop("lateen", None)
    return document


def test_no_public_name_or_flag_is_gone(release):
    def names_in(folder):
        lines = (folder / "public_surface.txt").read_text().splitlines()
        rows = (line.split(":") for line in lines)
        return {(title, name) for title, names in rows for name in ("", *names.split())}

    assert names_in(release) - names_in(ROOT / "tests") == set()


def test_no_message_field_or_method_has_changed(release):
    def by_name(part):
        if isinstance(part, list):
            return {each.get("name"): by_name(each) for each in part}
        skipped = ("dependency", "oneofIndex", "jsonName")
        is_leaf = not isinstance(part, dict)
        return part if is_leaf else {k: by_name(v) for k, v in part.items() if k not in skipped}

    old = descriptor_pb2.FileDescriptorSet.FromString((release / "api.binpb").read_bytes())
    for file, module in zip(old.file, (control_pb2, detector_pb2, netmon_pb2), strict=True):
        new = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        file.ClearField("name")
        assert_within(*(by_name(json_format.MessageToDict(each)) for each in (file, new)))


def test_settings(release):
    config = Nat.Config(**configuration.read_file(release / "files/settings.yaml"))
    assert (len(config.public), config.udp_timeout, config.sessions) == (2, 120, 1000)
    assert (config.filtering, config.forwards[0].to_port) == ("address-dependent", 22)


def test_a_plan_and_its_device(release):
    plan, device = release / "files/plan.yaml", release / "files/device.yaml"
    assert_within(yaml_of(plan), plan_files.read_plan(plan).model_dump(mode="json"))
    opened = device_files.find(str(device)).model_dump(mode="json", by_alias=True)
    assert_within(yaml_of(device), opened)


def test_a_model(release):
    stored = lzma.decompress((release / "model.json.xz").read_bytes())
    assert_within(json.loads(stored), json.loads(Model.decode(stored, "model").encoded()))


def test_the_agents_program(release):
    need_bpf()
    stored = lzma.decompress((release / "agent-program.json.xz").read_bytes())
    bundle = Bundle.decode(stored, "program")
    assert_within(json.loads(stored), json.loads(bundle.encoded()))
    assert len(bundle.load()[1]) == 2


def test_the_collectors_state(release, tmp_path):
    shutil.copy(release / "files/collector.json", tmp_path / "state")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        shown = lateen("monitor", "--url", f"127.0.0.1:{server.server_port}").stdout.decode()
    assert "link/n0/n1  delay" in shown


def test_a_resource(release):
    resource = yaml_of(release / "files/networkfunction.yaml")
    (definition,) = [
        each
        for path in (ROOT / "packaging/kubernetes").glob("*.yaml")
        for each in YAML(typ="safe").load_all(path)
        if each["kind"] == "CustomResourceDefinition"
    ]
    served = [version["name"] for version in definition["spec"]["versions"] if version["served"]]
    assert resource["apiVersion"].partition("/")[2] in served
    (service,) = resources.settings_of(resource["spec"], [])["services"]
    assert service.items() >= {"vip": "203.0.113.80", "port": 80, "protocol": "tcp"}.items()


@pytest.mark.parametrize(
    ("nf", "names"),
    [
        ("nat", ["fragments", "pool.taken"]),
        ("firewall", ["hits.counts", "ipv4.rules.rules", "ipv4.rules.buckets"]),
        ("natlb", ["ipv4.down", "ipv4.maglev.slots", "ipv4.opened.counts", "constants 1"]),
    ],
)
def test_a_plan_for_a_built_in_nf_whose_state_has_been_reshaped(nf, names, tmp_path):
    frames = ["ipv4", "ipv6", "other"][: 2 if nf == "natlb" else 3]
    placement = {name: {"memory": "cls"} for name in names} | {"*": {"memory": "emem"}}
    (plan := tmp_path / "plan.json").write_text(
        json.dumps({"device": "agilio-cx40", "frames": frames, "placement": placement})
    )
    done = lateen("plan", nf, "-c", ROOT / f"examples/{nf}.yaml", "--plan", plan)
    assert done.returncode == 0, done.stderr
