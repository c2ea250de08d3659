from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from dataplane.compiler import intervals
from dataplane.compiler.frontend.arithmetic import COMPARISONS, OPERATORS
from dataplane.compiler.ir import Bounds

numbers = st.integers(-9, 70) | st.integers(-(2**65), 2**65) | st.sampled_from([255, 2**64 - 1, -1])
# A value, and bounds that hold it.
bounded = st.lists(numbers, min_size=1, max_size=3).map(lambda n: (n[0], Bounds(min(n), max(n))))


@settings(max_examples=1500)
@given(st.sampled_from(sorted(OPERATORS.keys() - {"/", "**"})), bounded, bounded)
@example("&", (-2, Bounds(-2, 1)), (-3, Bounds(-3, 2)))
def test_a_result_lies_within_its_bounds(op, left, right):
    assume(op not in ("//", "%") or right[1].low > 0)
    assume(op not in ("<<", ">>") or 0 <= right[1].low <= right[1].high < 100)
    low, high = intervals.apply(op, left[1], right[1])
    assert low <= OPERATORS[op](left[0], right[0]) <= high


@settings(max_examples=600)
@given(st.sampled_from(sorted(COMPARISONS)), bounded, bounded)
def test_a_comparison_never_rules_out_a_value_that_satisfies_it(op, left, right):
    assume(COMPARISONS[op](left[0], right[0]))
    low, high = intervals.satisfying(op, left[1], right[1])
    assert low <= left[0] <= high
