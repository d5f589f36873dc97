"""The arithmetic of `check_fit`, on invented figures. Reading a real profile has never run."""

import pytest

from harness.child.poplar_memory import by_ipu
from harness.plugin.fit import judge

IPUS = by_ipu([(10, 1), (30, 2), (20, 3), (1000, 4)], ipus=2)


def test_each_ipu_has_its_figures_in_the_history():
    check = judge("case", {"capacity": 1000, "ipus": IPUS}, None, 995, 0.01)
    assert (check.status, check.summary) == (
        "passed",
        "fits: tile 3 (IPU 1) needs 1,000 bytes of 1,000",
    )
    assert check.metrics == {
        **{"ipu0_tile_bytes": 30, "ipu0_total_bytes": 40, "ipu0_always_live_bytes": 3},
        **{"ipu1_tile_bytes": 1000, "ipu1_total_bytes": 1020, "ipu1_always_live_bytes": 7},
        "passed_tile_bytes": 1000,
    }


@pytest.mark.parametrize(
    ("capacity", "limit", "before", "says"),
    [
        (900, None, None, "does not fit: tile 3 (IPU 1) needs 1,000 bytes, 100 more than its 900"),
        (2000, 950, None, "50 more than the limit of 950"),
        (2000, None, 980, "20 more than when this check last passed"),
    ],
)
def test_a_failure_says_by_how_much_and_sets_no_new_level(capacity, limit, before, says):
    check = judge("case", {"capacity": capacity, "ipus": IPUS}, limit, before, 0.01)
    assert check.status == "failed"
    assert says in check.summary
    assert "passed_tile_bytes" not in check.metrics
