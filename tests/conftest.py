import fcntl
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
CORES = sorted(os.sched_getaffinity(0))
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    os.sched_setaffinity(0, {CORES[int(worker.removeprefix("gw")) % len(CORES)]})


@pytest.fixture
def every_core():
    """For a test whose processes poll."""
    own = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES)
    yield
    os.sched_setaffinity(0, own)


@pytest.fixture(autouse=True)
def turn(request, tmp_path_factory):
    """A test that is marked `alone` waits until no other worker runs one, and holds them up."""
    folder, is_alone = tmp_path_factory.getbasetemp(), request.node.get_closest_marker("alone")
    folder = folder.parent if worker else folder
    with (folder / "next").open("w") as next_up, (folder / "running").open("w") as running:
        fcntl.flock(next_up, fcntl.LOCK_EX)
        fcntl.flock(running, fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH)
        fcntl.flock(next_up, fcntl.LOCK_UN)
        yield
        # A process that the test has forked may still have the descriptor.
        fcntl.flock(running, fcntl.LOCK_UN)


@pytest.fixture(params=["python", "soft"])
def target(request):
    return request.param


def pytest_collection_modifyitems(config, items):
    # Not at the top, where it would come before `register_assert_rewrite`.
    from tests.support.thorough import IS_THOROUGH

    if not IS_THOROUGH and config.option.markexpr != "thorough":
        left_out = [item for item in items if item.get_closest_marker("thorough")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


def pytest_terminal_summary(terminalreporter):
    """A line for each, where pytest's own summary in CI has the whole of every comparison."""
    for kind in ("failed", "error"):
        for report in terminalreporter.stats.get(kind, ()):
            crash = getattr(report.longrepr, "reprcrash", None)
            cause = " ".join(getattr(crash, "message", "").split())[:300]
            terminalreporter.write_line(f"{kind.upper()} {report.nodeid}: {cause}")
