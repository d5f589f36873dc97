"""Every run's metrics in one SQLite file, so that they outlive the run folders."""

from __future__ import annotations

import json
import sqlite3
from contextlib import closing, contextmanager
from fnmatch import fnmatchcase
from itertools import count
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Iterable, Iterator, List, Tuple

import msgspec

from harness.errors import CorruptFile, HarnessError
from harness.ir.stats import MEASURES
from harness.store.files import read_record, write_record
from harness.store.records import FORMAT, Origin
from harness.timing.changepoints import find_changepoints

if TYPE_CHECKING:
    import pandas as pd

    from harness.store import Run

FILE_NAME = "history.sqlite"
SNAPSHOT_NAME = "history.json"
#: How many runs a report or a verdict looks back over.
RECENT_RUNS = 60
COLUMNS = ("target", "case", "metric", "run", "started", "version", "value")
BUSY_SECONDS = 120

# Points are clustered by series, so a query reads only what it shows.
_SCHEMA = (
    """CREATE TABLE sittings (id INTEGER PRIMARY KEY, run TEXT, target TEXT, started TEXT,
       version TEXT, baseline_set TEXT, hardware TEXT, UNIQUE (run, target))""",
    """CREATE TABLE series (id INTEGER PRIMARY KEY, target TEXT, "case" TEXT, metric TEXT,
       UNIQUE (metric, "case", target))""",
    """CREATE TABLE points (series INTEGER, sitting INTEGER, value REAL,
       PRIMARY KEY (series, sitting)) WITHOUT ROWID""",
    f"PRAGMA user_version = {FORMAT}",
)
#: Earlier releases neither make this table nor mind it.
_COMMITS = "CREATE TABLE IF NOT EXISTS commits (run TEXT PRIMARY KEY, hash TEXT)"


class Series(msgspec.Struct, frozen=True):
    target: str
    case: str
    metric: str
    #: Run id, start time, compiler version and value, oldest first.
    points: List[Tuple[str, str, str, float]]
    #: Indices of the points that begin a new level.
    steps: List[int]
    #: Indices of the points that were measured on other hardware than the one before.
    moves: List[int] = []
    #: A step's index, the commit of the point before it, and its own, where the two differ.
    commits: List[Tuple[int, str, str]] = []


class Snapshot(msgspec.Struct, frozen=True):
    format: int
    series: List[Series]


