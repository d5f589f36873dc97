"""The `[tool.ir-harness]` table of `pyproject.toml`."""

from __future__ import annotations

import math
import sys
from pathlib import Path
from typing import Any, Dict, List, Optional, TypeVar

import msgspec

from harness.errors import HarnessError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

T = TypeVar("T")


class Settings(msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """Folders are relative to `root`. Tables are checked by the code that gives them meaning."""

    root: Path
    cases: str = "cases"
    baselines: str = "baselines"
    reports: str = "reports"
    timeout: float = 3600.0
    search_timeout: float = 600.0
    retries: int = 2
    retry_delay: float = 15.0
    ipus: Optional[int] = None
    custom_ops: List[str] = []
    default_targets: List[str] = []
    targets: Dict[str, Dict[str, Any]] = {}
    diff: Dict[str, Any] = {}
    health: Dict[str, Any] = {}

    def __post_init__(self) -> None:
        if not 0 < self.timeout < math.inf:
            raise ValueError(f"timeout must be a positive number of seconds, not {self.timeout}")
        for name in ("search_timeout", "retries", "retry_delay", "ipus"):
            if not 0 <= (number := getattr(self, name) or 0) < math.inf:
                raise ValueError(f"{name.replace('_', '-')} must be 0 or more, not {number}")

    @property
    def baselines_folder(self) -> Path:
        return self.root / self.baselines

    @property
    def reports_folder(self) -> Path:
        return self.root / self.reports


def find_settings(start: Path | None = None) -> Settings:
    """The nearest project with our table, else the defaults, rooted at `start`."""
    start = (start or Path.cwd()).resolve()
    found = filter(None, map(project_settings, (start, *start.parents)))
    return next(found, Settings(start))


def project_settings(folder: Path) -> Settings | None:
    table = _table(folder / "pyproject.toml")
    if table and "root" in table:
        raise HarnessError("pyproject.toml, [tool.ir-harness]: unknown field `root`")
    return None if table is None else convert_table({**table, "root": folder}, Settings)


def convert_table(table: Any, kind: type[T], name: str = "") -> T:
    """Check a table, `[tool.ir-harness.<name>]`, against the record that it should fill."""
    try:
        return msgspec.convert(table, kind, dec_hook=lambda _, value: value)
    except msgspec.ValidationError as error:
        heading = f"tool.ir-harness.{name}".rstrip(".")
        raise HarnessError(f"pyproject.toml, [{heading}]: {error}") from None


def _table(path: Path) -> dict[str, Any] | None:
    if not path.is_file():
        return None
    try:
        tools = tomllib.loads(path.read_text("utf-8-sig")).get("tool")
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise HarnessError(f"{path}: {error}") from None
    tools = tools if isinstance(tools, dict) else {}
    if "ir_harness" in tools:
        raise HarnessError(f"{path}: the table is spelt [tool.ir-harness], with a hyphen")
    table = tools.get("ir-harness")
    if table is not None and not isinstance(table, dict):
        raise HarnessError(f"{path}: tool.ir-harness must be a table")
    return table
