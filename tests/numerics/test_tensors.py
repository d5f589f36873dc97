import json
import math
from collections import OrderedDict, namedtuple
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from harness import HarnessError
from harness.numerics import DEFAULT_MARGIN, compare_bounds, compare_tensors
from harness.numerics.deviation import CHUNK

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
ONES = np.ones((2, 3), np.float32)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def pairs(dtype, **options):
    values = arrays(dtype, 6, elements=st.floats(width=np.dtype(dtype).itemsize * 8, **options))
    return st.tuples(values, values)


def test_a_failure_gives_the_worst_element_the_count_and_a_tolerance_that_passes():
    actual = changed(changed(ONES, (0, 1), 1.125), (1, 2), 1.5)
    comparison = compare_tensors({"out": [ONES, ONES]}, {"out": [ONES, actual]})
    assert str(comparison) == (
        "1 of 2 failed\n"
        "  out[1]: 2 of 6 elements off (rtol=1.3e-06, atol=1e-05); "
        "worst at [1, 2]: expected 1, found 1.5; would pass with atol=0.5 or rtol=0.5"
    )
    with pytest.raises(AssertionError, match=r"1 of 2 failed; out\[1\]"):
        assert comparison


def test_a_pass_records_the_headroom_of_its_tightest_tensor():
    comparison = compare_tensors([ONES, ONES], [ONES, ONES + 0.25], rtol=0, atol=1)
    assert [result.headroom for result in comparison.results] == [1.0, 0.75]
    assert comparison.summary == "2 of 2 passed, with 75% headroom"


@pytest.mark.parametrize(
    "dtype, within, beyond",
    [
        (ml_dtypes.bfloat16, 2**-6, 2**-5),
        (np.float16, 2**-10, 2**-9),
        (np.float32, 1e-5, 2e-5),
        (np.float64, 1e-7, 3e-7),
        (np.complex64, 1e-5j, 2e-5j),
        (np.int8, 0, 1),
        (np.bool_, 0, -1),
        (ml_dtypes.float8_e4m3fn, 0, 0.125),
    ],
)
def test_default_tolerances_follow_the_dtype(dtype, within, beyond):
    one, near, far = (np.array([1 + step]).astype(dtype) for step in (0, within, beyond))
    assert compare_tensors(one, near)
    assert not compare_tensors(one, far)


@pytest.mark.parametrize(
    "expected, actual, message",
    [
        ([], [], "nothing was compared"),
        ({}, None, "nothing was compared"),
        (ONES[:0], ONES[:0], "nothing was compared"),
        ([ONES], iter([]), "[0]: missing; expected float32[2, 3]"),
        ([ONES], [ONES, ONES], "expected 1 tensor, found 2"),
        ([ONES, ONES], [ONES, None], "[1]: missing"),
        ({"a": ONES}, {"b": ONES}, "b: unexpected float32[2, 3]"),
        ({"a[0]": ONES}, {"a": [ONES]}, "a[0]: missing"),
        (ONES, ONES.reshape(6), "shapes differ: expected float32[2, 3], found float32[6]"),
        (ONES, ONES.T, "(transposed?)"),
        (ONES, ONES[:1], "shapes differ"),
        (ONES, ONES.astype(np.float16), "dtypes differ"),
        (
            ONES,
            changed(ONES, (1, 0), np.nan),
            "1 of 6 elements, as at [1, 0]: expected 1, found nan",
        ),
        (ONES * np.nan, ONES * np.nan, "NaN or infinity in 6 of 6"),
        (ONES * np.inf, ONES * np.inf, "NaN or infinity in 6 of 6"),
    ],
)
@pytest.mark.parametrize("tolerance", [{}, {"margin": 1e9}, {"atol": 1e9}])
def test_no_tolerance_lets_these_pass(expected, actual, message, tolerance):
    comparison = compare_tensors(expected, actual, **tolerance)
    assert not comparison
    assert message in str(comparison)
    json.dumps(comparison.to_json(), allow_nan=False)


