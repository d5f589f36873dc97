from __future__ import annotations

from pathlib import Path

import click

from harness.errors import HarnessError
from harness.settings import project_settings
from harness.store.files import write_atomically
from harness.text import printable

_STARTER = Path(__file__).with_name("starter")


@click.command("init")
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Write a first case and the settings. Nothing that exists is overwritten."""
    settings = project_settings(folder)
    cases, reports = (settings.cases, settings.reports) if settings else ("cases", "reports")
    if not all(part.isidentifier() for part in Path(cases).parts):
        raise HarnessError(f"the cases' folder, {cases!r}, must be one that Python can import")
    if settings is None:
        _append(folder / "pyproject.toml", _starter("settings.toml"))
    is_new = not (folder / cases).exists()
    for name in ("model.py", "test_first.py"):
        path = folder / cases / "first" / name
        if path.exists():
            click.echo(printable(f"kept     {path}"))
        else:
            _append(path, _starter(name).replace("CASES", ".".join(Path(cases).parts)))
    if is_new:  # Without these, pytest refuses two cases whose test files have one name.
        for package in (folder / cases, folder / cases / "first"):
            _append(package / "__init__.py", "")
    ignore = folder / ".gitignore"
    if not (ignore.exists() and f"/{reports}/".encode() in ignore.read_bytes().splitlines()):
        _append(ignore, f"/{reports}/\n")
    click.echo('\nNext: harness run\nThen: harness accept --reason "First baselines"')


def _starter(name: str) -> str:
    return (_STARTER / f"{name}.txt").read_text("utf-8")


def _append(path: Path, text: str) -> None:
    if not path.exists():
        write_atomically(path, text.encode())
        click.echo(printable(f"wrote    {path}"))
        return
    before = path.read_bytes()
    newline = b"\r\n" if b"\r\n" in before else b"\n"
    gap = b"" if not before else newline * (1 if before.endswith(b"\n") else 2)
    # Appended in place, which keeps the file's owner, mode and links.
    with open(path, "ab") as file:
        file.write(gap + text.encode().replace(b"\n", newline))
    click.echo(printable(f"added to {path}"))
