from types import SimpleNamespace

from dataplane.targets.xdp import stats


def test_the_counts_that_a_program_of_version_1_has_left_are_read():
    """It had packets and bytes from each of 8 ports to each, and to none; then sheds and drops."""
    words = [0] * 288
    words[2 * (1 * 8 + 0) : 2 * (1 * 8 + 0) + 2] = 5, 500
    words[2 * (8 * 8 + 1) : 2 * (8 * 8 + 1) + 2] = 3, 300
    words[144], words[147] = 1, 2
    counts = stats.read(SimpleNamespace(totals=lambda: words), ["denied"], ["a", "b"], 1)
    assert [counts["ports", port, "received"] for port in "ab"] == [5, 3]
    assert (counts["ports", "b", "sent_bytes"], counts["packets",]) == (500, 8)
    assert (counts["drops", "denied"], counts["drops", "overload: new flow"]) == (2, 1)
