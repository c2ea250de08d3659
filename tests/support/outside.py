"""What the tests need from outside the project: public captures, and programs to compare with."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dataplane import LateenError
from dataplane.bpf.syscall import check_privileges

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("LATEEN_SHARED", ROOT.parent / "shared"))


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


def need_program(name):
    need(shutil.which(name), name)


def need_bpf():
    try:
        check_privileges()
    except LateenError:
        need(False, "the right to use BPF")


def capture(name):
    path = SHARED / "captures" / name
    need(path.exists(), path)
    return path


def every_capture():
    """Their names, or without the data one name, so that the test is still seen to be skipped."""
    folder = SHARED / "captures"
    names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    return names or ["example.pcap"]


def tshark(path, *fields, options=()):
    """A row of these fields for each packet, with checksums verified and nothing reassembled."""
    need_program("tshark")
    preferences = [f"-o{name}.check_checksum:TRUE" for name in ("ip", "tcp", "udp")]
    preferences += ["-oip.defragment:FALSE", "-oipv6.defragment:FALSE", "-osctp.checksum:CRC-32C"]
    preferences += ["-oframe.generate_md5_hash:TRUE", "-otcp.desegment_tcp_streams:FALSE"]
    # Custom and systemd blocks show up as frames, with no link type.
    command = ["tshark", "-n", "-r", path, "-Yframe.encap_type", *preferences, *options, "-Tfields"]
    done = subprocess.run([*command, *(f"-e{f}" for f in fields)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [tuple(line.split("\t")) for line in done.stdout.splitlines()]


def lateen(*arguments, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    command = [Path(sys.executable).with_name("lateen"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, timeout=300, **options)
    done.stderr = done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def lateen_json(*arguments, **options):
    done = lateen(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def lateen_error(*arguments, **options):
    done = lateen(*arguments, **options)
    assert (done.returncode, done.stdout) == (2, b""), done.stderr
    return done.stderr
