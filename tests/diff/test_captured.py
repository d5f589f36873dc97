"""Settings, values, events, layouts and kernels, on captures by torch 2.13 of known regressions."""

import gzip
import json
from functools import lru_cache
from pathlib import Path

import pytest

import harness
from harness.diff.policy import Policy
from tests.recordings import BASELINES

FOLDER = Path(__file__).with_name("format2")


@lru_cache(maxsize=None)
def text(name):
    return gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes())


def without_settings(name):
    """As if a new compiler had done by itself what the setting asked for."""
    return {**json.loads(text(name)), "settings": {}}


def said(finding):
    return " | ".join([finding.summary, *finding.consequences])


@pytest.mark.parametrize(
    "name, kind, risk, words",
    [
        ("branch", "graph break", "results", "in positions at test_graph_break.py:19: Data-dep"),
        ("counter", "recompile", "cost", "as this guard fails: self.calls == 0"),
        ("bypass", "setting changed", "results", "with it, the compile cache is now bypassed"),
        ("ragged", "setting changed", "cost", "now recompiles between steps"),
        (
            "loop_fusion",
            "setting changed",
            "cost",
            "max_fusion_size default -> 1 | with it, module 0: 1",
        ),
        ("layout_lost", "layout changed", "cost", "was channels_last, and is now contiguous"),
        ("layout_copy", "now copied", "cost", "by aten.clone (12.2 KiB a step)"),
        ("dyn", "layout changed", "cost", "dimension 1 of input.x is now fixed at 6"),
        ("order", "peak memory", "cost", "rises from 17.6 MiB to 128.8 MiB"),
        ("key_layout", "rewired", "results", "elements of input/k in another order"),
    ],
)
def test_a_regression_is_one_finding_that_names_it(name, kind, risk, words):
    (finding,) = harness.compare(text(f"{name}.before"), text(f"{name}.after")).findings
    assert (finding.kind, finding.severity, finding.risk) == (kind, "major", risk)
    assert words in said(finding)
    assert harness.compare(text(f"{name}.after"), text(f"{name}.after")).equal


@pytest.mark.parametrize(
    "name, summary, moved",
    [
        ("loop_fusion", "0: 1 kernel is now 8", 12_480),
        ("addmm", "in place of library.aten.addmm", 512),
        ("scalar_kernel", "1 kernel is no longer vectorised", 0),
    ],
)
def test_kernels_that_change_by_themselves_are_a_finding(name, summary, moved):
    diff = harness.compare(*(without_settings(f"{name}.{side}") for side in ("before", "after")))
    (finding,) = diff.findings
    assert summary in finding.summary and finding.risk == "cost"
    assert sum(cost.change for cost in finding.costs if cost.measure == "moved_bytes") == moved
    assert finding.places[0].after


def test_a_lower_peak_is_no_finding():
    assert harness.compare(text("order.after"), text("order.before")).equal


def test_what_one_print_does_to_llama_is_listed_under_it():
    (finding,) = harness.compare(text("llama"), text("llama-print")).findings
    assert finding.summary.startswith("new graph break in m.model.norm at transformers_models.py:")
    assert len(finding.consequences) > 3


def test_layers_that_fall_back_to_eager_are_named_and_save_nothing():
    (finding,) = harness.compare(without_settings("llama"), text("llama-stock")).findings
    assert finding.kind == "graph break" and not finding.costs
    assert "m.model.layers.N now run eagerly" in said(finding)


def test_an_edit_to_an_eager_layer_is_seen():
    (finding,) = harness.compare(text("llama-stock"), text("llama-stock_relu")).findings
    assert "layers.1, which runs eagerly: aten.silu replaced by aten.relu" in finding.summary


def test_a_buffer_that_is_not_trained_is_compared():
    (finding,) = harness.compare(text("llama"), text("llama-theta")).findings
    assert (finding.kind, finding.risk) == ("value changed", "results")
    assert finding.summary.startswith("m.model.rotary_emb.inv_freq: [1 0.3162278")


def test_the_last_bit_of_a_buffer_is_no_change():
    other_machine = text("llama").replace(b"0.3162278", b"0.3162277")
    assert other_machine != text("llama") and harness.compare(text("llama"), other_machine).equal


def test_a_line_that_moves_is_no_new_event():
    moved = json.loads(text("branch.after"))
    moved["events"][0]["line"] += 5
    assert harness.compare(text("branch.after"), moved).equal


def test_what_one_side_lacks_is_said_and_fails_nothing():
    new = json.loads(text("loop_fusion.after"))
    old = {"ir_harness_torch": 1, "graph_breaks": 0, "graphs": new["graphs"]}
    diff = harness.compare(old, new)
    assert diff.equal and not Policy().judge(diff).failing
    assert {"settings", "values", "events", "kernels"} <= set(diff.not_compared)
    assert "Not compared" in str(diff)
    assert "Not compared" not in str(harness.compare(new, new))


def test_a_new_option_or_another_default_is_a_note_and_fails_nothing():
    (blob,) = (BASELINES.folder / "poplar-3.4-ipu2/mlp.training-optimizer=sgd").glob("ir.*.gz")
    old = json.loads(gzip.decompress(blob.read_bytes()))
    new = {**old, "settings": {**old["settings"], "novel": 1, "enableStableNorm": True}}
    diff = harness.compare(old, new)
    assert diff.equal
    assert diff.notes == ("default of enableStableNorm false -> true", "new option novel = 1")
    (finding,) = harness.compare(old, {**new, "changed": [*old["changed"], "novel"]}).findings
    assert finding.summary == "novel default -> 1"


def test_a_changed_argument_is_named_by_the_authors_call():
    (finding,) = harness.compare(text("slope.before"), text("slope.after")).findings
    assert finding.summary.startswith(
        "leaky_relu(negative_slope=0.1) became leaky_relu(negative_slope=0.2)"
    )
