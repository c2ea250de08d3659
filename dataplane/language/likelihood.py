"""Telling the compiler which way a branch usually goes."""


def rarely(condition: object) -> bool:
    """The condition, which is seldom true. What it leads to is laid out away from the rest."""
    return bool(condition)


def mask_if(condition: object) -> int:
    """64 ones or none, with no branch: for a condition that the processor cannot predict."""
    return (1 << 64) - 1 if condition else 0
