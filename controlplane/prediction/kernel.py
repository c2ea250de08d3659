"""Linear trends. numba compiles this, in another process.

A place in `trends` has a row's last value and then its slope, each of `width` floats. A job is
three words: a row of `values`, its place, and the epochs since its last value.
"""

from dataplane.native.intrinsics import floats_at, load64
from dataplane.native.marks import native

__all__ = ["extrapolate", "learn"]


@native
def extrapolate(trends: int, values: int, width: int, jobs: int, count: int) -> int:
    while count:
        row = floats_at(values + 4 * width * load64(jobs, 0))
        trend, age, at = floats_at(trends + 8 * width * load64(jobs, 8)), load64(jobs, 16), width
        while at:
            at -= 1
            row[at] = trend[at] + age * trend[width + at]
        jobs, count = jobs + 24, count - 1
    return 0


@native
def learn(trends: int, values: int, width: int, jobs: int, count: int, misses: int) -> int:
    """`misses` gets the square of each row's distance from its trend."""
    while count:
        row = floats_at(values + 4 * width * load64(jobs, 0))
        trend, age, at = floats_at(trends + 8 * width * load64(jobs, 8)), load64(jobs, 16), width
        miss, pace = 0.0, 1 / age
        while at:
            at -= 1
            slope = (row[at] - trend[at]) * pace
            turn = (slope - trend[width + at]) * age
            miss, trend[at], trend[width + at] = miss + turn * turn, row[at], slope
        floats_at(misses)[0] = miss
        jobs, count, misses = jobs + 24, count - 1, misses + 4
    return 0
