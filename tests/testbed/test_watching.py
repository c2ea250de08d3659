"""`--trace`, `--report` and `--dropped`."""

import pytest

from tests.support import captures
from tests.support.browsers import chromium
from tests.support.outside import lateen, lateen_error, lateen_json, tshark
from tests.support.packets import udp

HOST, MAPPED, SERVER = ("10.0.0.2", 5000), ("203.0.113.1", 5000), ("192.0.2.1", 53)
NAT = ("--set", "public=203.0.113.1")
HOSTILE = "</td><script>document.title='x'</script> & <b>é"
EDITOR = f"""
from dataplane import *

class Nf(NetworkFunction):
    def process(self, packet):
        packet.push_vlan(packet.udp.src_port)
        if packet.udp.dst_port == 53:
            return drop({HOSTILE!r})
        return forward()

    def report(self):
        return {{{HOSTILE!r}: [{{{HOSTILE!r}: {HOSTILE!r}}}]}}
"""


@pytest.fixture
def capture(tmp_path):
    """A request, its reply, a stray, and the reply again once the session has expired."""
    packets = [
        udp(HOST, SERVER),
        udp(SERVER, MAPPED),
        udp(SERVER, (MAPPED[0], 9)),
        udp(SERVER, MAPPED),
    ]
    times = (100, 101, 102, 500)
    records = [(time, 0, bytes(p), len(p)) for time, p in zip(times, packets, strict=True)]
    (tmp_path / "in.pcap").write_bytes(captures.pcap(records))
    return tmp_path / "in.pcap"


def test_a_trace_shows_headers_tables_changes_and_the_verdicts_line(capture, target):
    options = [word for number in (2, 1, 4, 9) for word in ("--trace", number)]
    result = lateen_json("replay", "nat", capture, *NAT, "--target", target, *options)
    first, reply, late = result["traces"]
    assert first["headers"]["ipv4"]["src"] == "10.0.0.2"
    assert first["steps"][0]["what"] == "lookup udp 10.0.0.2:5000 > 192.0.2.1:53: miss"
    assert first["changes"].keys() == {"ipv4.src", "ipv4.checksum", "udp.checksum"}
    assert [(step["state"], ": hit" in step["what"]) for step in reply["steps"]] == [
        ("sessions", True)
    ]
    assert reply["changes"]["ipv4.dst"] == ["203.0.113.1", "10.0.0.2"]
    assert (late["reason"], late["source"]) == ("no mapping", 'return drop("no mapping")')
    assert late["at"].startswith("nat.py:")
    assert result["drops"] == {"no mapping": 2}
    assert result["warnings"] == ["there is no packet 9 to trace: there were 4"]


def test_a_trace_reads_well(capture):
    text = lateen("replay", "nat", capture, *NAT, "--trace", 2).stdout.decode()
    for part in (
        "Packet 2:",
        "sessions: reverse lookup",
        "203.0.113.1 -> 10.0.0.2",
        "verdict: forward",
    ):
        assert part in text


def test_watching_changes_no_output_even_when_packets_grow(tmp_path):
    (tmp_path / "nf.py").write_text(EDITOR)
    lateen_json("generate", "-o", "in.pcap", "--packets", "30k", "--size", "imix", cwd=tmp_path)
    watching = ("--trace", 1, "--trace", 9000, "--report", "r.html", "--dropped", "d.pcapng")
    for name, options in (("a", ()), ("b", watching), ("c", (*watching, "--workers", 2))):
        result = lateen_json("replay", "nf.py", "in.pcap", "-o", name, *options, cwd=tmp_path)
        assert (tmp_path / name).read_bytes() == (tmp_path / "a").read_bytes()
    assert result["workers"] == 2
    assert result["traces"][0]["changes"]["vlan"][0] is None
    assert tshark(tmp_path / "d.pcapng", "frame.number") == []


