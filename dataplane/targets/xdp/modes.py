"""Choosing where an NF's program runs: in the driver, at tc, or in generic XDP."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from dataplane import LateenError
from dataplane.errors import UnsupportedError
from dataplane.ports.kernel.ethtool import driver_of
from dataplane.targets.xdp.drivers import Xdp, abilities_of


class Mode(NamedTuple):
    name: str
    reason: str
    warnings: Sequence[str] = ()


def choose(
    asked: str | None, interfaces: list[str], attach: Callable[[str], None], *, has_hooks: bool
) -> Mode:
    """Attach in the first mode that works. Hooks at XDP rule tc out."""

    def attempt(mode: str) -> None:
        if mode == "tc" and has_hooks:
            raise LateenError(
                "at tc, a hook at XDP would count some packets twice. "
                "Remove the hook, and add it again afterwards."
            )
        is_on_trial = mode == "native" and not asked
        if is_on_trial and (obstacle := _before_attaching(interfaces)):
            raise UnsupportedError(obstacle)
        attach(mode)
        if is_on_trial and (obstacle := _after_attaching(interfaces)):
            raise UnsupportedError(obstacle)

    if asked:
        attempt(asked)
        obstacle = asked == "native" and _after_attaching(interfaces)
        advice = "A veth can once its peer has GRO on: ethtool -K PEER gro on"
        warnings = [f"{obstacle}, so packets may vanish. {advice}"] if obstacle else []
        return Mode(asked, "it was asked for", warnings)
    obstacles: list[str] = []
    for mode in ("native", "tc"):
        try:
            attempt(mode)
            break
        except LateenError as error:
            obstacles.append(str(error).partition(". ")[0])
    else:
        attempt(mode := "generic")
    return Mode(mode, "; ".join(obstacles) or "every port's driver can redirect")


def _before_attaching(interfaces: list[str]) -> str | None:
    """Attaching resets many NICs, so it is not tried in vain."""
    for name in interfaces:
        if (driver := driver_of(name)) == "veth":
            # XDP would copy them, and is not told of their offloads.
            return f"{name} is a veth, whose packets are skbs from the start"
        if (Xdp.BASIC | Xdp.REDIRECT) not in abilities_of(name):
            return f"{name}'s driver, {driver or 'unnamed'}, is not known to redirect in XDP"
    return None


def _after_attaching(interfaces: list[str]) -> str | None:
    lacking = (name for name in interfaces if Xdp.NDO_XMIT not in abilities_of(name))
    return next((f"{name}'s driver cannot send what XDP redirects" for name in lacking), None)
