"""Deciding which entries a NIC tier holds."""

#: The first is the default.
POLICIES = ("benefit", "lru", "first-come")


def policy_named(given: str) -> str:
    from dataplane.errors import LateenError, did_you_mean

    name = given.strip().lower().replace("_", "-")
    if name not in POLICIES:
        raise LateenError(f"there is no policy `{given[:80]}`. {did_you_mean(name, POLICIES)}")
    return name
