"""Cases that only `make test-all` runs."""

import os

import pytest

IS_THOROUGH = bool(os.environ.get("LATEEN_THOROUGH"))


def thorough(*cases):
    arguments = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [pytest.param(*each, marks=pytest.mark.thorough) for each in arguments]
