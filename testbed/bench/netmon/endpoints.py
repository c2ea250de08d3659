"""How soon a change of a Service's endpoints reaches the packets of a NetworkFunction."""

import time
from collections.abc import Iterator
from ipaddress import IPv4Address
from itertools import count
from statistics import median

from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether

from controlplane.kubernetes.api import Object
from controlplane.kubernetes.controller import RESOURCES
from dataplane import LateenError
from testbed.bench.rows import Row
from testbed.cluster import apiserver
from testbed.cluster.cluster import Cluster
from testbed.lab.namespaces import Lab

#: The most that one EndpointSlice has by default.
ENDPOINTS = 100
_SLICES, _VIP = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", "203.0.113.80"
_TIMEOUT = 120


def run(quick: bool) -> Iterator[Row]:
    if not apiserver.is_available():
        return
    with Lab() as lab:
        cluster = Cluster(lab, (0,), with_api_server=True)
        client, api = cluster.start_daemon(cluster.network.nodes[0]).client, cluster.api
        assert api is not None
        meta = {"name": "web", "labels": {"kubernetes.io/service-name": "web"}}
        head = {"metadata": meta, "addressType": "IPv4", "ports": [{"port": 8080}]}
        api.call("POST", _SLICES, head | _endpoints(0))
        services = [{"vip": _VIP, "port": 80, "endpoints_of": "default/web"}]
        head = {"apiVersion": "lateen.dev/v1alpha1", "kind": "NetworkFunction"}
        spec = {"nf": "lb", "settings": {"services": services}}
        api.call("POST", RESOURCES, head | {"metadata": {"name": "web"}, "spec": spec})
        clients = map(IPv4Address, count(int(IPv4Address("198.18.0.1"))))

        def seconds_until(turn: int) -> float:
            """Until a new connection goes to one of that turn's endpoints."""
            began = time.monotonic()
            api.call("PATCH", f"{_SLICES}/web", _endpoints(turn))
            while time.monotonic() < began + _TIMEOUT:
                syn = Ether(dst="02:00:00:00:00:01") / IP(src=str(next(clients)), dst=_VIP) / TCP()
                for each in client.deployments():
                    (result,) = (
                        client.inject(each.name, [syn]) if each.phase == "running" else [None]
                    )
                    if result and result.frame[30:33] == bytes([10, 245, turn]):
                        return time.monotonic() - began
                time.sleep(0.01)
            raise LateenError(f"the endpoints are not followed: {cluster.log_of('node-1-nfs')}")

        times = [*map(seconds_until, range(2 if quick else 51))][1:]
    case = f"all {ENDPOINTS} of a Service's endpoints change: until packets follow"
    note = f"at worst {max(times):.2f} s of {len(times)}"
    yield Row(case, median(times), 1, "the limit", "s", True, note=note)


def _endpoints(turn: int) -> Object:
    return {"endpoints": [{"addresses": [f"10.245.{turn}.{1 + n}"]} for n in range(ENDPOINTS)]}
