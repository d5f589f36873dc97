"""Reads a project's git history. Nothing here writes to the working tree or to `.git`."""

from __future__ import annotations

import os
import shutil
import subprocess
from functools import cached_property
from pathlib import Path
from typing import Iterable, Iterator, Mapping

from harness.child.checkout import WORKING_TREE, find_checkout
from harness.errors import HarnessError
from harness.store.locks import locked

#: Each of these would have a private index write beside the real one.
_PLAIN_INDEX = ("-c", "core.splitIndex=false", "-c", "core.fsmonitor=false")
#: A hook sets these, and they would point a submodule's commands at its parent.
_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
#: Made from the source beside them, so each checkout needs its own.
_CACHES = {"__pycache__", ".pytest_cache"}
DEEPEN = "This is a shallow clone: `git fetch --unshallow`, or in GitHub Actions `fetch-depth: 0`"


class NoRepository(HarnessError):
    """The project is not under git, or git cannot be run."""


class Repository:
    """The repository whose top folder is `top`, with the project in `root`."""

    def __init__(self, top: Path, root: Path) -> None:
        self.top, self.root = top, root

    @classmethod
    def find(cls, root: Path) -> Repository:
        """From within a checkout too."""
        root = root.resolve()
        if found := find_checkout(root):
            root = found[1] / root.relative_to(found[0])
        try:
            top = cls(root, root)._git("rev-parse", "--show-toplevel")
        except HarnessError as error:
            raise NoRepository(f"{root} has no git history to read ({error})") from None
        return cls(Path(top.rstrip("\n")), root)

    @cached_property
    def shallow(self) -> bool:
        return self._git("rev-parse", "--is-shallow-repository").strip() == "true"

    def resolve(self, ref: str) -> str:
        """The full hash of the commit that a branch, tag or other revision names."""
        try:
            if not ref.startswith("-"):
                # In two steps, since a suffix would become part of a search such as ":/fix".
                named = self._git("rev-parse", "--verify", ref).strip()
                return self._git("rev-parse", "--verify", f"{named}^{{commit}}").strip()
        except HarnessError:
            pass
        cure = DEEPEN if self.shallow else "Is it misspelt, or not fetched yet?"
        raise HarnessError(f"{ref!r} is no commit of the repository in {self.top}. {cure}")

    def describe(self, commit: str) -> str:
        """Its short hash and subject."""
        return self._git("log", "-1", "--no-show-signature", "--format=%h %s", commit).strip()

    def parents(self, commit: str) -> list[str]:
        return self._git("rev-parse", f"{commit}^@").split()

    def is_ancestor(self, earlier: str, later: str) -> bool:
        return not self._git("rev-list", "-1", earlier, f"^{later}")

    def commits_changing(self, path: Path) -> list[str]:
        """Newest first, from HEAD back. Empty for a path outside the repository."""
        path = (self.root / path).resolve()
        if self.top not in (path, *path.parents):
            return []
        return self._git("rev-list", "--ignore-missing", "HEAD", "--", str(path)).split()

    def suspects(self, bad: str, good: Iterable[str]) -> list[str]:
        """What `bad` has and no good commit has, itself included. The first halves them best."""
        lines = self._git("rev-list", "--bisect-all", bad, *(f"^{each}" for each in good))
        return [line.split()[0] for line in lines.splitlines()]

    def changed(self, before: str, after: str | None = None) -> list[Path]:
        """The files that differ between two commits, or between one and the working tree."""
        diff = ("diff-tree", "-r", "--name-only", "-z", before, after or "HEAD")
        names = self._git(*diff).split("\0") + ([] if after else self.edited(untracked=True))
        return [self.top / name for name in dict.fromkeys(names) if name]

    def edited(self, *, untracked: bool = False) -> list[str]:
        """The files that differ from HEAD's, relative to `top`."""
        # `git diff` would write to the index.
        which = f"--untracked-files={'all' if untracked else 'no'}"
        entries = self._git("status", "--porcelain", "--no-renames", "-z", which).split("\0")
        return [entry[len("XY ") :] for entry in entries if entry]

    def blob_hash(self, name: str) -> str:
        """Of a file as it is now, or "" if it is gone."""
        return self._git("hash-object", "--", name).strip() if (self.top / name).is_file() else ""

    def count_matching(self, commit: str, hashes: Mapping[str, str]) -> int:
        """How many of these files have their `blob_hash` in a commit."""
        tree = self._tree(commit, "--", *hashes) if hashes else ()
        blobs = {name: blob for kind, blob, name in tree if kind == "blob"}
        return sum(blobs.get(name, "") == blob for name, blob in hashes.items())

    def checkout(self, commit: str, cache: Path) -> Path:
        """The project's root as it was at a commit, in a folder under `cache`.

        What git ignores, such as data and built libraries, is linked from the working tree.
        """
        cache = cache.resolve()
        folder = cache / commit[:12]
        with locked(cache / f"{folder.name}.lock"):
            if not folder.exists():
                draft = folder.with_suffix(".partial")
                shutil.rmtree(draft, ignore_errors=True)
                self._export(commit, draft)
                self._link_ignored(draft)
                (draft / WORKING_TREE).write_bytes(bytes(self.top))
                draft.rename(folder)
        return folder / self.root.relative_to(self.top)

    def _tree(self, *arguments: str) -> Iterator[tuple[str, str, str]]:
        """The type, hash and name of each entry that `git ls-tree` lists."""
        for entry in filter(None, self._git("ls-tree", "-z", *arguments).split("\0")):
            fields, _, name = entry.partition("\t")
            _, kind, object_hash = fields.split()
            yield kind, object_hash, name

    def _export(self, commit: str, folder: Path) -> None:
        """Through an index of its own: `git archive` leaves out what is marked export-ignore."""
        folder.mkdir(parents=True, exist_ok=True)
        index = folder / ".harness-index"
        self._git(*_PLAIN_INDEX, "read-tree", commit, index=index)
        self._git(*_PLAIN_INDEX, f"--work-tree={folder}", "checkout-index", "-a", index=index)
        index.unlink()
        for kind, pinned, name in self._tree("-r", commit):
            if kind == "commit" and (self.top / name / ".git").exists():  # A submodule.
                Repository(self.top / name, self.top / name)._export(pinned, folder / name)

    def _link_ignored(self, folder: Path) -> None:
        ignored = ("ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z")
        names = [Path(name) for name in self._git(*ignored).split("\0") if name]
        for name in names:
            link, real = folder / name, self.top / name
            if _CACHES & set(name.parts) or name.suffix == ".pyc" or real in folder.parents:
                continue
            if not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(real)

    def _git(self, *arguments: str, index: Path | None = None) -> str:
        env = {name: value for name, value in os.environ.items() if name not in _LOCATIONS}
        env.update(GIT_OPTIONAL_LOCKS="0", GIT_LITERAL_PATHSPECS="1")
        if index:
            env["GIT_INDEX_FILE"] = str(index)
        try:
            done = subprocess.run(["git", *arguments], cwd=self.top, env=env, capture_output=True)
        except OSError as error:
            raise HarnessError(f"cannot run git: {error.strerror}") from None
        if done.returncode:
            raise HarnessError("git: " + " ".join(os.fsdecode(done.stderr).split()))
        return os.fsdecode(done.stdout)
