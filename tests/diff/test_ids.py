"""Users store ids in waivers. The table has every id that the first release gave its recordings,
but for those that rested on wrong joins into an explicit pipeline's loop."""

import json
from functools import lru_cache
from pathlib import Path

import harness
from harness.diff import relations
from harness.diff.policy import Policy, Waiver
from tests.recordings import bare_ir

ROOT = Path(__file__).parents[2]
ROWS = [
    line.split("\t")
    for line in Path(__file__).with_name("released_ids.tsv").read_text().splitlines()
]


@lru_cache(maxsize=None)
def program(path):
    return harness.load(
        bare_ir(*path.split("/")[1:]) if path.startswith("baselines") else ROOT / path
    )


def ids(before, after):
    return sorted({each.id for f in harness.compare(before, after).findings for each in f.released})


def test_every_released_id_waives_what_it_did():
    assert len({each for row in ROWS for each in row[2].split()}) == 184
    for before, after, released in ROWS:
        diff = harness.compare(program(before), program(after))
        waivers = [Waiver("as released", each) for each in released.split()]
        judged = Policy(waivers=waivers).judge(diff)
        assert (judged.failing, judged.used) == ((), set(waivers)), (before, after)


def test_an_id_does_not_follow_the_wording(monkeypatch):
    before = json.loads(bare_ir("poplar-3.4-ipu2", "mlp.training-optimizer=adamw"))
    after = json.loads(json.dumps(before))
    next(op for op in after["maingraph"] if op["type"] == "Call")["attributes"][
        "schedulePriority"
    ] = "1.5"
    monkeypatch.setattr(relations, "phrase", lambda change: "in other words")
    assert ids(before, after) == ["ce9fb960"]
