"""A state file is sound at whichever instruction its process stops."""

import ctypes
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from dataplane.state import arena
from dataplane.state.statefile import State
from testbed.traffic import Traffic
from tests.support.outside import ROOT
from tests.support.state_files import durable_nat


def churn(path):
    """Open flows and let them expire, until this process is killed."""
    engine = durable_nat(path)
    (batch,) = Traffic(packets=50_000, flows=500, churn=300_000, protocol="udp").batches()
    arrived, deadline = bytes(batch.data.view), time.monotonic() + 60
    while time.monotonic() < deadline:
        ctypes.memmove(batch.data.address, arrived, len(arrived))
        engine.process(batch)
        batch.time_shift += 50_000_000
        if batch.time_shift == 50_000_000:
            print(flush=True)


def live_rows(state, name):
    table = state.description.tables[name]
    return table.format.rows(table.format.live(state.slots(table)))


def test_a_packet_that_is_cut_short_is_undone(tmp_path):
    path, copy, randomness, interrupted = tmp_path / "a", tmp_path / "b", random.Random(1), 0
    command = [sys.executable, "-m", "tests.dataplane.test_journal", path]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline()
            for _ in range(150):
                time.sleep(randomness.uniform(0, 0.002))
                child.send_signal(signal.SIGSTOP)
                while Path(f"/proc/{child.pid}/stat").read_text().split()[2] != "T":
                    time.sleep(0.0001)
                shutil.copy(path, copy)
                child.send_signal(signal.SIGCONT)
                interrupted += State.read(copy, check=False).words[arena.JOURNAL_LENGTH // 8] > 0
                state = State.read(copy)
                users = live_rows(state, "mappings")["value.sessions"]
                assert users.all()
                assert users.sum() == len(live_rows(state, "sessions"))
        finally:
            child.kill()
    assert interrupted >= 10


if __name__ == "__main__":
    churn(Path(sys.argv[1]))
