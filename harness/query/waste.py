"""Work and memory that a program could do without. Each fault comes with its cost."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Iterator

from harness.ir.costs import flops, runs
from harness.ir.model import Op, Program, Tensor
from harness.ir.printing import form
from harness.ir.stashes import find_stashes
from harness.query.criteria import plain_dtype
from harness.query.flow import earlier_forms, families_through, users
from harness.query.found import abridged
from harness.query.pipeline import Copy, find_copies
from harness.query.wording import mention, place
from harness.text import plural, quantity, size

if TYPE_CHECKING:
    from harness.query.health import Fault

# PopART does not mark constants, but the builder names them after the op that made them.
_CONSTANT_NAME = re.compile(r"(^|/)Constant(:\d+|/|$)")
_VIEWS = families_through("views")
_MOVES = families_through(("views", "copies"))
_HALF = ("float16", "bfloat16")


def pipelined_constants(program: Program) -> Iterator[Fault]:
    """Each IPU could hold its own copy of a constant."""
    carriers: dict[Tensor, list[tuple[bool, Op, int]]] = {}
    payloads = [(True, s.tensor, s.writes[0], s.bytes) for s in find_stashes(program) if s.writes]
    payloads += [(False, copy.tensor, copy.op, copy.bytes) for copy in find_copies(program)]
    for is_stash, tensor, op, cost in payloads:
        first = earlier_forms(tensor, _MOVES)[-1]
        if first.producer is None and (
            first.role == "constant" or _CONSTANT_NAME.search(first.name)
        ):
            carriers.setdefault(first, []).append((is_stash, op, cost))
    for constant, uses in carriers.items():
        stashed = [cost for is_stash, _, cost in uses if is_stash]
        copied = [cost for is_stash, _, cost in uses if not is_stash]
        costs = [f"{plural(len(stashed), 'stash', 'stashes')} ({size(sum(stashed))})"] * bool(
            stashed
        )
        costs += [
            f"{plural(len(copied), 'copy', 'copies')} ({size(sum(copied))} a micro batch)"
        ] * bool(copied)
        yield (
            f"{constant.name} {form(constant)} looks like a constant, "
            f"yet takes {' and '.join(costs)}",
            sorted((op for _, op, _ in uses), key=lambda op: op.index),
            sum(stashed) + sum(copied),
        )


def relayed_copies(program: Program) -> Iterator[Fault]:
    relays: dict[Tensor, list[Copy]] = {}
    for copy in find_copies(program):
        arrived = dict(zip(copy.op.inputs, copy.op.outputs)).get(copy.tensor)
        if arrived and {op.family for op in users(arrived, _VIEWS)} == {"copy"}:
            relays.setdefault(earlier_forms(copy.tensor, _MOVES)[-1], []).append(copy)
    for tensor, copies in relays.items():
        ipus = ", ".join(str(copy.destination) for copy in copies)
        which = "IPU {}, which only passes" if len(copies) == 1 else "IPUs {}, which only pass"
        cost = sum(copy.bytes for copy in copies)
        yield (
            f"{tensor.name} {form(tensor)} is copied to {which.format(ipus)} it on "
            f"({size(cost)} a micro batch)",
            [copy.op for copy in copies],
            cost,
        )


def undone_casts(program: Program) -> Iterator[Fault]:
    for op in program.ops:
        if op.family != "cast" or not op.inputs or op.cadence == "ramp":
            continue
        between = earlier_forms(op.inputs[0], _VIEWS)[-1]
        first = between.producer
        if first is None or first.family != "cast" or not first.inputs:
            continue
        start, middle = plain_dtype(first.inputs[0].dtype), plain_dtype(between.dtype)
        # A trip through another kind of number, such as int32 or bool, is arithmetic.
        if start == _target(op) != middle and _kind(start) == _kind(middle):
            cost = between.bytes + first.inputs[0].bytes
            yield (
                f"{mention(op)} undoes {mention(first)}: {start} to {middle} and back "
                f"({size(cost)} written)",
                [first, op],
                cost,
            )


def float32_matmuls(program: Program) -> Iterator[Fault]:
    """In a model of which most products, or most of the weights and inputs, are 16-bit."""
    products = [op for op in program.ops if op.family == "matmul" and op.inputs and runs(op)]
    wide = [op for op in products if plain_dtype(op.inputs[0].dtype) == "float32"]
    if wide and (2 * len(wide) <= len(products) or _is_stored_in_half(program)):
        cost = sum(tensor.bytes for op in wide for tensor in op.inputs) // 2
        work, whole = (sum(flops(op) * runs(op) for op in ops) for ops in (wide, products))
        yield (
            f"{len(wide):,} of {plural(len(products), 'matrix product')} in a 16-bit model "
            f"{'is' if len(wide) == 1 else 'are'} float32 ({quantity(work)} of {quantity(whole)} "
            f"FLOPs, and {size(cost)} more to read): {abridged([place(op) for op in wide])}",
            wide,
            cost,
        )


def _is_stored_in_half(program: Program) -> bool:
    # Optimiser state, named like `Accl1___weight`, is often float32 in a 16-bit model.
    stored = [t for t in program.tensors if t.producer is None and "___" not in t.name]
    half = sum(t.elements for t in stored if plain_dtype(t.dtype) in _HALF)
    return half > sum(t.elements for t in stored if plain_dtype(t.dtype) == "float32")


def _target(cast: Op) -> str:
    return plain_dtype(cast.outputs[0].dtype if cast.outputs else None)


def _kind(dtype: str) -> str:
    return "float" if "float" in dtype else "int" if "int" in dtype else dtype
