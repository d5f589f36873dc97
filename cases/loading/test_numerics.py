"""A pass over the data gives every sample exactly once, which a right total does not show."""

import pytest

pytestmark = [pytest.mark.live, pytest.mark.full("torch")]

IDS, BATCH = range(10_000), 31
MODES = pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])


def layout(asynchronous, instances, drop_last):
    return {
        "asynchronous": asynchronous,
        "instances": instances,
        "drop_last": drop_last,
        "batch_size": BATCH,
    }


def check(numerics, layout, seen, source):
    drop_last = layout["drop_last"]
    name = f"{source}, {layout['instances']}-way, remainder {'dropped' if drop_last else 'kept'}"
    assert len(seen) == layout["instances"]
    numerics.samples(IDS, seen, batch_size=BATCH, drop_last=drop_last, name=name)


@MODES
def test_samples_from_memory(target, numerics, asynchronous):
    layouts = [layout(asynchronous, count, drop) for count in (1, 4) for drop in (False, True)]
    passes = target.call("cases.loading.passes:in_memory", layouts=layouts)
    for index, each in enumerate(layouts):
        check(numerics, each, passes[index], "memory")


@MODES
def test_samples_from_shards_through_a_cache(target, numerics, asynchronous):
    # Reading shards is slow, and these four layouts hold every pair of settings.
    chosen = [layout(asynchronous, 1, asynchronous), layout(asynchronous, 4, not asynchronous)]
    passes = target.call("cases.loading.passes:from_shards", layouts=chosen)
    for index, each in enumerate(chosen):
        for cache in ("cold", "warm"):
            check(numerics, each, passes[index][cache], f"{cache} cache")


def test_instances_that_shuffle_differently_are_caught(target, numerics):
    four = layout(asynchronous=False, instances=4, drop_last=False)
    (seen,) = target.call("cases.loading.passes:in_memory", layouts=[four], same_seed=False)
    assert sum(len(batch) for instance in seen for batch in instance) == len(IDS)
    with numerics.must_fail("repeated samples"):
        check(numerics, four, seen, "memory")


def test_a_stale_shard_in_the_cache_is_caught(target, numerics):
    one = layout(asynchronous=False, instances=1, drop_last=False)
    (seen,) = target.call("cases.loading.passes:from_shards", layouts=[one], stale_cache=True)
    assert sum(map(len, seen["warm"][0])) == len(IDS)
    with numerics.must_fail("repeated samples: 1,250"):
        check(numerics, one, seen["warm"], "warm cache")
