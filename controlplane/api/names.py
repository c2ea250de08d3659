"""The names of deployments, hooks and the like."""

import re

from dataplane import LateenError

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")


def check_name(name: str, what: str = "a deployment's name") -> None:
    if not NAME.fullmatch(name):
        raise LateenError(
            f"{what} is up to 63 letters, digits, dots, hyphens and underscores, "
            f"starting with a letter or digit, unlike {name[:80]!r}"
        )
