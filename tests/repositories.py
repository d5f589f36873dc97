"""Small git repositories for tests."""

import subprocess
import textwrap


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    options = (*identity, "-c", "commit.gpgsign=false", "-c", "protocol.file.allow=always")
    command = ["git", *options, *map(str, arguments)]
    return subprocess.run(
        command, cwd=folder, check=True, text=True, capture_output=True
    ).stdout.strip()


def write(folder, files):
    """None removes a file."""
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if text is None else path.write_text(textwrap.dedent(text))


def commit(folder, files=None, message="Edit"):
    """Write the files, commit everything, and give the hash. The first call starts a repository."""
    folder.mkdir(parents=True, exist_ok=True)
    write(folder, files or {})
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", message)
    return git(folder, "rev-parse", "HEAD")


def snapshot(folder, *left_out):
    """Every file's bytes, those in .git too."""
    paths = [path for path in folder.rglob("*") if path.is_file()]
    skipped = {"__pycache__", ".pytest_cache", *left_out}
    return {p: p.read_bytes() for p in paths if not skipped & set(p.relative_to(folder).parts)}
