"""Kubernetes for tests."""

from contextlib import contextmanager

from testbed.cluster import apiserver, cni
from testbed.cluster.cluster import Cluster
from tests.support.daemons import new_lab
from tests.support.outside import need, need_bpf, need_program


@contextmanager
def new_cluster(pods, **options):
    need_bpf()
    for program in (*apiserver.PROGRAMS, "nft", "wirefilter", "vde_plug", "iperf3", "dnsmasq"):
        need_program(program)
    need(cni.plugins(), "the CNI plugins")
    with new_lab() as lab:
        cluster = Cluster(lab, pods, **{"with_api_server": True} | options)
        yield cluster
        for log in cluster.folder.glob("*.log"):
            assert "Traceback" not in log.read_text(), log.read_text()