def test_what_is_allowed_by_name_is_still_noted():
    masked = changed(changed(ONES, (0, 0), -np.inf), (0, 1), np.nan)
    allowed = compare_tensors(masked, masked.astype("f2"), allow_nonfinite=True, check_dtype=False)
    assert allowed
    assert "found float16[2, 3]; the same NaN or infinity in 2" in allowed.results[0].note
    for other in (changed(masked, (0, 0), np.inf), changed(masked, (1, 1), 2)):
        assert not compare_tensors(masked, other, allow_nonfinite=True)


def test_mixed_dtypes_are_held_to_the_less_precise():
    third = np.float32(1 / 3)
    assert compare_tensors(third, third.astype(ml_dtypes.bfloat16), check_dtype=False)


def test_containers_of_one_kind_pair_up():
    @dataclass
    class Output:
        logits: object
        losses: object

    pair = namedtuple("Pair", "first second")(ONES, ONES.astype(">f4"))
    actual = OrderedDict(losses=np.array([0.5, 0.25]), logits=(x for x in [ONES, ONES]))
    comparison = compare_tensors(Output(pair, [0.5, 0.25]), actual)
    assert comparison
    assert [result.name for result in comparison.results] == ["logits[0]", "logits[1]", "losses"]


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_large_neighbouring_integers_differ(dtype):
    top = np.iinfo(dtype).max
    (result,) = compare_tensors(np.array([5, top], dtype), np.array([5, top - 1], dtype)).failures
    assert (result.error, result.worst.index, result.worst.actual) == (1, (1,), top - 1)


def test_differences_do_not_wrap_or_overflow():
    assert compare_tensors(np.uint8(0), np.uint8(255)).results[0].error == 255
    assert compare_tensors(np.float16(6e4), np.float16(-6e4)).results[0].error == 12e4
    for huge in (np.float32(1e30), np.float64(1e160)):
        assert not compare_tensors(huge, huge * huge.dtype.type(1.001), margin=DEFAULT_MARGIN)
        assert compare_tensors(huge, huge, margin=DEFAULT_MARGIN)


def test_a_large_tensor_is_searched_to_its_end():
    expected = np.ones((3, CHUNK), np.float32)
    actual = changed(changed(changed(expected, (0, 5), 2), (1, 7), 4), (2, -1), 3)
    (result,) = compare_tensors(expected, actual).failures
    assert (result.off, result.worst.index) == (3, (1, 7))
    (result,) = compare_tensors(expected, changed(actual, (2, 9), np.inf)).failures
    assert result.worst.index == (2, 9)


def test_the_margin_is_the_squared_relative_error_of_the_examples():
    a = np.random.RandomState(0).normal(size=(2, CHUNK)).astype(np.float32)
    b = a * np.float32(1.002)
    error = np.sum((a - b) ** 2) / (np.sqrt(np.sum(a**2) * np.sum(b**2)) + 1e-8)
    assert compare_tensors(a, b, margin=7e-6).results[0].error == pytest.approx(error, rel=1e-5)
    assert compare_tensors(a, b, margin=7e-6)
    assert "would pass with margin=4e-06" in str(compare_tensors(a, b, margin=DEFAULT_MARGIN))


def test_one_bad_element_hides_from_a_margin_unless_elements_are_limited_too():
    expected = np.ones(200_000, np.float32)
    actual = changed(expected, 77, 2)
    assert compare_tensors(expected, actual, margin=7e-6)
    assert "worst at [77]" in str(compare_tensors(expected, actual, margin=7e-6, atol=0.1))


@quick
@given(pairs(np.float32, min_value=-1e6, max_value=1e6), st.sampled_from([0, 1e-3, 0.5]))
def test_the_verdict_is_that_of_numpy(pair, tolerance):
    expected, actual = pair
    close = np.isclose(actual.astype(float), expected.astype(float), tolerance, tolerance)
    (result,) = compare_tensors(expected, actual, rtol=tolerance, atol=tolerance).results
    assert (result.passed, result.off) == (close.all(), (~close).sum())
    assert result.passed == (result.headroom >= 0)


