"""Fusing the tied gather, and then outlining it, changes no output and no trained weight."""

from dataclasses import replace

import pytest

from harness.numerics import DEFAULT_MARGIN

pytestmark = pytest.mark.full("torch")

STEPS = 3
# torch.compile has no such pattern, so one form of our spelling of it is enough there.
IPU_ONLY = pytest.mark.compilers("poplar")


@pytest.fixture
def embedding(capture, target):
    module = {"poplar": "model", "torch": "torch_model"}[target.compiler]
    return lambda **options: capture(f"cases.tied_gather.{module}:embedding", **options)


def fused_gathers(side):
    """Those that read a slice of the weight as it lies, with no transpose."""
    if side.ir.compiler == "poplar":
        return len(side.ir.select("PopartTiedGather"))
    return len(side.ir.select("aten.index"))


@pytest.mark.parametrize(
    "mode, splits",
    [
        ("sgd", 4),
        pytest.param("sgd", 1, marks=IPU_ONLY),
        *(pytest.param(m, n, marks=IPU_ONLY) for m in ("infer", "lamb") for n in (1, 4)),
    ],
)
def test_fused_equals_plain(embedding, numerics, mode, splits):
    plain = embedding(mode=mode, splits=splits, fuse=False)
    fused = embedding(mode=mode, splits=splits)
    assert (fused_gathers(plain), fused_gathers(fused)) == (0, splits)
    numerics.equivalent(plain, fused, steps=STEPS, trains=mode != "infer", margin=DEFAULT_MARGIN)


@pytest.mark.parametrize("mode", ["sgd", pytest.param("infer", marks=IPU_ONLY)])
def test_outlined_equals_plain(embedding, numerics, mode):
    plain = embedding(mode=mode, splits=4, fuse=False)
    outlined = embedding(mode=mode, splits=4, outline=True)
    assert fused_gathers(outlined) == 4
    assert outlined.ir.select(outlined=True)
    numerics.differ(embedding(mode=mode, splits=4), outlined)
    numerics.equivalent(plain, outlined, steps=STEPS, trains=mode != "infer", margin=DEFAULT_MARGIN)


@pytest.mark.live
def test_a_slice_that_is_never_updated_is_caught(embedding, numerics):
    plain = embedding(mode="sgd", splits=4, fuse=False).run(steps=STEPS)
    fused = embedding(mode="sgd", splits=4).run(steps=STEPS)
    weight = fused.weights["weight"].copy()
    weight[:, 15:] = fused.initial_weights["weight"][:, 15:]
    with numerics.must_fail(r"trained weights: .* worst at \[\d, 1[5-9]\]"):
        numerics.same_run(plain, replace(fused, weights={"weight": weight}), margin=DEFAULT_MARGIN)


@pytest.mark.live
def test_a_pattern_left_on_in_the_reference_is_caught(embedding, numerics):
    fused = embedding(mode="sgd", splits=4)
    with numerics.must_fail("the same program as"):
        numerics.equivalent(fused, fused, steps=STEPS, margin=DEFAULT_MARGIN)
