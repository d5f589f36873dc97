"""What a case is timed in turns with: another target, another commit, or its accepted code."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from harness.errors import HarnessError
from harness.plugin.context import Context
from harness.runner.subruns import AskedCase
from harness.runner.trials import TimedCase
from harness.store import Case, Entry
from harness.store.accepted import NotInGit, Revision, find_accepted, present_revision
from harness.store.git import NoRepository
from harness.store.source import UnreadableSource


@dataclass(frozen=True)
class Rival:
    side: TimedCase
    #: Ends a sentence that gives its figure.
    label: str
    #: Set if it is a baseline's own code. Any other rival takes the place of the baseline.
    accepted_commit: str = ""


def rival_of_capture(context: Context, case: Case) -> Rival | None:
    """The one that --against-commit or --time-against asks for."""
    if (commit := context.state.commit) and (earlier := context.earlier(case.id)):
        return Rival(TimedCase(earlier.target, earlier.case), f"at {commit.label}")
    return _other_target(context, case)


def rival_of_loader(context: Context, case: Case, asked: AskedCase) -> Rival | None:
    """The same for a loader, which has no IR to compile."""
    if commit := context.state.commit:
        with suppress(UnreadableSource):  # The verdict says that it could not be timed there.
            if earlier := commit.case(case.id, asked):
                return Rival(
                    TimedCase(commit.target(context.target), earlier), f"at {commit.label}"
                )
            commit.note_new(case.id)
    return _other_target(context, case)


def accepted_rival(context: Context, baseline: Entry, timed: Revision) -> Rival:
    """The baseline's code on tonight's target. Raises HarnessError, saying why, without it."""
    state = context.state
    try:
        repository = state.repository
    except NoRepository as error:
        raise NotInGit(f"{error}. Keep the project and its baselines in git") from None
    path = state.baselines.open_set(baseline.origin.baseline_set).path_of(baseline)
    commit = find_accepted(repository, path, baseline.case, timed, state.checkout)
    target = context.target.at(state.checkout(commit), commit[:7])
    return Rival(TimedCase(target, baseline.case), f"for the accepted code ({commit[:7]})", commit)


def revision_of(context: Context, case: Case) -> Revision:
    """What a later run needs to find today's code again. Empty where git cannot say."""
    with suppress(HarnessError):
        if case.function:
            return present_revision(context.state.repository, case)
    return Revision()


def _other_target(context: Context, case: Case) -> Rival | None:
    """Only like is timed against like. Other targets keep to their stored baselines."""
    target, rival = context.target, context.state.time_against
    if rival is None or rival == target or rival.compiler != target.compiler:
        return None
    if rival.device != target.device:
        raise HarnessError(
            f"{target.name} ({target.device}) cannot be timed against {rival.name} "
            f"({rival.device}): they need the same kind of device"
        )
    return Rival(TimedCase(rival, case), f"on {rival.name}")
