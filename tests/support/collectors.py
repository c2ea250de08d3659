"""Real collectors of logs and flows, on loopback."""

import json
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from testbed.lab.namespaces import start
from tests.support.daemons import eventually, free_port
from tests.support.outside import need_program


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def is_listening(port, protocol):
    tables = (Path(f"/proc/net/{protocol}{six}").read_text() for six in ("", "6"))
    return any(f":{port:04X} " in table for table in tables)


@contextmanager
def nfcapd(folder):
    """Gives its address, and a list that gets the records when it ends."""
    need_program("nfcapd")
    (folder := folder / "nfcapd").mkdir()
    port, records = free_port(), []
    with ExitStack() as cleanup:
        command = ["nfcapd", "-w", folder, "-b", "127.0.0.1", "-p", port, "-B", 1 << 22]
        process = start(command, cleanup, stderr=subprocess.PIPE)
        eventually(lambda: is_listening(port, "udp"))
        yield f"ipfix://127.0.0.1:{port}", records
        time.sleep(0.3)
        process.send_signal(signal.SIGTERM)
        assert b"Sequence Errors: 0" in process.communicate()[1]
    records += json.loads(subprocess.check_output(["nfdump", "-R", folder, "-o", "json"]))


@contextmanager
def rsyslog(folder):
    """Gives its port, for UDP and TCP, and a file with the fields of each RFC 5424 message."""
    need_program("rsyslogd")
    port, output = free_port(), folder / "syslog"
    fields = "%protocol-version% %pri-text% %app-name% %msgid% %timereported:::date-rfc3339% %msg%"
    (folder / "rsyslog.conf").write_text(
        'module(load="imudp") module(load="imtcp")\n'
        f'input(type="imudp" address="127.0.0.1" port="{port}")\n'
        f'input(type="imtcp" address="127.0.0.1" port="{port}")\n'
        f'template(name="fields" type="string" string="{fields}\\n")\n'
        f'local0.* action(type="omfile" file="{output}" template="fields")\n'
    )
    output.touch()
    with ExitStack() as cleanup:
        start(["rsyslogd", "-n", "-f", folder / "rsyslog.conf", "-i", folder / "pid"], cleanup)
        eventually(lambda: is_listening(port, "udp") and is_listening(port, "tcp"))
        yield port, output


@contextmanager
def ipfix_saved_in(path):
    """Gives a UDP collector's address. What it has received is then an IPFIX file."""
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.bind(("127.0.0.1", 0))
        yield f"ipfix://127.0.0.1:{sock.getsockname()[1]}"
        sock.setblocking(False)
        with path.open("wb") as file:
            try:
                while True:
                    file.write(sock.recv(2048))
            except BlockingIOError:
                pass


def ipfix_columns(path, *fields):
    """Each field's values in an IPFIX file, as tshark reads them."""
    need_program("tshark")
    command = ["tshark", "-n", "-r", path, "-Tfields", "-Eaggregator=|"]
    text = subprocess.check_output([*command, *(f"-ecflow.{f}" for f in fields)], text=True)
    columns = zip(*(line.split("\t") for line in text.splitlines()), strict=True)
    return [[value for cell in cells for value in cell.split("|") if value] for cells in columns]
