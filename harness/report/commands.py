"""The commands that rerun, bisect and accept a case, quoted for a POSIX shell."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Sequence

if TYPE_CHECKING:
    from harness.store.history import Series

#: Where the user is to write a reason. `harness accept` refuses it.
PLACEHOLDER = "WHY THIS IS RIGHT"
#: Longer than git's seven, which are ambiguous in a large repository.
SHORT_HASH = 10


def rerun(targets: Sequence[str], tests: Sequence[str], **options: str | bool) -> str:
    """`options` are those of `harness run`. One that is empty or false is left out."""
    chosen = [word for target in targets for word in _target(target, tests)]
    return shlex.join(["harness", "run", *chosen, *_options(**options, full=True), *tests])


def bisect_test(good: str, bad: str, target: str, test: str) -> str:
    """Empty unless the two commits are known, and differ."""
    return _bisect(good, bad, *_target(target, [test]), *_options(test=test))


def bisect_steps(series: Series) -> dict[int, str]:
    """For each step of a metric that lies between two commits, by the step's index."""
    options = _options(target=series.target, case=series.case, metric=series.metric)
    return {step: _bisect(good, bad, *options) for step, good, bad in series.commits}


def accept_case(folder: Path, target: str, case: str, part: str) -> str:
    return _accept(folder, *_options(target=target, case=case, part=part))


def accept_finding(folder: Path, finding: str) -> str:
    return _accept(folder, "--finding", finding)


def _accept(folder: Path, *options: str) -> str:
    """The folder is relative where it can be, as a report is mailed and checkouts move."""
    folder, here = folder.resolve(), Path.cwd().resolve()
    path = str(folder.relative_to(here) if here in folder.parents else folder)
    path = f"./{path}" if path.startswith("-") else path
    return shlex.join(["harness", "accept", path, *options, "--reason", PLACEHOLDER])


def _bisect(good: str, bad: str, *options: str) -> str:
    if not good or not bad or good == bad:
        return ""
    return shlex.join(["harness", "bisect", f"{good[:SHORT_HASH]}..{bad[:SHORT_HASH]}", *options])


def _target(name: str, tests: Sequence[str]) -> list[str]:
    """A test that compiles by itself has no target in its id, and none that can be asked for."""
    return _options(target=any(name in test for test in tests) and name)


def _options(**options: str | bool) -> list[str]:
    words = []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif value:
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    return words
