"""Errors that PopART should never make."""

from __future__ import annotations

from typing import Iterator

from harness.ir import Op, Program, Tensor
from harness.ir.costs import copy_sources, home_ipu
from harness.ir.printing import mention
from harness.ir.rules import Fault, HealthRule, RuleSeverity


def _unrestored_stashes(program: Program) -> Iterator[Fault]:
    for stash in program.stash_buffers:
        if not stash.restores:
            summary = (
                f"{stash.tensor.name} is stashed by {mention(stash.writes[0])}, never restored"
            )
            buffers = [t for op in stash.writes for t in (*op.inputs[:1], *op.outputs)]
            yield Fault(summary, stash.writes, buffers)


def _missing_copies(program: Program) -> Iterator[Fault]:
    for tensor in program.tensors:
        uses = [(op, ipu) for op in tensor.consumers if (ipu := _read_on(op, tensor)) is not None]
        home = (
            None
            if tensor.producer and tensor.producer.traits.spans_ipus
            else home_ipu(tensor.producer)
        )
        if home is None and uses:
            home = uses[0][1]  # A weight or an input lives where it is first read.
        strays = [(op, ipu) for op, ipu in uses if ipu != home]
        if strays:
            op, ipu = strays[0]
            summary = f"{tensor.name} is on IPU {home}, but {mention(op)} reads it on IPU {ipu}"
            ops = [tensor.producer, *(op for op, _ in strays)]
            yield Fault(f"{summary} without a copy", dict.fromkeys(filter(None, ops)), [tensor])


def _read_on(op: Op, tensor: Tensor) -> int | None:
    if op.family == "copy":
        return copy_sources(op)[op.inputs.index(tensor)]
    return None if op.traits.spans_ipus else op.ipu


def _early_uses(program: Program) -> Iterator[Fault]:
    if not (program.scheduled and program.reordered):
        return
    by_name = {tensor.name: tensor for tensor in program.tensors}
    for graph, ops in program.graphs.items():
        made_at = {out.name: (place, op) for place, op in enumerate(ops) for out in op.outputs}
        for place, op in enumerate(ops):
            for name in dict.fromkeys(operand.name for operand in op.inputs):
                if name in made_at and made_at[name][0] > place:
                    later, producer = made_at[name]
                    tensor = by_name.get(name, Tensor(name))
                    yield Fault(
                        f"{op.type} reads {name} at position {place} of {graph}, "
                        f"before {producer.type} makes it at position {later}",
                        filter(None, [tensor.producer, *tensor.consumers[:1]]),
                    )


RULES = {
    "unrestored-stash": HealthRule(RuleSeverity.ERROR, _unrestored_stashes),
    "missing-copy": HealthRule(RuleSeverity.ERROR, _missing_copies),
    "use-before-producer": HealthRule(RuleSeverity.ERROR, _early_uses),
}
