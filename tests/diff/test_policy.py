"""Which findings fail: `fail-on`, thresholds and waivers."""

import pytest

from harness import HarnessError
from harness.diff import compare
from harness.diff.policy import Policy
from tests.diff.programs import layers
from tests.recordings import recording

KNOWN = {"reason": "Known", "kind": "now stashed"}


@pytest.fixture(scope="module")
def diff():
    """One major finding, of 16 bytes stashed (0.013%) and 6 copied, and four minor ones."""
    return compare(recording("2.6", "vit-train"), recording("3.1", "vit-train"))


def failing(diff, table, **about):
    return len(Policy.from_table(table).judge(diff, **about).failing)


@pytest.mark.parametrize("fail_on, count", [("any", 5), ("major", 1), ("never", 0)])
def test_fail_on(diff, fail_on, count):
    assert failing(diff, {"fail-on": fail_on}) == count


@pytest.mark.parametrize(
    "limit, count",
    [(16, 0), (15, 1), ("16 B", 0), ("1KiB", 0), ("0.01k", 1), ("0.02%", 0), ("0.01 %", 1)],
)
def test_thresholds(diff, limit, count):
    thresholds = {"stash-bytes": limit, "copied-bytes": "1%"}
    assert failing(diff, {"fail-on": "major", "thresholds": thresholds}) == count


def test_a_threshold_needs_every_cost_of_a_finding_to_be_small(diff):
    assert failing(diff, {"fail-on": "major", "thresholds": {"stash-bytes": "1G"}}) == 1


def test_a_threshold_does_not_excuse_what_has_no_price():
    gelu = compare(layers(), layers(lambda b, x, n: b.Gelu(x)))
    assert failing(gelu, {"thresholds": {"flops": "100%"}}) == 1


@pytest.mark.parametrize(
    "conditions, waived",
    [
        ({}, True),
        ({"versions": ">=3.1,<3.4"}, True),
        ({"versions": ">=3.4"}, False),
        ({"case": "vit.*"}, True),
        ({"case": "bert.*"}, False),
        ({"compiler": "torch"}, False),
        ({"summary": "scalar constant"}, True),
        ({"summary": "mask"}, False),
        ({"finding": "00000000"}, False),
    ],
)
def test_a_waiver_needs_all_its_conditions(diff, conditions, waived):
    policy = Policy.from_table({"fail-on": "major", "waivers": [{**KNOWN, **conditions}]})
    judged = policy.judge(diff, case="vit.training", version="3.1.0+1205")
    assert bool(judged.failing) != waived
    assert judged.remarks == ({diff.major[0].id: "waived: Known"} if waived else {})


def test_a_range_of_versions_does_not_hold_for_an_unknown_version(diff):
    assert failing(diff, {"fail-on": "major", "waivers": [{**KNOWN, "versions": ">=1"}]}) == 1


def test_ids_in_users_settings_stay_valid(diff):
    assert [finding.released[0].id for finding in diff.findings] == [
        *("9b3d4df9", "981d127b", "0e014eb2", "c434ed74", "c1e2b584")
    ]


@pytest.mark.parametrize(
    "table, message",
    [
        ({"fail-on": "minor"}, "fail-on"),
        ({"fail_on": "major"}, "unknown field `fail_on`"),
        ({"thresholds": {"stash": 1}}, "thresholds are for stash-bytes"),
        ({"thresholds": {"flops": "lots"}}, "'lots' is not like 4096"),
        ({"thresholds": {"flops": -1}}, "-1 is not like 4096"),
        ({"waivers": [{"kind": "moved"}]}, "`reason`"),
        ({"waivers": [{"kind": "moved", "reason": " "}]}, "needs a reason"),
        ({"waivers": [{"reason": "All"}]}, "needs `finding`, `kind` or `summary`"),
        ({"waivers": [{**KNOWN, "kind": "now stashd"}]}, "Did you mean 'now stashed'"),
        ({"waivers": [{**KNOWN, "versions": "3.1"}]}, "not a range such as"),
    ],
)
def test_bad_settings_name_their_cause(table, message):
    with pytest.raises(HarnessError, match=message):
        Policy.from_table(table)
