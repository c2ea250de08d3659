"""`lateen lab`."""

import logging
from typing import Annotated, Any

import typer

from controlplane.cli import display, options

log = logging.getLogger("lateen")

lab = typer.Typer(
    help="Run an NF or the monitor on live links, in network namespaces that have no way out.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Target = Annotated[str, typer.Option(metavar="T", help="soft, or xdp, which needs root.")]
Seconds = Annotated[int, typer.Option(metavar="N", min=1, max=600, help="How long iperf3 runs.")]


@lab.command()
def natlb(seconds: Seconds = 2, target: Target = "soft", as_json: options.Json = False) -> None:
    """Run curl, iperf3 and ping from two clients to two servers, through a routed natlb."""
    _play("natlb", seconds, target, as_json)


@lab.command()
def nat(
    seconds: Seconds = 2,
    target: Target = "soft",
    dpdk: Annotated[
        bool, typer.Option("--dpdk", help="On DPDK ports instead, with a packet generator.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Run curl, iperf3 and ping through a nat that is a bump in the wire."""
    if not dpdk:
        _play("nat", seconds, target, as_json)
        return
    from dataplane import LateenError
    from testbed.bench import wire
    from testbed.lab import namespaces, programs

    if target.strip().lower() != "soft":
        raise LateenError("DPDK ports feed the soft target, so leave out --target")
    programs.require("setpriv", "unshare")
    namespaces.become_root_of_own_namespace()
    with namespaces.Lab() as own:
        result = wire.demonstrate(own, seconds)
    display.print_result(result if as_json else _dpdk_text(result))


@lab.command()
def failover(
    nf: Annotated[
        str | None,
        typer.Argument(metavar="[NF]", help="nat or natlb. By default, one after the other."),
    ] = None,
    seconds: Annotated[
        int, typer.Option(metavar="N", min=1, max=10, help="How long connections open first.")
    ] = 2,
    as_json: options.Json = False,
) -> None:
    """Kill one of two gateways under keepalived, while TCP connections cross it."""
    from dataplane import LateenError
    from testbed.lab import failover, namespaces, programs

    names = [nf.strip().lower()] if nf else list(failover.NFS)
    if names[0] not in failover.NFS:
        raise LateenError(f"this lab runs {' or '.join(failover.NFS)}, not `{nf}`")
    programs.require("keepalived", "curl", "openssl", "setpriv", "unshare")
    namespaces.become_root_of_own_namespace()
    results = []
    for name in names:
        with namespaces.Lab() as own:
            results.append(failover.play(own, name, seconds))
    texts = (
        f"{each['nf']} (measured): {each['survived']} of {each['connections']} connections "
        "survived\n"
        f"  the standby was promoted {each['seconds_to_promotion']:.2f} s after the kill\n"
        f"  traffic resumed {each['seconds_to_first_answer']:.2f} s after that, and the last "
        f"connection's retransmission came at {each['seconds_to_last_recovery']:.2f} s\n"
        "  the old gateway came back as the standby"
        for each in results
    )
    display.print_result({"runs": results} if as_json else "\n\n".join(texts))
    if any(each["survived"] < each["connections"] for each in results):
        raise typer.Exit(1)


@lab.command()
def nids(
    seconds: Annotated[int, typer.Option(metavar="N", min=1, max=60, help="Of the flood.")] = 3,
    rate: Annotated[
        int, typer.Option(metavar="N", min=100, max=10**6, help="Its packets a second.")
    ] = 100_000,
    target: Target = "xdp",
    as_json: options.Json = False,
) -> None:
    """Download a file from a server while nids drops a SYN flood on it."""
    from testbed.lab import flood, namespaces, programs

    programs.require("curl", "ethtool", "setpriv", "unshare")
    namespaces.become_root_of_own_namespace()
    with namespaces.Lab() as own:
        result = flood.play(own, seconds, rate, target.strip().lower())
    display.print_result(result if as_json else _flood_text(result))


@lab.command()
def netmon(
    fault: Annotated[
        str,
        typer.Option(
            "--fault",
            metavar="FAULT",
            help="Like delay=10ms or loss=5%; overlay, route, mtu, service or dns; or none.",
        ),
    ] = "delay=10ms",
    scope: Annotated[
        str | None,
        typer.Option(
            "--on",
            metavar="KIND",
            help="pod, node, link, service or cluster. By default, any that suits the fault.",
        ),
    ] = None,
    network: Annotated[
        str, typer.Option(metavar="KIND", help="The pod network: overlay or routed.")
    ] = "overlay",
    load: Annotated[bool, typer.Option("--load", help="Have every pod send 20 Mbit/s.")] = False,
    seed: Annotated[int | None, typer.Option(metavar="N", help="For the choice.")] = None,
    as_json: options.Json = False,
) -> None:
    """Put a fault somewhere in a cluster of four nodes, and let the monitor find it."""
    from testbed.cluster import fault_trial

    result = fault_trial.play(fault, scope, seed, network, with_load=load)
    display.print_result(result if as_json else _trial_text(result))


@lab.command()
def replay(
    nf: options.Function,
    capture: Annotated[str, typer.Argument(metavar="CAPTURE", help="A pcap or pcapng file.")],
    config_file: options.ConfigFile = None,
    assignments: options.Assignments = None,
    speed: Annotated[
        float | None,
        typer.Option(metavar="X", min=1e-6, help="So many times as fast as it was recorded."),
    ] = None,
    rate: Annotated[
        str | None, typer.Option(metavar="N", help="A fixed number of packets a second, as 100k.")
    ] = None,
    seconds: Annotated[
        float, typer.Option(metavar="N", min=0, max=86400, help="Send for no longer than this.")
    ] = 600,
    target: Target = "soft",
    as_json: options.Json = False,
) -> None:
    """Send a capture onto a link, through an NF. By default it keeps its recorded pace."""
    from pydantic import Field

    from dataplane import LateenError, Settings
    from dataplane.loading import configuration
    from testbed.lab import namespaces, programs
    from testbed.lab.replaying import replay_on_link

    class Pace(Settings):
        speed: float = Field(allow_inf_nan=False)
        rate: int | None = Field(ge=1, le=10**9)

    if speed and rate:
        raise LateenError("give --speed or --rate, not both")
    pace = configuration.check_options(Pace, {"speed": speed or 1, "rate": rate})
    programs.require("setpriv", "unshare")
    namespaces.become_root_of_own_namespace()
    settings = configuration.gather(config_file, assignments or [])
    result = replay_on_link(nf, settings, capture, **dict(pace), seconds=seconds, target=target)
    for warning in result["warnings"]:
        log.warning("%s", warning)
    display.print_result(result if as_json else _replay_text(nf, result))


def _play(name: str, seconds: int, target: str, as_json: bool) -> None:
    from testbed.lab import namespaces, programs, scenarios

    programs.require("curl", "iperf3", "ping", "ethtool", "setpriv", "unshare")
    namespaces.become_root_of_own_namespace()
    with namespaces.Lab() as own:
        result = scenarios.play(own, getattr(scenarios, name)(own), seconds, target.strip().lower())
    display.print_result(result if as_json else _scenario_text(result))


def _on_nic(counters: dict[str, Any]) -> str:
    share = display.share(counters["on_nic"], counters["packets"])
    return f"\n  completed on the NIC: {share}" * bool(counters["on_nic"])


def _scenario_text(result: dict[str, Any]) -> str:
    iperf3, ping, counters = result["iperf3"], result["ping"], result["counters"]
    return "\n\n".join(
        [
            f"curl\n{display.records(result['curl'])}",
            f"iperf3: {iperf3['bits_per_second'] / 1e9:.2f} Gbit/s (measured), "
            f"{iperf3['retransmissions']:,} retransmissions",
            f"ping: {ping['answered']} of {ping['sent']} answered, "
            f"median {ping['median_ms']:.3f} ms (measured)",
            f"{result['nf']}, {'routed' if result['routed'] else 'as a bump in the wire'}\n"
            + display.fates(counters["packets"], counters["drops"])
            + _on_nic(counters),
        ]
    )


def _dpdk_text(result: dict[str, Any]) -> str:
    counters, limit = result["counters"], ", which is the generator's limit"
    return (
        f"nat on one core, with {result['flows']:,} flows of 64-byte frames (measured)\n"
        f"  at most       {result['mpps']:.2f} million packets/s"
        f"{limit * result['generator_is_the_limit']}\n"
        f"  without loss  {result['lossless_mpps']:.2f} million packets/s\n"
        f"  latency at half of that: median {result['median_latency_us']:g} µs, "
        f"99th percentile {result['p99_latency_us']:g} µs\n\n"
        + display.fates(counters["packets"], counters["drops"])
    )


def _flood_text(result: dict[str, Any]) -> str:
    download, requests, flood = result["download"], result["requests"], result["flood"]
    counters, outcome = result["counters"], "intact" if download["intact"] else "FAILED"
    return "\n\n".join(
        [
            f"download: {download['bytes']:,} bytes, {outcome}\n"
            f"requests during the flood: {requests['answered']} of {requests['sent']} answered\n"
            f"flood: {flood['sent']:,} packets, of which the rules dropped "
            f"{display.share(flood['dropped'], flood['sent'])} (measured)",
            *(
                f"{key}\n{display.records(result[key])}"
                for key in ("alerts", "rules")
                if result[key]
            ),
            f"nids\n{display.fates(counters['packets'], counters['drops'])}{_on_nic(counters)}",
        ]
    )


def _trial_text(result: dict[str, Any]) -> str:
    harm = f"{result['fault']} on {result['injected']}" if result["injected"] else "nothing"
    found = f"findings (measured)\n{display.records(result['findings'])}"
    silence = f"The monitor found nothing in {result['watched_s']:g} s."
    return f"Injected: {harm}\n\n{found if result['findings'] else silence}"


def _replay_text(nf: str, result: dict[str, Any]) -> str:
    rate = f", {result['sent'] / result['seconds']:,.0f} a second" if result["seconds"] else ""
    return "\n".join(
        [
            f"Sent {result['sent']:,} packets in {result['seconds']:.3f} s{rate} (measured)",
            *(f"  {count:,} not sent: {reason}" for reason, count in result["unsent"].items()),
            f"\n{nf}\n{display.fates(result['packets'], result['drops'])}{_on_nic(result)}",
            f"\nThe far end received {result['received']:,}.",
        ]
    )
