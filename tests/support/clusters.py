"""Kubernetes for tests."""

from contextlib import contextmanager

from testbed.cluster import apiserver
from testbed.cluster.cluster import Cluster
from tests.support.daemons import new_lab
from tests.support.outside import need_bpf, need_program


@contextmanager
def new_cluster(pods):
    need_bpf()
    for program in (*apiserver.PROGRAMS, "nft", "wirefilter", "vde_plug", "iperf3"):
        need_program(program)
    with new_lab() as lab:
        cluster = Cluster(lab, pods, with_api_server=True)
        cluster.cleanup = lab.cleanup
        yield cluster
        for log in cluster.folder.glob("*.log"):
            assert "Traceback" not in log.read_text(), log.read_text()
