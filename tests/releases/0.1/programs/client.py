"""The Python client, against the deployments of state.tar.xz."""

from dataclasses import asdict

import grpc

from controlplane.client import (
    Alert,
    Client,
    ControlError,
    Defence,
    Residency,
    Shelf,
    Standout,
    WriteError,
)

with Client(None, tls=None, timeout=300) as client:
    change = client.deploy(
        "nat",
        "mine",
        {"public": "203.0.113.1", "sessions": 64},
        target="soft",
        ports={},
        routed=False,
        nic_entries=None,
        xdp_mode="",
        plan=None,
        cores=None,
        hardware_meters=False,
    )
    assert (change.deployment.name, change.deployment.phase) == ("mine", "running")
    assert not client.update("mine", {"sessions": 64}, discard_state=False).changed
    assert client.inject("mine", [bytes(60)])[0].frame == bytes(60)
    assert client.counters("mine").forwarded == 1
    assert client.overload("mine", {"shed": False}).policy["shed"] is False
    client.remove("mine")
    try:
        client.deployment("mine")
        raise SystemExit("it is still there")
    except ControlError as error:
        assert error.code == grpc.StatusCode.NOT_FOUND
    assert "removed" in [event.kind for event in client.events("mine", past=True, wait=False)]

    subscribers = client.table("gateway", "subscribers")
    try:
        subscribers.insert([{"key": "10.0.0.2"}])
        raise SystemExit("it was inserted twice")
    except WriteError as error:
        assert len(error.failures) == 1
    assert subscribers.rows()["value.tier"].tolist() == [3]

    residency = client.residency("limiter")
    assert isinstance(residency, Residency)
    assert [(type(shelf), shelf.table) for shelf in residency.shelves] == [(Shelf, "buckets")]
    assert [backend.status for backend in client.deployment("lb").backends] == ["active"] * 2

    defence = client.defence("nids")
    assert isinstance(defence, Defence)
    assert (defence.alerts, defence.rules, defence.detector_problem) == ([], [], "")
    assert client.deployment("nids").defence.rules_in_force == 0
    assert client.deployment("nat").defence is None
    assert client.lift_rules("nids") == []
    assert "standouts" in Alert.__dataclass_fields__
    assert asdict(Standout("flows", 2.0, 1.0)) == {"feature": "flows", "value": 2, "usual": 1}
    assert client.predictors() == list(client.hooks) == []
