"""`lateen generate`."""

from typing import Annotated, Any

import typer

from controlplane.cli import display, options


def _option(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text)


def generate(
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="OUT", help="A .pcap or .pcapng file.")
    ],
    packets: Annotated[str, _option("N", "How many packets, such as 5000 or 20M.")] = "100k",
    flows: Annotated[str, _option("N", "How many flows are open at a time.")] = "1000",
    zipf: Annotated[str, _option("S", "The skew of their popularity; 0 is uniform.")] = "0",
    size: Annotated[str, _option("BYTES", "Each frame's length, without FCS, or `imix`.")] = "64",
    protocol: Annotated[str, _option("P", "tcp, udp or mixed.")] = "mixed",
    rate: Annotated[str, _option("N", "Packets a second.")] = "1M",
    churn: Annotated[str, _option("N", "Flows replaced by new ones each second.")] = "0",
    replies: Annotated[str, _option("SHARE", "The share of packets that are replies.")] = "0",
    flood: Annotated[str | None, _option("KIND", "Mix in a spoofed flood: syn or udp.")] = None,
    flood_share: Annotated[str, _option("SHARE", "The flood's share of packets.")] = "0.5",
    src: Annotated[str, _option("PREFIX", "The clients.")] = "10.0.0.0/8",
    dst: Annotated[str, _option("PREFIX", "The servers.")] = "198.18.0.0/15",
    dst_port: Annotated[str, _option("PORT", "The servers' port.")] = "80",
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Write synthetic IPv4 traffic to a capture."""
    given = {name: value for name, value in locals().items() if name not in ("output", "as_json")}
    from dataplane.loading.configuration import check_options
    from dataplane.ports.capture.writer import write_capture
    from testbed.traffic import Traffic

    traffic, written = check_options(Traffic, given), 0
    with write_capture(output) as writer, display.progress_bar(output, traffic.packets) as progress:
        for batch in traffic.batches():
            writer.write(batch)
            written += batch.count
            progress(written)
    result = {"output": output, "packets": written, "flows": traffic.flows}
    text = f"Wrote {written:,} packets, drawn from {traffic.flows:,} flows, to {output}"
    display.print_result(result if as_json else text, output)
