"""Writing capture files byte by byte, in forms that no tool here would produce."""

import struct

from controlplane.runtime import playback
from dataplane import targets
from nf.passthrough import Passthrough
from tests.support.packets import udp

FRAME = bytes(udp(("10.0.0.2", 5000), ("192.0.2.1", 7000), b"odd"))


def pcap(records, order="<", magic=0xA1B2C3D4, link=1, extra=b""):
    """Each record is (seconds, fraction, data, wire length)."""
    content = struct.pack(f"{order}IHHiIII", magic, 2, 4, 0, 0, 65535, link)
    for seconds, fraction, data, wire in records:
        content += struct.pack(f"{order}4I", seconds, fraction, len(data), wire) + extra + data
    return content


def padded(data):
    return data + bytes(-len(data) % 4)


def block(kind, body, order="<"):
    length = struct.pack(f"{order}I", len(padded(body)) + 12)
    return struct.pack(f"{order}I", kind) + length + padded(body) + length


def option(code, value, order="<"):
    return struct.pack(f"{order}HH", code, len(value)) + padded(value)


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(link=1, options=b"", order="<", snap_length=0):
    return block(1, struct.pack(f"{order}HHI", link, 0, snap_length) + options, order)


def packet(data=FRAME, ticks=0, number=0, options=b"", order="<"):
    fields = struct.pack(
        f"{order}5I", number, ticks >> 32, ticks & 0xFFFFFFFF, len(data), len(data)
    )
    return block(6, fields + padded(data) + options, order)


def play(sources, output=None, nf=None, target="soft"):
    engine = targets.start(nf or Passthrough(None), target)
    return playback.play(engine, [str(source) for source in sources], output and str(output))
