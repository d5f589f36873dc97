"""The state of each case on each target."""

from harness.report.matrix import STATES, matrix_of
from harness.store import Check
from tests.report.nights import TORCH, Night, outcome, recorded


def test_the_matrix_blames_only_the_aspect_at_fault_and_never_passes_a_replay(tmp_path):
    old = recorded("2.6")
    night = Night(tmp_path, old, TORCH)
    night.result(old, "a")
    night.result(old, "a", "skipped", aspect="numerics")
    night.result(TORCH, "a", "passed", Check("timing", "no_baseline", "new box"), aspect="speed")
    night.result(TORCH, "b", "failed", Check("health", "failed", "cycle"), aspect="numerics")

    matrix = matrix_of(outcome(night))
    assert list(matrix) == ["b", "a"]
    assert list(matrix["a"][old.name].values()) == ["replayed", "skipped", "absent"]
    assert list(matrix["a"]["torch"].values()) == ["absent", "absent", "no_baseline"]
    assert list(matrix["b"]["torch"].values()) == ["failed", "skipped", "absent"]


def test_no_two_states_share_a_glyph():
    assert len({glyph for glyph, _ in STATES.values()}) == len(STATES)
