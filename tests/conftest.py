import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support")

# Compiled code stays out of the developer's own cache, and lasts between runs.
os.environ.setdefault("LATEEN_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "cache"))


@pytest.fixture(params=["python", "soft"])
def target(request):
    return request.param
