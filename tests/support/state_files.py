"""An engine whose state lies in a file, as a deployment's does."""

import os

from dataplane.compiler.pipeline import compile_nf
from dataplane.targets.site import Site
from dataplane.targets.soft.engine import SoftEngine
from nf.nat import Nat


def durable_nat(path):
    nf = Nat(Nat.Config(public="203.0.113.1", sessions=4096, udp_timeout="1ms"))
    site = Site(state_file=os.open(path, os.O_RDWR | os.O_CREAT))
    engine = SoftEngine(nf, compile_nf(nf, durable=True), 1, site)
    engine.state.note_initial_entries()
    engine.state.seal()
    engine.state.describe()
    return engine
