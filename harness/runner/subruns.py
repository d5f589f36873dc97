"""Starts pytest on the project as it was at a commit, or as it is, for another command's use."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Dict, Iterable, List, Sequence

import msgspec

from harness.child.checkout import find_checkout
from harness.enums import StrEnum
from harness.errors import HarnessError
from harness.settings import Settings, project_settings
from harness.store import Run
from harness.store.files import write_atomically
from harness.store.footprint import Footprint, footprint, joined

LISTING = "listing.json"
#: Ours are imported before the project is on the path: an old commit may have its own of them.
_PYTEST = "import sys; del sys.path[0]; import harness, pytest, pytest_ir_harness; pytest.main()"


class Purpose(StrEnum):
    #: Each test runs until it needs a compiler, to see which cases it asks for.
    LIST = "list"
    #: To keep what the tests would offer as baselines.
    BASELINES = "baselines"
    JUDGE = "judge"


class Job(msgspec.Struct, frozen=True):
    purpose: Purpose
    #: The project's root in the working tree, and the one whose tests are to run.
    today: str
    root: str
    #: For all that it writes.
    folder: str
    targets: List[str]
    #: Files, folders or test ids, relative to the root.
    tests: List[str]
    #: The root from which models are taken, if it is not that of the tests.
    source: str = ""
    #: A commit to time against, and whether it stands for the other baselines too.
    rival: str = ""
    rival_is_baseline: bool = False

    def settings(self) -> Settings:
        today = Path(self.today)
        settings = settings_at(Path(self.root), project_settings(today) or Settings(today))
        baselines = settings.baselines_folder
        if self.purpose == Purpose.BASELINES:  # A failed comparison would cut the test short.
            baselines = Path(self.folder, "none")
        elif self.purpose == Purpose.JUDGE and not baselines.exists():
            baselines = today / settings.baselines
        return msgspec.structs.replace(
            settings, baselines=str(baselines), reports=self.folder, search_timeout=0
        )


class AskedCase(msgspec.Struct, frozen=True):
    function: str
    #: Without defaults, which are each commit's own.
    given: Dict[str, Any]


class ListedTest(msgspec.Struct, frozen=True):
    target: str
    fixtures: List[str]
    #: By id: those that it asked for before it needed a compiler.
    cases: Dict[str, AskedCase]
    footprint: Footprint


def settings_at(root: Path, today: Settings) -> Settings:
    """Today's settings, but for what another commit says itself about compiling and judging."""
    own = project_settings(root) or today
    theirs = {name: getattr(own, name) for name in ("baselines", "custom_ops", "diff", "health")}
    targets = {**today.targets, **own.targets}
    return msgspec.structs.replace(today, root=root, targets=targets, **theirs)


def case_footprint(settings: Settings, target: str, texts: Iterable[str]) -> Footprint:
    """Of the functions that the texts name, with the settings that compile and examine them."""
    tables = settings.targets.get(target), settings.health, settings.custom_ops
    return joined([footprint(settings.root, texts)], tables)


def list_tests(job: Job, options: Sequence[str] = ()) -> dict[str, ListedTest]:
    """The tests that use our fixtures, by id. One that cannot be collected is left out."""
    log = _pytest(job, options)
    if not (listing := Path(job.folder, LISTING)).exists():
        raise HarnessError(f"pytest could not list the tests: {_last_words(log)}")
    return msgspec.json.decode(listing.read_bytes(), type=Dict[str, ListedTest])


def run_tests(job: Job, options: Sequence[str] = ()) -> Run:
    log = _pytest(job, options)
    try:
        return Run(Path(job.folder, "run"))
    except HarnessError:
        raise HarnessError(f"pytest did not start: {_last_words(log)}") from None


def _pytest(job: Job, options: Sequence[str]) -> Path:
    """Gives the path of what it printed."""
    root, folder = Path(job.root), Path(job.folder)
    if not root.is_dir():
        raise HarnessError("the project's folder does not exist there")
    write_atomically(folder / "job.json", msgspec.json.encode(job))
    (folder / LISTING).unlink(missing_ok=True)
    command = [
        *(sys.executable, "-c", _PYTEST, "-p", "harness.plugin.subrun", *options),
        *(f"--harness-job={folder / 'job.json'}", f"--rootdir={root}", f"--confcutdir={root}"),
        f"--override-ini=cache_dir={folder / 'cache'}",
        "-Wignore::pytest.PytestAssertRewriteWarning",
    ]
    env = {name: value for name, value in os.environ.items() if "PYTEST_XDIST" not in name}
    if found := find_checkout(root):  # Or a test's own git commands would find the working tree.
        env["GIT_CEILING_DIRECTORIES"] = str(found[0].parent)
    with (folder / "log.txt").open("wb") as log:
        subprocess.run(command, cwd=root, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    return folder / "log.txt"


def _last_words(log: Path) -> str:
    return " ".join(log.read_text("utf-8", errors="replace").strip().splitlines()[-4:])