class History:
    """The metrics in the file at `path`, which reading never creates.

    Any number of processes may read and add at once. `frame` is public. The rest is internal.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    def add(self, run: Run) -> None:
        """A run replaces what it gave before, and a merged run what its shards gave."""
        if run.manifest.compared:  # Of a change that may never be merged.
            return
        metrics = _metrics(run)
        with self._writing() as database:
            _replace(database, run, metrics)

    def rebuild(self, runs: Iterable[Run]) -> Path | None:
        """Read the runs again, keeping those whose folders have been pruned since.

        A damaged file is set aside, never deleted, and its new path is returned.
        """
        aside = None
        try:
            with self._reading() as database:
                if database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                    raise CorruptFile(self.path)
        except CorruptFile:
            names = (self.path.with_name(f"{self.path.name}.damaged-{n}") for n in count(1))
            aside = next(name for name in names if not name.exists())
            self.path.rename(aside)
        for run in sorted(runs, key=lambda run: bool(run.manifest.merged_from)):
            self.add(run)
        return aside

    def names(self) -> list[tuple[str, str, str]]:
        """The metric, case and target of every series."""
        with self._reading() as database:
            return [row[1:] for row in _all_series(database)]

    def series(
        self, metric: str = "*", *, case: str = "*", target: str = "*", last: int | None = None
    ) -> list[Series]:
        """Each argument is a name or a shell pattern. `last` keeps that many points of each."""
        return self._select(lambda *names: all(map(matches, names, (metric, case, target))), last)

    def frame(
        self, metric: str = "*", *, case: str = "*", target: str = "*", last: int | None = None
    ) -> pd.DataFrame:
        """The history as a table.

        Args:
            metric, case, target: Each is a name or a shell pattern.
            last: Keep only this many of each series' latest points.

        Returns:
            A row for each point, with `step` true where a new level begins. It is empty if nothing
            matches, or there is no file.

        Raises:
            HarnessError: The file is damaged, or is from a newer release.

        Example:
            >>> list(History("reports/history.sqlite").frame("ops", target="torch")["value"])
            [70.0, 71.0]
        """
        import pandas as pd

        rows = [
            (series.target, series.case, series.metric, *point, index in series.steps)
            for series in self.series(metric, case=case, target=target, last=last)
            for index, point in enumerate(series.points)
        ]
        frame = pd.DataFrame(rows, columns=[*COLUMNS, "step"])
        # One by one, since pandas holds a column to its first value's number of decimals.
        moments = {text: pd.Timestamp(text) for text in frame["started"].unique()}
        frame["started"] = pd.to_datetime(frame["started"].map(moments), utc=True)
        return frame

    def recent_values(
        self, metric: str, case: str, target: str, origin: Origin, *, before: str
    ) -> list[float]:
        """The latest values from this compiler version and hardware, oldest first."""
        setting = origin.baseline_set, _hardware(origin)
        with self._reading() as database:
            found = database.execute(
                """SELECT value FROM series JOIN points ON points.series = series.id
                   JOIN sittings ON sittings.id = sitting
                   WHERE metric = ? AND "case" = ? AND series.target = ?
                   AND baseline_set = ? AND hardware = ? AND started < ?
                   ORDER BY started DESC LIMIT ?""",
                (metric, case, target, *setting, before, RECENT_RUNS),
            )
            return [value for (value,) in found][::-1]

    def _select(
        self, wanted: Callable[[str, str, str], bool], last: int | None, until: str = ""
    ) -> list[Series]:
        """The series whose metric, case and target are `wanted`, with no point after `until`."""
        with self._reading() as database:
            reader = _SeriesReader(database)
            rows = [row for row in _all_series(database) if wanted(*row[1:])]
            return [reader.series(row, last, until) for row in rows]

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        if self.path.exists():
            with self._connected() as database:
                database.execute("BEGIN")
                if self._has_schema(database):
                    yield database
                    return
        with closing(sqlite3.connect(":memory:")) as empty:
            _create_schema(empty)
            yield empty

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._connected() as database:
            # The default journal, unlike a write-ahead log, also works on a shared file system.
            database.execute("BEGIN IMMEDIATE")
            if not self._has_schema(database):
                _create_schema(database)
            database.execute(_COMMITS)
            yield database
            database.execute("COMMIT")

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(self.path, timeout=BUSY_SECONDS, isolation_level=None)
            with closing(database):
                yield database
        except (sqlite3.OperationalError, OSError) as error:
            raise HarnessError(f"Cannot use the history in {self.path}: {error}") from None
        except sqlite3.DatabaseError as error:
            cure = "Run `harness history --rebuild`."
            raise CorruptFile(f"{self.path} is damaged ({error}). {cure}") from None

    def _has_schema(self, database: sqlite3.Connection) -> bool:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise HarnessError(
                f"{self.path} has format {version}, and this ir-harness reads only {FORMAT}. "
                "Upgrade it."
            )
        if not version and database.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise HarnessError(f"{self.path} is a database, but not a history of runs")
        return bool(version)


class _SeriesReader:
    """Reads series. It loads the table `sittings`, a row for each run and target, only once."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        found = database.execute(
            "SELECT id, run, started, version, hardware FROM sittings ORDER BY started, run"
        ).fetchall()
        self.ranks = {row[0]: rank for rank, row in enumerate(found)}
        self.labels = [row[1:4] for row in found]
        self.hardware = [row[4] for row in found]
        kept = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'commits'").fetchone()
        self.commits = dict(database.execute("SELECT run, hash FROM commits")) if kept else {}

    def series(self, row: tuple[int, str, str, str], last: int | None, until: str) -> Series:
        key, metric, case, target = row
        found = self.database.execute("SELECT sitting, value FROM points WHERE series = ?", (key,))
        values = {self.ranks[sitting]: value for sitting, value in found}
        ranks = sorted(rank for rank in values if not until or self.labels[rank][1] <= until)
        ranks = ranks[-last:] if last else ranks
        hardware = [self.hardware[rank] for rank in ranks]
        steps = find_changepoints([values[rank] for rank in ranks], exact=metric in MEASURES)

        def commit(index: int) -> str:
            return self.commits.get(self.labels[ranks[index]][0], "")

        ends = [(step, commit(step - 1), commit(step)) for step in steps]
        return Series(
            target,
            case,
            metric,
            [self.labels[rank] + (values[rank],) for rank in ranks],
            steps,
            [index for index in range(1, len(ranks)) if hardware[index] != hardware[index - 1]],
            [(step, old, new) for step, old, new in ends if old and new and old != new],
        )


