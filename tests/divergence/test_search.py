"""The search on real torch models. Their children's requests are served in this process."""

import linecache
import logging
import math
from contextlib import nullcontext
from pathlib import Path

import pytest

from harness.child.requests import Requests
from harness.child.watching import Stage
from harness.divergence import search, wording
from harness.divergence.agreement import agreement
from harness.divergence.record import Diagnosis, Direction
from harness.divergence.runs import Runs
from harness.numerics import Rule, WeightMap
from harness.numerics.tensors import Tolerance
from harness.runner import Recipe, Target
from harness.runner.tracing import Tracer
from harness.store.arrays import pack, unpack
from harness.store.records import Case

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.live_torch

from torch._inductor import config  # noqa: E402

from harness.child import wire  # noqa: E402

FLAT_TO_NESTED = WeightMap(*(Rule(f"body.{3 * i}.*", f"stack.{i}.0.*") for i in range(6)))


class InProcess(nullcontext):
    """A runner and its child. It has the stages up to `last`; with none it runs eagerly."""

    def __init__(self, last):
        super().__init__(self)
        self.last = last

    def prepared(self, target, case, recipe, ipus):
        self.requests = Requests()
        device = {"kind": "cpu", "architecture": "cpu"}
        self.requests.build(case.function, case.parameters, device, recipe.seed)
        return self

    def request(self, name, /, **arguments):
        if name == "compile":  # That only chooses a cache, for which it starts a C++ compiler.
            return None
        if name == "stages" and not self.last:  # Its places are known from the start.
            self.requests.rewind(stage=Stage.MODEL, survey=True)
            self.requests.run()
            self.requests.rewind(stage=Stage.MODEL)
            return []
        if name == "watch" and not self.last:
            self.requests.rewind(stage=Stage.MODEL)
        answer = getattr(self.requests, name)(**wire.unpack(pack(arguments), wire.as_torch))
        if name == "stages":
            return answer[: answer.index(self.last) + 1]
        return unpack(pack(answer))

    def retrying(self, attempt):
        return attempt()

    def cache(self, target):
        return None

    def on_device(self):
        return self


def side(function, last=Stage.TRACING, inputs=None, **parameters):
    case = Case(function, f"tests.divergence.models:{function}", parameters)
    target = Target("torch", "torch", "cpu", "cpu")
    return Tracer(InProcess(last), target, case, Recipe(inputs=inputs), ipus=0)


def against_eager(tracer, progress=print):
    runs = search.against_eager(tracer, 1)
    if tracer.stages[-1] == Stage.TRACING:
        runs.actual_stage = Stage.TRACING  # Lest it be taken for a stage that fuses.
    return search.search_compiler(runs, progress, allow_nonfinite=False)


def between(expected, actual, mapping=None, steps=1, outputs=({}, {})):
    runs = Runs(expected, actual, steps, mapping=mapping or WeightMap())
    return search.search_pair(runs, ("a", "b"), outputs, print, allow_nonfinite=False)


@pytest.fixture(autouse=True)
def _as_in_a_child(monkeypatch):
    """One thread, and none of the tracing records that torch makes for pytest's log handlers."""
    monkeypatch.setattr("torch._logging._internal.trace_log", logging.Logger("unhandled"))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def place(found):
    return found.culprit.module, found.culprit.call, found.culprit.direction


def test_a_fault_of_tracing_is_placed_in_the_backward_pass():
    """The module's other call is within a checkpoint."""
    found = against_eager(side("net", where="cell", fault="gradient", only_compiled=True))
    assert (found.cause, found.stage, found.step) == (Diagnosis.FAULT, Stage.TRACING, 0)
    assert place(found) == ("cell", 1, Direction.BACKWARD)
    assert found.code == "y = Steeper.apply(y)"
    file, line = found.culprit.source.split(":")
    assert linecache.getline(str(Path(file).absolute()), int(line)).strip() == found.code
    assert found.culprit.input_error < found.culprit.limit < found.culprit.error < 2e-3


def test_graph_breaks_do_not_confuse_layers_that_share_code():
    tracer = side("net", breaks=True, where="blocks.1", fault="between", only_compiled=True)
    found = against_eager(tracer)
    assert place(found) == ("blocks.1", 0, Direction.FORWARD)
    assert found.code.startswith("y += x")


@pytest.mark.parametrize(
    "where, fault, call, code",
    [("split", "dict", 0, "other = x.sin()"), ("cell", "second call", 1, "y = y * 1.001")],
)
def test_two_models_are_told_apart_with_no_compile(where, fault, call, code):
    found = between(side("net"), side("net", where=where, fault=fault))
    assert (found.stage, found.sides) == (Stage.MODEL, "b against a, both eager")
    assert place(found) == (where, call, Direction.FORWARD)
    assert found.code.startswith(code)


