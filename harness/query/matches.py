"""What `find` gives."""

from __future__ import annotations

from typing import Any, Callable, Hashable, Iterable, Union

from harness.errors import QueryError
from harness.ir.criteria import check_choice
from harness.ir.model import Op, Tensor
from harness.ir.printing import place, placement
from harness.query.answers import Found, joined
from harness.query.selection import Ops, in_order, op_fields

Matched = Union[Op, Tensor]


class Match:
    """One place where a pattern matched."""

    def __init__(
        self, root: Op, ops: Iterable[Op], captures: dict[str, list[Matched]] | None = None
    ) -> None:
        #: The last op, whose result is the pattern's.
        self.root = root
        #: Every op that the pattern names, in order. Views that it looked through are left out.
        self.ops = tuple(in_order(ops))
        self._captures = captures or {}

    def __getitem__(self, name: str) -> Any:
        """The op or tensor captured as `name`. None if that part of the pattern was not used."""
        check_choice("capture", name, self._captures)
        items = self._captures[name]
        if len(items) > 1:
            raise QueryError(f"{name!r} captured {len(items)} things. Use matches.ops({name!r}).")
        return items[0] if items else None

    def latest(self, name: str) -> Any:
        """For the library's own conditions, which a larger pattern may have met before."""
        return self._captures[name][-1]

    def __repr__(self) -> str:
        return f"<Match of {len(self.ops)} ops, ending at {self.root!r}>"


class Matches(Found[Match]):
    """One match for each op at which the pattern ends."""

    _NOUNS = ("match", "matches")
    #: Explains the nearest miss, given the matches and the scopes to look in first.
    _near_misses: Callable[[tuple[Match, ...], set[str]], list[str]] | None = None

    def ops(self, capture: str | None = None) -> Ops:
        """The ops of all the matches, or only those captured under one name."""
        __tracebackhide__ = True
        if capture is None:
            ops = [op for match in self for op in match.ops]
        else:
            check_choice("capture", capture, self[0]._captures)
            items = [item for match in self for item in match._captures[capture]]
            ops = [item for item in items if isinstance(item, Op)]
            if len(ops) < len(items):
                raise QueryError(f"{capture!r} captures a tensor. Use match[{capture!r}].")
        return Ops(
            self._program,
            in_order(ops),
            f"{capture or 'ops'} of ({self._question})",
            lambda program: self._ask(program).ops(capture),  # type: ignore[attr-defined]
            self,
        )

    def _fields(self) -> dict[str, Callable[[Match], Any]]:
        def of_root(read: Callable[[Op], Any]) -> Callable[[Match], Any]:
            return lambda match: read(match.root)

        return {name: of_root(read) for name, read in op_fields(self._program).items()}

    def _describe(self, match: Match) -> tuple[str, str]:
        root = match.root
        what = f"{len(match.ops)} ops ending in {root.type}"
        return joined(what, placement(root.ipu, root.stage, root.phase)), place(root)

    def _likeness(self, match: Match) -> tuple[Hashable, Hashable]:
        root = match.root
        return (root.base_type, root.ipu, root.stage), root.scope

    def _advice(self, before: Found[Match] | None) -> list[str]:
        gone = [] if before is None else self._changes_since(before)[1]
        if self._near_misses is None or (self.items and before is not None and not gone):
            return []
        return self._near_misses(self.items, {match.root.scope for match in gone})
