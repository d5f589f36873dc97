"""Finding a baseline's code in real repositories."""

import pytest

from harness.store import identify
from harness.store.accepted import NotInGit, Revision, find_accepted, present_revision
from harness.store.git import Repository
from tests.repositories import commit, git, write

MODEL = "from layers import depth\n\ndef net():\n    return depth(), open('sizes.json')\n"
BASELINE = "baselines/timing.json"


def layers(depth):
    return {"project/layers.py": f"def depth():\n    return {depth}\n"}


def sizes(width):
    return {"project/sizes.json": f"[{width}]"}


class Project:
    """It is in a subfolder of its repository."""

    def __init__(self, top):
        self.top, self.checkouts = top, top.parent / "checkouts"
        self.first = commit(top, {"project/model.py": MODEL, **layers(1), **sizes(8), "README": ""})

    def time(self):
        root = self.top / "project"
        self.case = identify(root, "model:net", {})
        self.timed = present_revision(Repository.find(root), self.case)

    def accept(self):
        self.time()
        write(self.top / "project", {BASELINE: str(self.timed)})

    def find(self, top=None):
        root = (top or self.top) / "project"
        repository = Repository.find(root)

        def checkout(commit):
            return repository.checkout(commit, self.checkouts)

        return find_accepted(repository, root / BASELINE, self.case, self.timed, checkout)

    def clone(self, *options):
        git(self.top.parent, "clone", "-q", *options, self.top.as_uri(), "clone")
        return self.top.parent / "clone"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "top")


def test_the_commit_that_was_timed_is_found_whatever_came_with_the_baseline(project):
    project.accept()
    commit(project.top, sizes(9))
    commit(project.top, layers(22))
    assert project.find() == project.first


def test_a_released_baseline_is_found_at_its_own_commit(project):
    project.accept()
    project.timed, accepted = Revision(), commit(project.top)
    commit(project.top, sizes(9))
    assert project.find() == accepted


@pytest.mark.parametrize("rewrite", ["squash", "rebase"])
def test_it_survives_a_rewritten_branch(project, rewrite):
    top = project.top
    git(top, "checkout", "-qb", "faster")
    commit(top, layers(22))
    project.accept()
    commit(top)
    git(top, "checkout", "-q", "main")
    commit(top, {"project/other.py": "x = 1"})
    if rewrite == "squash":
        git(top, "merge", "--squash", "faster")
        commit(top)
    else:
        git(top, "cherry-pick", "main..faster")
    accepted = git(top, "rev-parse", "HEAD")
    commit(top, layers(333))
    assert project.find(project.clone("--single-branch")) == accepted


@pytest.mark.parametrize("edit", [layers(22), sizes(9)], ids=["helper", "data"])
@pytest.mark.parametrize("together", [True, False])
def test_edits_that_were_accepted_are_found_once_they_are_committed(project, edit, together):
    write(project.top, edit)
    project.accept()
    with pytest.raises(NotInGit, match="Commit the baseline together with the code"):
        project.find()
    if not together:
        git(project.top, "add", f"project/{BASELINE}")
        git(project.top, "commit", "-qm", "Accept")
    accepted = commit(project.top)
    commit(project.top, {**layers(333), **sizes(10)})
    assert project.find() == accepted


def test_an_uncommitted_baseline_of_committed_code_is_found(project):
    write(project.top, {"README": "An edit that no model reads"})
    project.accept()
    write(project.top, layers(22))
    assert project.find() == project.first


def test_code_that_was_never_committed_is_not_guessed(project):
    write(project.top, layers(22))
    project.accept()
    latest = commit(project.top, layers(333))
    with pytest.raises(NotInGit, match=f"neither {latest[:7]}, which last changed the baseline"):
        project.find()


@pytest.mark.parametrize("depth", [1, 3])
def test_a_shallow_clone_serves_only_if_it_reaches_the_baseline(project, depth):
    project.accept()
    commit(project.top)
    commit(project.top, sizes(9))  # Its source digest is the baseline's too.
    clone = project.clone(f"--depth={depth}")
    if depth == 3:
        assert project.find(clone) == project.first
    else:
        with pytest.raises(NotInGit, match="git fetch --unshallow"):
            project.find(clone)
