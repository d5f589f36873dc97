import numpy as np
import pytest

from harness import HarnessError
from harness.numerics import compare_samples

IDS = range(10_000)


def batches(instances, drop_last):
    shares = [np.array(IDS[rank::instances]) for rank in range(instances)]
    whole = [np.split(share, range(31, len(share), 31)) for share in shares]
    return [instance[:-1] for instance in whole] if drop_last else whole


@pytest.mark.parametrize(
    "instances, drop_last, note",
    [
        (1, False, "10,000 samples in 323 batches"),
        (4, False, "2,500 samples in 81 batches"),
        (1, True, "9,982 samples in 322 batches"),
        (4, True, "2,480 samples in 80 batches"),
    ],
)
def test_a_correct_pass_is_counted(instances, drop_last, note):
    seen = batches(instances, drop_last)
    comparison = compare_samples(IDS, seen, batch_size=31, drop_last=drop_last)
    assert comparison
    assert [result.note for result in comparison.results[3:]] == [note] * instances
    assert not compare_samples(IDS, seen, batch_size=31, drop_last=not drop_last)


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    "fault, message",
    [
        (lambda seen: np.put(seen[0][0], 0, 1), "repeated samples: 1, expected 0: 1"),
        (lambda seen: np.put(seen[0][0], 0, -7), "unknown samples: 1, expected 0: -7"),
        (lambda seen: seen.__setitem__(1, seen[0]), "expected 0: 0, 4, 8, 12, 16, ..."),
        (lambda seen: seen[1].pop(3), "missing samples"),
        (lambda seen: seen[2].append([]), "instance 2"),
        (lambda seen: seen[1].extend(seen.pop(0)) or seen.append([]), "instance 3: 0 samples"),
    ],
)
def test_a_fault_fails_even_when_the_total_is_right(drop_last, fault, message):
    seen = batches(4, drop_last)
    fault(seen)
    comparison = compare_samples(IDS, seen, batch_size=31, drop_last=drop_last)
    assert not comparison
    assert message in str(comparison)


def test_only_the_last_batch_may_be_short():
    assert "batch 0 holds 1, not 2" in str(compare_samples(range(3), [[[0], [1, 2]]], batch_size=2))


@pytest.mark.parametrize("expected, seen", [([], [[]]), ([], []), (range(3), [[]])])
def test_an_empty_pass_fails(expected, seen):
    comparison = compare_samples(expected, seen, batch_size=4, drop_last=True)
    assert "nothing was compared" in str(comparison)
    assert not comparison


def test_ids_may_be_keys_or_torch_scalars():
    assert compare_samples(["a", "b"], [[("b", "a")]], batch_size=2)
    torch = pytest.importorskip("torch")
    assert compare_samples(range(2), [[list(torch.arange(2))]], batch_size=2)


@pytest.mark.parametrize("seen", [[[0, 1]], [["ab"]], [[np.zeros((2, 2))]], [np.arange(2)]])
def test_the_wrong_nesting_is_explained(seen):
    with pytest.raises(HarnessError, match="one list of batches for each instance"):
        compare_samples(range(2), seen, batch_size=2)
