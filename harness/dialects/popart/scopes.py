"""Module paths, from PopART's names.

A called graph has the names of one call site: layer 1's call runs ops named after layer 0. The
tensors that cross each call show how to translate them.
"""

from __future__ import annotations

from collections import Counter
from functools import cached_property, lru_cache
from typing import Dict, Iterable

from harness.dialects.popart.schema import RawOp


def written_scope(op: RawOp, prefix_length: int) -> str:
    """From the op's name or, for the many ops that have none, its output's."""
    scope = op.name and _folder(op.name)
    if scope or not op.outputs:
        return scope
    return tensor_scope(op.outputs[0].name[prefix_length:])


@lru_cache(maxsize=4096)
def tensor_scope(name: str) -> str:
    """`Gradient___layers/0/Add:0/2` was made in `layers/0`; `input/2` is just the third input."""
    return "" if name.startswith("input/") else _folder(name)


def _folder(name: str) -> str:
    return name.rpartition("___")[2].partition(":")[0].rpartition("/")[0]


class Translation(Dict[str, str]):
    """From the scopes written in a body to those of one call site, filled in on demand."""

    def __init__(
        self,
        outputs: Iterable[tuple[str, str]],
        inputs: Iterable[tuple[str, str]],
        outer: Translation | None,
    ) -> None:
        """Each pair is a tensor's name in the body and at the site."""
        self.outputs, self.inputs, self.outer = outputs, inputs, outer

    @cached_property
    def renames(self) -> dict[str, str]:
        """Lazy, as most calls are the optimiser's, whose ops have no scope."""
        outputs, inputs = list(self.outputs), list(self.inputs)
        if all(in_body == at_site for in_body, at_site in outputs + inputs):
            return {}
        # An output was made in the body; an input only says what came before it.
        return {**_renames(inputs), **_renames(outputs)}

    def __missing__(self, scope: str) -> str:
        own = self._rename(scope)
        self[scope] = own if self.outer is None else self.outer[own]
        return self[scope]

    def _rename(self, scope: str) -> str:
        prefix = scope
        while prefix:
            if prefix in self.renames:
                return (self.renames[prefix] + scope[len(prefix) :]).lstrip("/")
            prefix = prefix.rpartition("/")[0]
        return scope


def _renames(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    scopes = [(tensor_scope(in_body), tensor_scope(at_site)) for in_body, at_site in pairs]
    return _most_voted(tuple(scopes))


@lru_cache(maxsize=4096)
def _most_voted(scopes: tuple[tuple[str, str], ...]) -> dict[str, str]:
    votes: Counter[tuple[str, str]] = Counter()
    for old, new in scopes:
        while old and new:
            votes[old, new] += 1
            (old, _, old_last), (new, _, new_last) = old.rpartition("/"), new.rpartition("/")
            if old_last != new_last:
                break
    return dict(pair for pair, _ in reversed(votes.most_common()))
