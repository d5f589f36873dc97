"""Checks on how often a model was compiled again while its steps ran."""

from __future__ import annotations

from typing import Any, Iterator, Mapping, Optional, Sequence

from harness.store.records import Check, CheckKind, Status
from harness.text import plural

#: The events, each with its failed guard. None from a compiler that never compiles again.
Recompiles = Optional[Sequence[Mapping[str, Any]]]
#: Under this key a numerics or timing baseline keeps its count. Older ones have none.
KEY = "recompiles"


def total(events: Recompiles) -> int | None:
    return None if events is None else sum(event["count"] for event in events)


def repeated(case: str, events: Recompiles) -> Iterator[Check]:
    """A guard that fails once is how Dynamo learns what varies. One that fails again is a fault."""
    if events and any(event["count"] > 1 for event in events):
        yield _check(Status.WARNING, case, events, "")


def beyond(case: str, events: Recompiles, before: int | None, advice: str) -> Iterator[Check]:
    """Fails if there were more than `before`, where that is known."""
    if events and before is not None and (total(events) or 0) > before:
        yield _check(Status.FAILED, case, events, f", up from {before}", advice)


def _check(
    status: Status, case: str, events: Sequence[Mapping[str, Any]], change: str, *advice: str
) -> Check:
    worst = sorted(events, key=lambda event: -event["count"])
    lines = [
        f"{event['file']}:{event['line']} in {event['scope'] or 'the model'}, "
        f"{plural(event['count'], 'time')}: {event['reason']}"
        for event in worst
    ]
    count = plural(total(events) or 0, "recompile")
    summary = f"{count} while steps ran{change}; the guard that failed: {worst[0]['reason']}"
    return Check(CheckKind.RECOMPILES, status, summary, case, "\n".join([*lines, *advice]).strip())
