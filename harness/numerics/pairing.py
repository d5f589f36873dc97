"""Finding each weight's partner through rules, and everything that has none."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Mapping, Sequence

import numpy as np

from harness.numerics.names import patterns
from harness.numerics.results import SHOWN_FAILURES, TensorResult
from harness.numerics.rules import Rule, apply
from harness.numerics.tensors import describe
from harness.text import suggestion


@dataclass
class RenamedWeights:
    """A's weights under B's names."""

    weights: dict[str, np.ndarray] = field(default_factory=dict)
    #: For each of those, the names that it came from.
    sources: dict[str, tuple[str, ...]] = field(default_factory=dict)
    problems: list[TensorResult] = field(default_factory=list)
    #: No fault, since one map may serve several models, but the likely cause of one.
    idle_rules: list[str] = field(default_factory=list)

    def add(self, name: str, array: np.ndarray, sources: tuple[str, ...]) -> None:
        earlier = self.weights.setdefault(name, array)
        first = self.sources.setdefault(name, sources)
        if earlier is not array and _content(earlier) != _content(array):
            note = f"comes from both {' + '.join(first)} and {' + '.join(sources)}, which differ"
            self.problems.append(TensorResult(name, False, note))

    def label(self, name: str) -> str:
        source = " + ".join(self.sources[name])
        return name if source == name else f"{source} -> {name}"

    def unmatched(self, b: Mapping[str, np.ndarray]) -> list[TensorResult]:
        only_a = [name for name in self.weights if name not in b]
        only_b = [name for name in b if name not in self.weights]
        # A suggestion costs a pass over every name, and a few are enough to show the pattern.
        hints = {name: suggestion(name, only_b) for name in only_a[:SHOWN_FAILURES]}
        return [
            *(TensorResult(self.label(x), False, f"only in A.{hints.get(x, '')}") for x in only_a),
            *(TensorResult(name, False, "only in B.") for name in only_b),
        ]


def without(weights: Mapping[str, np.ndarray], names: Sequence[str]) -> dict[str, np.ndarray]:
    left_out = patterns(names)
    return {k: v for k, v in weights.items() if all(p.match(k) is None for p in left_out)}


def translate(weights: Mapping[str, np.ndarray], rules: Sequence[Rule]) -> RenamedWeights:
    translation = RenamedWeights()
    taken: set[str] = set()
    for rule in rules:
        sources, targets = patterns(rule.a), patterns(rule.b)
        free = [name for name in weights if "*" not in rule.a[0] or name not in taken]
        matches = (pattern.match(name) for name in free for pattern in sources)
        groups = {tuple(p.fill(m) for p in sources): m for m in matches if m is not None}
        if not groups:
            translation.idle_rules.append(f"{rule} matched no weight of A")
        for names, values in groups.items():
            taken.update(names)
            source = " + ".join(names)
            try:
                parts = apply(rule, [weights[name] for name in names])
            except KeyError as absent:
                translation.problems.append(
                    TensorResult(source, False, f"A has no {absent.args[0]}")
                )
            except ValueError as error:
                found = ", ".join(describe(weights[name]) for name in names)
                translation.problems.append(TensorResult(source, False, f"{found}: {error}"))
            else:
                for target, part in zip(targets, parts):
                    translation.add(target.fill(values), part, names)
    for name, array in weights.items():
        if name not in taken:
            translation.add(name, array, (name,))
    return translation


def _content(array: np.ndarray) -> tuple[str, bytes]:
    return describe(array), array.tobytes()
