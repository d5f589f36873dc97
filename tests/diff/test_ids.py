"""Users store ids in waivers, so they must not change.

released_ids.tsv has every id that the first release gave its recordings, but for those that rested
on wrong joins into an explicit pipeline's loop. ids.tsv has today's, for the recordings and edits.
`python -m tests.diff.test_ids` prints it anew, for a new edit or a corrected finding.
"""

import gzip
import json
from functools import lru_cache
from pathlib import Path

import harness
from harness.diff import relations
from harness.diff.policy import Policy, Waiver
from tests.edits.test_edits import captures
from tests.recordings import CASES, SDKS, bare_ir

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


def pairs():
    """Each with its name. The largest BERT has the findings of the small one."""
    for case in (case for name, case in CASES.items() if not name.startswith("bert24")):
        sides = [harness.load(ROOT / f"baselines/poplar-{sdk}-ipu2/{case}") for sdk in SDKS]
        for sdk, before, after in zip(SDKS[1:], sides, sides[1:]):
            yield f"{sdk}/{case}", before, after
    for framework in ("popart", "poptorch", "torch"):
        for edit, sides in captures(framework).items():
            yield f"{framework}/{edit}", *sides
    for before in sorted(Path(__file__).with_name("format2").glob("*.before.json.gz")):
        after = before.with_name(before.name.replace(".before", ".after"))
        texts = (gzip.decompress(path.read_bytes()).decode() for path in (before, after))
        yield f"format2/{before.name.partition('.')[0]}", *texts


def table():
    for name, before, after in pairs():
        if found := sorted(finding.id for finding in harness.compare(before, after).findings):
            yield f"{name}\t{' '.join(found)}"


def test_every_id_keeps_its_value():
    assert list(table()) == Path(__file__).with_name("ids.tsv").read_text().splitlines()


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


if __name__ == "__main__":
    print(*table(), sep="\n")
