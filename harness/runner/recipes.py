"""How a case is run, and what that gave."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Mapping, Sequence

from harness.errors import HarnessError
from harness.runner.targets import Target
from harness.store.arrays import pack, unpack
from harness.store.records import Case, Origin


@dataclass(frozen=True, eq=False)
class Recipe:
    steps: int = 1
    seed: int = 0
    #: Loaded before the first step.
    weights: Mapping[str, Any] | None = None
    #: One item a step, in place of the model's own inputs.
    inputs: Sequence[Any] | None = None
    #: An earlier `Execution.state`. Step numbers go on from there.
    state: bytes | None = None
    save_state: bool = False

    def __post_init__(self) -> None:
        for name, value in (("steps", self.steps), ("seed", self.seed)):
            if not isinstance(value, int) or value < 0:
                raise HarnessError(f"{name} must be a whole number, 0 or more, not {value!r}")
        if self.inputs is not None and len(self.inputs) != self.steps:
            raise HarnessError(
                f"inputs holds one item a step, but there are {len(self.inputs)} "
                f"for {self.steps} steps"
            )
        if self.weights is not None and self.state is not None:
            raise HarnessError("give weights or state, not both: a state holds its own weights")

    @cached_property
    def digest(self) -> str:
        """Of what decides the numbers, which asking for the state does not."""
        weights = None if self.weights is None else sorted(self.weights.items(), key=lambda w: w[0])
        inputs = None if self.inputs is None else list(self.inputs)
        content = pack([self.steps, self.seed, weights, inputs, self.state])
        return hashlib.sha256(content).hexdigest()[:12]


@dataclass(frozen=True, eq=False)
class Execution:
    case: Case
    origin: Origin = field(repr=False)
    recipe_digest: str
    #: One item a step.
    outputs: list[Any] = field(repr=False)
    initial_weights: dict[str, Any] = field(repr=False)
    weights: dict[str, Any] = field(repr=False)
    state: bytes | None = field(default=None, repr=False)
    #: Those of the weights that no gradient changes, such as a batch norm's running mean.
    buffers: Sequence[str] = field(default=(), repr=False)
    #: The events of compiling again between the steps, each with its failed guard and its count.
    recompiles: Sequence[Mapping[str, Any]] | None = field(default=None, repr=False)
    #: A line for each supplied weight whose values changed when it took the model's dtype.
    casts: Sequence[str] = field(default=(), repr=False)
    #: Where and how it was run, so that it can be run again.
    target: Target | None = field(default=None, repr=False)
    recipe: Recipe | None = field(default=None, repr=False)


def lossy_casts(given: Mapping[str, Any], loaded: Mapping[str, Any]) -> list[str]:
    """Describe each given weight that the model holds in another dtype, with other values."""
    import numpy as np

    lines = []
    for name in filter(loaded.__contains__, given):
        before, after = np.asarray(unpack(pack(given[name]))), np.asarray(loaded[name])
        if before.dtype == after.dtype:
            continue
        with np.errstate(all="ignore"):
            wide = complex if "c" in (before.dtype.kind, after.dtype.kind) else float
            old, new = before.astype(wide).ravel(), after.astype(wide).ravel()
            changed = (old != new) & ~(np.isnan(old) & np.isnan(new))
            if changed.any():
                worst = np.argmax(np.abs(new[changed] - old[changed]))
                lines.append(
                    f"{name}: {before.dtype} to {after.dtype} changed {changed.sum():,} of "
                    f"{old.size:,} values, at most {old[changed][worst]:.9g} to "
                    f"{new[changed][worst]:.9g}"
                )
    return lines