def test_dropped_packets_are_written_as_they_arrived_with_their_reasons(capture, tmp_path, target):
    (tmp_path / "nf.py").write_text(EDITOR)
    lateen_json(
        "replay", "nf.py", capture, "--dropped", "d.pcapng", "--target", target, cwd=tmp_path
    )
    fields = ("frame.time_epoch", "frame.md5_hash")
    expected = (*tshark(capture, *fields)[0], HOSTILE)
    assert tshark(tmp_path / "d.pcapng", *fields, "frame.comment") == [expected]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--dropped", "d.pcap"), "Name it .pcapng"),
        (("--dropped", "x.pcapng", "-o", "x.pcapng"), "two outputs"),
        (("--report", "in.pcap"), "is an input too"),
        (("--report", "nowhere/r.html"), "directory does not exist"),
        (("--trace", "0"), "--trace"),
        (("--workers", "0"), "--workers"),
    ],
)
def test_a_wrong_option_is_refused(capture, options, message):
    assert message in lateen_error("replay", "passthrough", capture, *options, cwd=capture.parent)


def test_a_report_of_the_wrong_shape_is_refused(capture, tmp_path):
    (tmp_path / "nf.py").write_text(EDITOR.replace("return {", "return [], {"))
    message = lateen_error("replay", "nf.py", capture, "--target", "python", cwd=tmp_path)
    assert "`report` must return" in message


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Replay with a report, and open that. It must load nothing else, and raise no complaint."""
    page, events = browser.new_context(offline=True).new_page(), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    path = tmp_path / "report.html"

    def replay(*arguments):
        lateen_json("replay", *arguments, "--report", path, cwd=tmp_path)
        page.goto(path.as_uri())
        return page

    yield replay
    assert events == [path.as_uri()]


def rows(page, section):
    cells = page.get_by_role("region", name=section).locator("tbody tr").all_inner_texts()
    return [row.strip().split("\t") for row in cells]


def test_the_report_shows_rates_drops_tables_and_top_flows(show, capture):
    page = show("nat", capture, *NAT)
    assert [page.inner_text(f"#{name}") for name in ("packets", "forwarded", "dropped")] == [*"422"]
    assert rows(page, "drops by reason") == [["no mapping", "2"]]
    assert ["sessions", "0", "1", "1,048,576"] in rows(page, "table occupancy")
    assert rows(page, "top flows")[0] == ["udp 192.0.2.1:53 > 203.0.113.1:5000", "2"]
    for title in ("Packets a second", "Bits a second", "Entries"):
        chart = page.get_by_role("img", name=title)
        drawn, frame = chart.locator("path").first.bounding_box(), chart.bounding_box()
        assert 0.8 * frame["width"] < drawn["width"] < frame["width"]
        assert 0.3 * frame["height"] < drawn["height"] < frame["height"]


def test_the_rate_in_the_report_is_the_captures(show, tmp_path):
    lateen_json("generate", "-o", "in.pcap", "--packets", "100k", "--rate", "50k", cwd=tmp_path)
    chart = show("passthrough", "in.pcap").get_by_role("img", name="Packets a second")
    readings = chart.locator("rect title").all_text_contents()[:-1]
    assert len(readings) >= 100
    assert {reading.splitlines()[1] for reading in readings} == {"forwarded: 50k"}


def test_users_text_in_the_report_stays_text(show, capture, tmp_path):
    (tmp_path / "nf.py").write_text(EDITOR)
    page = show("nf.py", capture)
    assert page.locator("script, b").count() == 0
    assert rows(page, "drops by reason") == [[HOSTILE, "1"]]
    assert page.get_by_text(HOSTILE).count() == 4


def test_the_report_of_an_empty_capture(show, tmp_path):
    (tmp_path / "empty.pcap").write_bytes(captures.pcap([]))
    assert show("nat", "empty.pcap", *NAT).get_by_text("There were no packets.").is_visible()
