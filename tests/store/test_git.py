import subprocess
import sys

import pytest

from harness.errors import HarnessError
from harness.store.git import NoRepository, Repository
from tests.repositories import commit, git, snapshot, write


def test_a_checkout_is_whole_and_touches_nothing(tmp_path):
    top, library = tmp_path / "top", tmp_path / "library"
    commit(library, {"lib.py": "old"})
    commit(top, {".gitignore": "data/\nreports/\n__pycache__\n", "sub/m.py": "old"})
    git(top, "submodule", "add", library, "library")
    first = commit(top, {".gitattributes": "*.py export-ignore\n", "sub/é x.txt": "old"})
    commit(top / "library", {"lib.py": "new"})
    commit(top, {"sub/m.py": "new"})
    write(top, {"sub/m.py": "edited", "sub/new.py": "", "data/x": "1", "sub/__pycache__/m.pyc": ""})
    git(top, "config", "core.splitIndex", "true")
    (top / "sub/é x.txt").touch()
    before = snapshot(top)

    repository = Repository.find(top / "sub")
    root = repository.checkout(first, top / "reports/checkouts")

    assert {path.name: path.read_text() for path in root.iterdir()} == {
        "m.py": "old",
        "é x.txt": "old",
    }
    assert (root.parent / "library/lib.py").read_text() == "old"
    assert (root.parent / "data/x").read_text() == "1"
    assert not (root.parent / "reports").exists()
    changed = {path.relative_to(top).as_posix() for path in repository.changed(first)}
    assert changed == {"library", "sub/m.py", "sub/new.py"}
    assert repository.edited() == ["sub/m.py"]
    assert snapshot(top, "reports") == before


@pytest.mark.parametrize("started_from_another", [False, True])
def test_a_checkout_imports_its_own_code_through_pythonpath(tmp_path, started_from_another):
    first = commit(tmp_path, {"lib/shared_code.py": "AGE = 'old'", ".gitignore": "cache"})
    second = commit(tmp_path, {"lib/shared_code.py": "AGE = 'new'"})
    root, other = (
        Repository.find(tmp_path).checkout(c, tmp_path / "cache") for c in (first, second)
    )
    library = (other if started_from_another else tmp_path) / "lib"
    script = f"""
import sys
from harness.child.checkout import redirect_imports
sys.path.insert(0, {str(library)!r})
redirect_imports({str(root)!r})
import shared_code
print(shared_code.AGE)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "old\n"


def test_what_is_no_commit_is_a_clear_error(tmp_path):
    with pytest.raises(NoRepository):
        Repository.find(tmp_path)
    first = commit(tmp_path / "full", {"a": "1"}, "The first")
    commit(tmp_path / "full")
    git(tmp_path / "full", "tag", "-a", "v1", "-m", "v1", first)
    repository = Repository.find(tmp_path / "full")
    assert repository.resolve("v1") == repository.resolve(":/first") == first
    for ref in ("nope", "--all", "HEAD:a", "", "HEAD~1..HEAD", "f" * 40):
        with pytest.raises(HarnessError, match="is no commit"):
            repository.resolve(ref)
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{tmp_path}/full", "shallow")
    with pytest.raises(HarnessError, match="shallow clone"):
        Repository.find(tmp_path / "shallow").resolve("HEAD~1")
