"""The emulator's figures, from a replay or from a deployment."""

from typing import Any

from controlplane.cli import display

_FIGURES = ("packets", "pps", "mean_latency_seconds", "p99_latency_seconds", "utilisation")


def document(reading: Any) -> dict[str, Any]:
    return {
        "emulated_pps": reading and round(reading.pps),
        "emulation": reading and {name: getattr(reading, name) for name in _FIGURES},
    }


def text(reading: Any) -> str:
    lines = [f"{reading.pps / 1e6:.3g} million packets/s at most (emulated)"]
    if reading.mean_latency_seconds:
        mean, tail = 1e6 * reading.mean_latency_seconds, 1e6 * reading.p99_latency_seconds
        lines.append(f"  on the NIC at that rate: {mean:.1f} µs on average, and {tail:.1f} for 99%")
    busy = sorted(reading.utilisation.items(), key=lambda resource: -resource[1])
    lines.append(display.table(((f"  {name}", f"{share:.0%} busy") for name, share in busy), [1]))
    return "\n".join(lines)