@quick
@given(
    pairs(np.float16, min_value=-65504, max_value=65504),
    st.sampled_from([{}, {"atol": 0, "rtol": 0}, {"margin": 0}, {"margin": 1e-3, "rtol": 0.1}]),
)
def test_every_tolerance_offered_passes_and_is_not_much_too_wide(pair, tolerance):
    (result,) = compare_tensors(*pair, **tolerance).results
    assert result.passed != bool(result.would_pass)
    for cure in result.would_pass:
        assert compare_tensors(*pair, **{**tolerance, **cure})
        tighter = {name: value * 0.9 for name, value in cure.items()}
        assert not compare_tensors(*pair, **{**tolerance, **tighter})


@pytest.mark.parametrize("value", [-1, math.nan, math.inf, "1e-3"])
def test_a_tolerance_that_cannot_fail_is_refused(value):
    with pytest.raises(HarnessError, match="atol must be a finite number"):
        compare_tensors(ONES, ONES, atol=value)


@pytest.mark.parametrize("value", ["text", object(), {1.0}, np.array(["a"])])
def test_what_is_not_a_tensor_is_refused_by_name(value):
    with pytest.raises(HarnessError, match=r"out\[0\]: expected a tensor or a number"):
        compare_tensors({"out": [value]}, {"out": [value]})


def test_a_long_failure_is_cut_and_names_stay_text():
    expected = {f"\x1b[2J{i}": 1.0 for i in range(100)}
    lines = str(compare_tensors(expected, dict.fromkeys(expected, 2.0))).splitlines()
    assert (len(lines), lines[-1]) == (14, "  and 88 more")
    assert lines[1].startswith("  \\x1b[2J0:")


def test_torch_tensors_compare_with_numpy():
    torch = pytest.importorskip("torch")
    values = torch.tensor([[1.5, -2.0], [0.0, 8.0]], requires_grad=True)
    for name in ("float32", "float16", "bfloat16", "float8_e5m2"):
        expected = values.detach().numpy().astype(getattr(ml_dtypes, name, name))
        tensor = values.to(getattr(torch, name))
        assert compare_tensors([expected.T, expected[1, 1]], [tensor.T, tensor[1, 1]]).headroom == 1
        assert not compare_tensors(expected, tensor.T)
    assert compare_tensors(values, values.to_sparse())
    with pytest.raises(HarnessError, match="cannot be read"):
        compare_tensors(values, values.to("meta"))


def test_bounds_hold_for_every_element():
    assert compare_bounds({"accuracy": 0.99}, at_least=0.9).headroom == pytest.approx(0.1)
    assert compare_bounds([0.15, 0.3], at_least=0, at_most=0.3).headroom == 0
    failure = compare_bounds({"loss": [0.2, 0.4, 0.5]}, at_least=0, at_most=0.3)
    assert "loss: at [2]: 0.5, and must be at most 0.3; 2 of 3 elements off" in str(failure)
    assert failure.headroom < 0
    for values in ([], math.nan, -math.inf, [0.1, math.nan]):
        assert not compare_bounds(values, at_most=1)


def test_a_bound_is_met_by_the_float32_nearest_to_it_and_by_no_other():
    assert compare_bounds(np.float32(0.9), at_least=0.9)
    assert compare_bounds(np.float32(0.1), at_most=0.1)
    assert not compare_bounds(np.nextafter(np.float32(0.9), np.float32(0)), at_least=0.9)
    assert not compare_bounds(np.float32("inf"), at_most=1e60)


@pytest.mark.parametrize("bounds", [{}, {"at_most": math.inf}, {"at_least": 2, "at_most": 1}])
def test_useless_bounds_are_refused(bounds):
    with pytest.raises(HarnessError, match="expected a finite at_least or at_most"):
        compare_bounds(1.0, **bounds)
