"""Scores the diff on edits that are made in source and really compiled, by both compilers.

    python benchmarks/edits.py [--keep FOLDER] [--show misses] [NAME...]

torch's edits are compiled here, and both sides then take one eager step, to see whether the edit
changes results. With --keep, later runs reuse that work. PopART's and PopTorch's edits come from
the captures that tests/edits/record.py made with a real SDK, and the known regressions of
`torch.compile` from those in tests/diff/format2.
"""

import argparse
import gzip
import hashlib
import json
import lzma
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple, Optional

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

import edits_table as table  # noqa: E402

import harness  # noqa: E402
from tests.edits import test_edits as recorded  # noqa: E402


class Trial(NamedTuple):
    name: str
    before: str
    after: str
    #: For each edit, what would name it. A control has none.
    words: tuple
    #: None where it is not known.
    changes_results: Optional[bool]


def compiled(folder, knobs):
    """The text of the capture, and the results of one eager step."""
    given = json.dumps({name: v for name, v in knobs.items() if v is not None}, sort_keys=True)
    stem = folder / hashlib.sha256(given.encode()).hexdigest()[:12]
    text, results = stem.with_suffix(".json"), stem.with_suffix(".npz")
    if not text.exists():
        import edits_torch

        capture, arrays = edits_torch.capture(knobs)
        np.savez(results, **arrays)
        text.write_text(capture)
    return text.read_text(), dict(np.load(results))


def differ(was, now):
    """In an output, or a weight that both sides have, by more than float32's rounding.

    Eager mode rounds two spellings otherwise even where they compile to the same op.
    """
    pairs = ((was[name], now[name]) for name in was.keys() & now.keys())
    return any(
        one.shape != other.shape or abs(one - other).max() > 1e-6 * abs(one).max()
        for one, other in pairs
    )


def torch_trials(folder, edits, pairs, wanted):
    known = {**table.TORCH, **edits}
    for names in [(name,) for name in edits] + pairs:
        both, after, words = zip(*(known[name] for name in names))
        before = {name: v for knobs in both for name, v in knobs.items()}
        edited = {**before, **{name: v for knobs in after for name, v in knobs.items()}}
        if not wanted("+".join(names)):
            continue
        try:
            (old, was), (new, now) = compiled(folder, before), compiled(folder, edited)
        except ModuleNotFoundError as error:
            print(f"  {'+'.join(names)}: left out, as {error.name} is not installed")
            continue
        yield Trial("+".join(names), old, new, tuple(filter(None, words)), differ(was, now))


def sdk_trials(framework, wanted):
    for name, sides in recorded.captures(framework).items():
        words = recorded.SAYS[framework].get(name)
        changes = bool(words) and name not in table.ONLY_COST
        if wanted(name):
            yield Trial(name, *sides, (words,) if words else (), changes)


def bare_trials(wanted):
    """PopART's own JSON, with no settings or values."""
    for name, words in table.BARE.items():
        sides = (json.loads(text)["ir"] for text in recorded.captures("popart")[name])
        if wanted(name):
            yield Trial(name, *sides, (words,), name not in table.ONLY_COST)


def known_regressions(wanted):
    def text(name):
        return gzip.decompress((ROOT / f"tests/diff/format2/{name}.json.gz").read_bytes()).decode()

    for name, (*sides, words) in table.REGRESSIONS.items():
        if wanted(name):
            sides = sides or [f"{name}.before", f"{name}.after"]
            yield Trial(name, *map(text, sides), (words,), None)


def score(trial, show):
    diff = harness.compare(trial.before, trial.after)
    if not trial.words:
        passed = {"controls with no finding": not diff.findings}
    else:
        major = [finding for finding in diff.findings if finding.severity == "major"]
        said = [" ".join([f.summary, *(place.where for place in f.places)]) for f in major]
        passed = {
            "noticed": bool(major),
            "one finding each": len(major) == len(trial.words),
            "named": all(
                any(re.search(words, text) for text in [*said, *(f.summary for f in major)])
                for words in trial.words
            ),
        }
        if trial.changes_results:
            passed["changed results rated so"] = any(f.risk == "results" for f in major)
    if failed := [name for name, holds in passed.items() if not holds]:
        print(f"  {trial.name}: not {', nor '.join(failed)}")
    if show == "all" or (show and failed):
        print(diff)
    return passed


def summary(title, scores):
    parts = []
    for name in dict.fromkeys(name for each in scores for name in each):
        marks = [each[name] for each in scores if name in each]
        parts.append(f"{name} {sum(marks)}/{len(marks)} ({sum(marks) / len(marks):.0%})")
    print(f"{title}: {', '.join(parts)}")


def record(folder):
    """Renews the captures of tests/edits/test_summaries.py."""
    edits = {**table.TORCH, **table.TORCH_KEPT_BACK}
    trials = torch_trials(folder, edits, table.TORCH_PAIRS, table.IN_TESTS.__contains__)
    packed = json.dumps({trial.name: [trial.before, trial.after] for trial in trials})
    (ROOT / "tests/edits/torch.json.xz").write_bytes(lzma.compress(packed.encode()))


def main(folder, names, show):
    def wanted(name):
        return not names or any(re.fullmatch(pattern, name) for pattern in names)

    groups = {
        "torch, compiled here": torch_trials(folder, table.TORCH, table.TORCH_PAIRS, wanted),
        "torch, kept back": torch_trials(
            folder, table.TORCH_KEPT_BACK, table.TORCH_PAIRS_KEPT_BACK, wanted
        ),
        "PopART, from committed captures": sdk_trials("popart", wanted),
        "PopTorch, from committed captures": sdk_trials("poptorch", wanted),
        "PopART's bare JSON, from those captures": bare_trials(wanted),
        "known regressions, from committed captures": known_regressions(wanted),
    }
    everything = []
    for title, trials in groups.items():
        if scores := [score(trial, show) for trial in trials]:
            summary(title, scores)
            everything += scores
    summary("all", everything)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="regular expressions for the edits to score")
    parser.add_argument("--keep", type=Path, help="a folder for torch's captures")
    parser.add_argument("--show", choices=["misses", "all"], help="print these diffs")
    parser.add_argument("--record", action="store_true", help=record.__doc__)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        if arguments.record:
            record(folder)
        else:
            main(folder, arguments.names, arguments.show)
