"""Finds the commit that holds the code for which a baseline was accepted."""

from __future__ import annotations

from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import Path
from typing import Callable, Dict

import msgspec

from harness.errors import HarnessError
from harness.store.footprint import footprint, strings_in
from harness.store.git import DEEPEN, Repository
from harness.store.identity import identify
from harness.store.records import Case

#: How many commits are tried on each side of the baseline's own. Each costs a checkout.
NEIGHBOURS = 5


class Revision(msgspec.Struct, frozen=True, omit_defaults=True):
    """The working tree that was timed. A source digest leaves out data files, and this does not."""

    commit: str = ""
    #: Each edited file, with its `Repository.blob_hash`.
    edits: Dict[str, str] = {}


class NotInGit(HarnessError):
    """No commit has the accepted code. The message says why, and what to do."""


def present_revision(repository: Repository, case: Case) -> Revision:
    """HEAD, and those edits that the case may read and that its source digest does not show."""
    edited = {repository.top / name: name for name in repository.edited()}
    used = footprint(repository.root, (case.function, *strings_in(case.parameters)))
    read = [edited[path] for path in used.reads(tuple(edited), repository.root)]
    return Revision(repository.resolve("HEAD"), {name: repository.blob_hash(name) for name in read})


def find_accepted(
    repository: Repository,
    baseline: Path,
    case: Case,
    timed: Revision,
    checkout: Callable[[str], Path],
) -> str:
    """The commit with the source digest that `case` has in the file `baseline`.

    The commit that was timed is tried first. A squash or a rebase replaces that one, so next come
    the commit that last changed the baseline, and its neighbours. Of these, whichever has most of
    the edits that were timed is preferred.
    """
    committed = baseline.resolve() not in repository.changed("HEAD")
    changes = repository.commits_changing(baseline)[:1] if committed else []
    history = repository.commits_changing(Path())
    at = history.index(changes[0]) if changes and changes[0] in history else 0
    later, earlier = history[:at][::-1][:NEIGHBOURS], history[at + 1 :][:NEIGHBOURS]
    near = [*changes, *history[at : at + 1], *chain(*zip_longest(later, earlier))]
    # Where a shallow clone ends, a commit seems to have changed every file.
    cut_off = bool(changes) and repository.shallow and not repository.parents(changes[0])
    candidates = [] if cut_off else [commit for commit in near if commit]
    with suppress(HarnessError):
        candidates.insert(len(candidates) if timed.edits else 0, repository.resolve(timed.commit))
    edits = {commit: repository.count_matching(commit, timed.edits) for commit in candidates}
    for commit in sorted(edits, key=lambda commit: -edits[commit]):
        if (changes or edits[commit] == len(timed.edits)) and _has_source(checkout(commit), case):
            return commit
    if cut_off:
        raise NotInGit(f"the history stops short of it. {DEEPEN}")
    if not changes:
        raise NotInGit("it is not committed. Commit the baseline together with the code")
    raise NotInGit(
        f"neither {changes[0][:7]}, which last changed the baseline, nor a commit near it has that "
        "source. Accept a timing again, and commit it together with the code"
    )


def _has_source(root: Path, case: Case) -> bool:
    try:
        return identify(root, case.function, case.parameters).source_digest == case.source_digest
    except HarnessError:  # The function, or one of its parameters, is not there.
        return False
