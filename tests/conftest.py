import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support")

# Compiled code stays out of the developer's own cache, and lasts between runs.
os.environ.setdefault("LATEEN_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "cache"))

# Where `make test` puts the peers that Debian lacks.
os.environ["PATH"] += f"{os.pathsep}{Path(__file__).parents[1] / 'build/tools/bin'}"

# As the CLI does: frequent collections would double the compiler's time.
gc.set_threshold(200_000)
# With every core busy, a compilation is quickest in one process, and it makes one for each core.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})


@pytest.fixture(params=["python", "soft"])
def target(request):
    return request.param


def pytest_collection_modifyitems(config, items):
    # Not at the top, where it would come before `register_assert_rewrite`.
    from tests.support.thorough import IS_THOROUGH

    if not IS_THOROUGH:
        left_out = [item for item in items if item.get_closest_marker("thorough")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]
