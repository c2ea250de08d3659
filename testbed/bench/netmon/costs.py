"""An agent's CPU and memory on a node with 10 pods, and its cost to iperf3."""

import time
from collections.abc import Iterator
from ipaddress import IPv4Network
from statistics import median

from controlplane.netmon.reading import State
from testbed.bench.netmon.usage import mebibytes, millicores
from testbed.bench.rows import Row
from testbed.cluster.cluster import Cluster
from testbed.cluster.trials import loaded
from testbed.lab import programs
from testbed.lab.namespaces import Lab
from testbed.lab.transmitter import Transmitter
from testbed.traffic import Traffic


def run(quick: bool) -> Iterator[Row]:
    seconds, flows = (2, 20_000) if quick else (20, 1_000_000)
    with Lab() as lab:
        cluster = Cluster(lab, (10, 1, 1, 1), with_api_server=False)
        cluster.wait_until_learnt()
        agent = cluster.agents["node-1"].pid
        uses = {"idle": millicores(agent, lambda: time.sleep(seconds))}
        before = _packets_sent(cluster.state())
        uses[f"{flows:,} short flows"] = millicores(agent, lambda: _open(cluster, flows))
        cluster.wait_for(lambda state: _packets_sent(state) >= before + flows, 5)
        counted = _packets_sent(cluster.state()) - before
        yield Row("short flows that are counted", counted, flows, "those sent", "flows")
        with loaded(cluster.network, "20M", seconds + 10):
            uses["under load"] = millicores(agent, lambda: time.sleep(seconds))
        for case, used in uses.items():
            yield Row(f"an agent's CPU: {case}", used, 30, "the limit", "millicores", True)
        yield Row("an agent's peak memory", mebibytes(agent), 45, "the aim", "MiB", True)
        yield _cost_to_iperf3(cluster, 1 if quick else 15)


def _packets_sent(state: State) -> int:
    return sum(pair["sent_packets"] for pair in state["workloads"])


def _open(cluster: Cluster, flows: int) -> None:
    """Each is one packet, to one of a million peers. The node sees them, and routes none."""
    pod, src, dst = (
        cluster.network.pods[0],
        IPv4Network("10.244.1.0/24"),
        IPv4Network("100.64.0.0/12"),
    )
    short = Traffic(packets=flows, flows=flows, rate=100_000, protocol="tcp", src=src, dst=dst)
    transmitter = Transmitter(pod.host)
    with transmitter.socket:
        transmitter.play(short.batches())


def _cost_to_iperf3(cluster: Cluster, rounds: int) -> Row:
    """Between pods on two nodes. The other nodes' agents would only compete for the cores."""
    nodes = cluster.network.nodes[1:3]
    client, server = (node.pods[0] for node in nodes)

    def rate() -> float:
        return (
            float(programs.iperf3(client.host, server.host, server.address, 1)["bits_per_second"])
            / 1e9
        )

    with_agents, without = [], []
    for _ in range(rounds):
        for agent in cluster.agents.values():
            agent.kill()
            agent.wait()
        without.append(rate())
        for node in nodes:
            cluster.start_agent(node)
        time.sleep(1.5)
        with_agents.append(rate())
    return Row("iperf3 between pods", median(with_agents), median(without), "no agents", "Gbit/s")