def matches(name: str, pattern: str) -> bool:
    """A name that holds brackets still matches itself."""
    return name == pattern or fnmatchcase(name, pattern)


def snapshot(history: History, run: Run) -> None:
    """Copy this run's recent past into its folder, so that its report needs nothing else."""
    own = {(*key, target) for target, values in _metrics(run).items() for key in values}
    found = history._select(lambda *names: names in own, RECENT_RUNS, run.manifest.started)
    # A total that has always been 0 is of something that the model does not do.
    found = [s for s in found if s.metric not in MEASURES or any(p[3] for p in s.points)]
    write_record(run.folder / SNAPSHOT_NAME, Snapshot(FORMAT, found))


def read_snapshot(run: Run) -> list[Series]:
    path = run.folder / SNAPSHOT_NAME
    return read_record(path, Snapshot).series if path.exists() else []


def _create_schema(database: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        database.execute(statement)


def _all_series(database: sqlite3.Connection) -> list[tuple[int, str, str, str]]:
    return database.execute(
        """SELECT id, metric, "case", target FROM series
           WHERE EXISTS (SELECT 1 FROM points WHERE points.series = series.id)
           ORDER BY metric, "case", target"""
    ).fetchall()


def _hardware(origin: Origin) -> str:
    return json.dumps({"device": origin.device, **origin.hardware}, sort_keys=True)


def _metrics(run: Run) -> dict[str, dict[tuple[str, str], float]]:
    """Target, then metric and case. Of several values the least counts: the tightest headroom."""
    found: dict[str, dict[tuple[str, str], float]] = {}
    for result in run.results():
        values = found.setdefault(result.target, {})
        for check in result.checks:
            for metric, value in check.metrics.items():
                key = metric, check.case or result.test
                if isfinite(value):
                    values[key] = min(value, values.get(key, value))
    return found


def _delete_run(database: sqlite3.Connection, run_id: str) -> None:
    found = database.execute("SELECT target, id FROM sittings WHERE run = ?", (run_id,))
    database.executemany(
        """DELETE FROM points
           WHERE series IN (SELECT id FROM series WHERE target = ?) AND sitting = ?""",
        found.fetchall(),
    )
    database.execute("DELETE FROM sittings WHERE run = ?", (run_id,))


def _replace(
    database: sqlite3.Connection, run: Run, metrics: dict[str, dict[tuple[str, str], float]]
) -> None:
    manifest = run.manifest
    origins = {target.name: target.origin for target in manifest.targets}
    # A value that stood twice would pass for two nights without noise.
    for replaced in (manifest.id, *manifest.merged_from):
        _delete_run(database, replaced)
    database.execute("REPLACE INTO commits VALUES (?, ?)", (manifest.id, manifest.commit))
    for target, values in metrics.items():
        origin = origins.get(target)
        facts = (origin.version, origin.baseline_set, _hardware(origin)) if origin else ("",) * 3
        sitting = database.execute(
            "INSERT INTO sittings VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (manifest.id, target, manifest.started, *facts),
        ).lastrowid
        database.executemany(
            'INSERT OR IGNORE INTO series (metric, "case", target) VALUES (?, ?, ?)',
            [(*key, target) for key in values],
        )
        database.executemany(
            """INSERT INTO points
               SELECT id, ?, ? FROM series WHERE metric = ? AND "case" = ? AND target = ?""",
            [(sitting, value, *key, target) for key, value in values.items()],
        )
