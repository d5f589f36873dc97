from msgspec.structs import astuple

import harness.diff
from harness.store.diffs import stored_diff
from tests.report.nights import Night, recorded


def stored(tmp_path, name):
    target = recorded("3.1", "2.6")
    night = Night(tmp_path, target, finished="")
    night.replay(target, name)
    stores = night.run.baselines(target.against), night.run.captures(target.name)
    return (night.run, *((store, store.get(name)) for store in stores))


def test_a_pair_is_compared_once_and_equal_digests_never(tmp_path, monkeypatch):
    run, before, after = stored(tmp_path, "resnet-batch_norm")
    first, itself = (
        stored_diff(run, before, after),
        harness.diff.compare(*[after[0].program(after[1])] * 2),
    )
    monkeypatch.setattr(harness.diff, "compare", None)
    again = stored_diff(run, before, after)
    assert first.findings and astuple(again) == astuple(first) and str(again) == str(first)
    assert stored_diff(run, after, after).to_json(pairs=True) == itself.to_json(pairs=True)
