"""How often an op runs, and what it sends between IPUs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterable, Iterator

from harness.ir.model import Cadence, Op, Tensor


@dataclass(frozen=True)
class Copy:
    """One tensor going from one IPU to another. One op can carry several."""

    tensor: Tensor
    source: int | None
    destination: int | None
    op: Op

    @property
    def bytes(self) -> int:
        return self.tensor.bytes


def runs(op: Op) -> int:
    """How often the op runs at its cadence: the trips of the model's own loops around it."""
    count, region = int(op.cadence != Cadence.RAMP), op.region
    while region:
        if region.trips is not None and not region.is_step_loop:
            count *= region.trips
        region = region.owner.region
    return count


def find_copies(ops: Iterable[Op]) -> Iterator[Copy]:
    """Without those that fill and drain a pipeline."""
    for op in ops:
        if op.family == "copy" and op.cadence != Cadence.RAMP:
            for tensor, source in zip(op.inputs, copy_sources(op)):
                yield Copy(tensor, source, home_ipu(op), op)


def copy_sources(op: Op) -> tuple[int | None, ...]:
    """The IPU that each input of a copy comes from. Its own attribute lists each IPU once."""
    sources = op.attributes.get(op.traits.route[0]) if op.traits.route else None
    if isinstance(sources, tuple) and len(sources) == 1:
        return sources * len(op.inputs)
    return tuple(home_ipu(tensor.producer) for tensor in op.inputs)


def home_ipu(op: Op | None) -> int | None:
    """Where the op's outputs live."""
    if op is None:
        return None
    return op.attributes.get(op.traits.route[1], op.ipu) if op.traits.route else op.ipu
