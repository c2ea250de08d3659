"""P4's signed and saturating arithmetic. An `int<W>` is held as its W bits, without a sign."""


def signed(value: int, width: int) -> int:
    return (value ^ 1 << width - 1) - (1 << width - 1)


def saturating_add(left: int, right: int, width: int) -> int:
    return (left + min(right, (1 << width) - 1 - left)) & (1 << width) - 1


def saturating_subtract(left: int, right: int, width: int) -> int:
    return (left - min(left, right)) & (1 << width) - 1


def signed_saturating_add(left: int, right: int, width: int) -> int:
    total = (left + right) & (1 << width) - 1
    return _limit_of(left, width) if ((left ^ total) & (right ^ total)) >> width - 1 else total


def signed_saturating_subtract(left: int, right: int, width: int) -> int:
    rest = (left - right) & (1 << width) - 1
    return _limit_of(left, width) if ((left ^ right) & (left ^ rest)) >> width - 1 else rest


def _limit_of(value: int, width: int) -> int:
    """The largest or the least number, whichever has this one's sign."""
    return (1 << width - 1) - 1 + (value >> width - 1)