def test_a_sound_model_with_dropout_agrees_with_eager_in_bfloat16():
    runs = search.against_eager(side("net", Stage.DECOMPOSITIONS, dtype="bfloat16"), 2)
    found = agreement(runs, Tolerance())
    assert list(found) == ["outputs", "gradients", "updated weights"]
    assert all(found.values()) and not runs.notes


def test_a_given_tolerance_replaces_the_measured_one():
    runs = search.against_eager(side("net", where="cell", fault="gradient", only_compiled=True), 1)
    assert [bool(each) for each in agreement(runs, Tolerance()).values()] == [True, False, True]
    assert all(agreement(runs, Tolerance(rtol=0.01, atol=1e-3)).values())


@pytest.mark.parametrize("in_both", [True, False])
def test_the_first_nan_is_named_and_no_mask_is(in_both):
    faulty = {"where": "split", "fault": "nan"}
    found = between(side("net", **faulty if in_both else {}), side("net", **faulty))
    assert (found.cause, found.stage, found.culprit.module) == (
        Diagnosis.NONFINITE,
        Stage.MODEL,
        "split",
    )
    assert found.code == "weights = (weights - 0.2).sqrt()"


@pytest.mark.parametrize(
    "change, module, direction",
    [
        ({"momentum": 0.11}, "blocks.1.norm", Direction.UPDATE),
        ({"lr": 0.11}, "cell.mix", Direction.UPDATE),
        ({"shift": 0.01}, "blocks.1.dense", Direction.START),
    ],
)
def test_weights_and_buffers_lead_to_their_module(change, module, direction):
    assert place(between(side("net"), side("net", **change))) == (module, 0, direction)


def test_a_difference_at_the_start_is_laid_to_the_weights_or_the_inputs():
    found = between(side("net"), side("net", shift=0.01))
    assert "initial weights already differ: blocks.1.dense." in found.not_searched[0]
    inputs = [[torch.full((2, 8), value)] for value in (1.0, 2.0)]
    found = between(*(side("deep", inputs=[each]) for each in inputs))
    assert place(found) == ("", 0, Direction.START)
    assert "inputs already differ" in found.not_searched[0]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_modules_pair_across_other_names(dtype):
    nested = side("deep", nested=True, where="stack.4.2", fault="scale", dtype=dtype)
    found = between(side("deep", dtype=dtype), nested, FLAT_TO_NESTED)
    assert (found.culprit.module, found.counterpart) == ("stack.4.2", "body.14")


def test_a_module_that_only_one_side_has_is_named():
    found = between(side("deep"), side("deep", nested=True, extra=True), FLAT_TO_NESTED)
    assert place(found) == ("stack.3.3", 0, Direction.FORWARD)


def test_coarser_rounding_is_no_fault_and_hides_none():
    found = between(side("deep"), side("deep", dtype="bfloat16"))
    assert found.cause == Diagnosis.ROUNDING and "no fault" in wording.headline(found)
    found = between(side("deep"), side("deep", dtype="bfloat16", where="body.11", fault="scale"))
    assert (found.cause, found.culprit.module) == (Diagnosis.FAULT, "body.11")


def test_rounding_is_shown_layer_by_layer():
    found = between(side("deep"), side("deep", where="body.2", fault="rounding"))
    assert (found.cause, found.culprit) == (Diagnosis.ROUNDING, None)
    assert len(found.layers) > 36 and any(layer.error for layer in found.layers)
    assert all(layer.error <= layer.limit for layer in found.layers)


def test_a_difference_that_does_not_come_again_is_not_called_rounding():
    outputs = [{"value": torch.tensor(loss).numpy()} for loss in (1.0, 2.0)]
    found = between(side("deep"), side("deep"), outputs=outputs)
    assert found.cause == Diagnosis.UNKNOWN and "did not come again" in found.not_searched[0]


def test_a_compiler_with_no_eager_mode_is_judged_by_the_growth_of_the_error():
    found = between(side("deep", None), side("deep", None, where="body.11", fault="scale"))
    assert (found.culprit.module, found.stage, found.code) == ("body.11", None, "")
    assert between(side("deep", None), side("deep", None)).cause == Diagnosis.ROUNDING


def test_a_fault_that_vanishes_when_watched_still_leads_to_its_module():
    # monkeypatch would undo this by deleting it, and later compiles would find no such option.
    with config.patch(pre_grad_custom_pass=None):
        found = against_eager(side("fused_wrongly", Stage.INDUCTOR))
    assert (found.culprit.module, found.stage) == ("body.1", Stage.INDUCTOR)
    assert found.vanishes == ["body.1.softmax", found.culprit.source]
    assert found.code == "scores = query @ x.t()"


def test_when_time_is_up_it_tells_what_it_knows():
    tracer = side("deep", where="body.5", fault="scale", only_compiled=True)

    def progress(activity):
        if "lines" in activity:
            tracer.deadline = -math.inf

    found = against_eager(tracer, progress)
    assert (found.culprit.module, found.code) == ("body.5", "")
    assert "search-timeout" in found.not_searched[0]
