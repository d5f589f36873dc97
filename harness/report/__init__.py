"""Reports for people and for CI, built from a run folder and nothing else."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.report.signoff import SignOff
    from harness.store import Run

__all__ = ["write_reports"]


def write_reports(run: Run) -> list[SignOff]:
    """Write `junit.xml`, `summary.md` and `index.html` into the run's folder. Gives its sign-offs.

    The run need not have finished. The page, which has most to read, comes last, and the
    summary then gains its sign-offs.
    """
    from harness.report.junit import junit
    from harness.report.outcome import RunOutcome
    from harness.report.run_page import run_page
    from harness.report.summary import summary
    from harness.store.files import write_atomically, write_text

    outcome = RunOutcome(run)
    write_atomically(run.folder / "junit.xml", junit(outcome))
    write_text(run.folder / "summary.md", summary(outcome))
    page, sign_offs = run_page(run, outcome)
    write_text(run.folder / "index.html", page)
    if sign_offs:
        write_text(run.folder / "summary.md", summary(outcome, sign_offs))
    return sign_offs
