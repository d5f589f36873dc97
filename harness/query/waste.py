"""Work and memory that a program could do without. Each fault comes with its cost."""

from __future__ import annotations

from typing import Iterator

from harness.ir import Op, Program, Tensor
from harness.ir.costs import Copy, find_copies, runs
from harness.ir.dtypes import plain_dtype
from harness.ir.events import EventKind
from harness.ir.flow import VIEWS, VIEWS_AND_COPIES, earlier_forms, later_forms, users
from harness.ir.model import Cadence, Part
from harness.ir.printing import form, mention, place
from harness.ir.rules import Fault
from harness.query.answers import abridged
from harness.text import listed, plural, quantity, size

_MODULES_NAMED = 12
_HALF = ("float16", "bfloat16")


def pipelined_constants(program: Program) -> Iterator[Fault]:
    """Each IPU could hold its own copy of a constant."""
    uses_of: dict[Tensor, list[tuple[bool, Op, int]]] = {}
    payloads = [(True, s.tensor, s.writes[0], s.bytes) for s in program.stash_buffers if s.writes]
    payloads += [(False, copy.tensor, copy.op, copy.bytes) for copy in _between_ipus(program)]
    for is_stash, tensor, op, cost in payloads:
        first = earlier_forms(tensor, VIEWS_AND_COPIES)[-1]
        if first.producer is None and program.dialect.is_constant(first):
            uses_of.setdefault(first, []).append((is_stash, op, cost))
    for constant, uses in uses_of.items():
        stashed = [cost for is_stash, _, cost in uses if is_stash]
        copied = [cost for is_stash, _, cost in uses if not is_stash]
        costs = []
        if stashed:
            costs.append(f"{plural(len(stashed), 'stash', 'stashes')} ({size(sum(stashed))})")
        if copied:
            costs.append(
                f"{plural(len(copied), 'copy', 'copies')} ({size(sum(copied))} a micro batch)"
            )
        subject = (
            f"{constant.name} {form(constant)} looks like a constant, yet"
            if constant.value is None
            else f"the constant {constant.value} ({form(constant)})"
        )
        yield Fault(
            f"{subject} takes {' and '.join(costs)}",
            sorted((op for _, op, _ in uses), key=lambda op: op.index),
            later_forms(constant, VIEWS_AND_COPIES),
            sum(stashed) + sum(copied),
        )


def relayed_copies(program: Program) -> Iterator[Fault]:
    relays: dict[Tensor, list[Copy]] = {}
    for copy in _between_ipus(program):
        arrived = dict(zip(copy.op.inputs, copy.op.outputs)).get(copy.tensor)
        if arrived and {op.family for op in users(arrived, VIEWS)} == {"copy"}:
            relays.setdefault(earlier_forms(copy.tensor, VIEWS_AND_COPIES)[-1], []).append(copy)
    for tensor, copies in relays.items():
        ipus = ", ".join(str(copy.destination) for copy in copies)
        which = "IPU {}, which only passes" if len(copies) == 1 else "IPUs {}, which only pass"
        cost = sum(copy.bytes for copy in copies)
        yield Fault(
            f"{tensor.name} {form(tensor)} is copied to {which.format(ipus)} it on "
            f"({size(cost)} a micro batch)",
            [copy.op for copy in copies],
            later_forms(tensor, VIEWS_AND_COPIES),
            cost,
        )


def undone_casts(program: Program) -> Iterator[Fault]:
    for op in program.ops:
        if op.family != "cast" or not op.inputs or op.cadence == Cadence.RAMP:
            continue
        between = earlier_forms(op.inputs[0], VIEWS)[-1]
        first = between.producer
        if first is None or first.family != "cast" or not first.inputs:
            continue
        start, middle = plain_dtype(first.inputs[0].dtype), plain_dtype(between.dtype)
        # A trip through another kind of number, such as int32 or bool, is arithmetic.
        if start == _target(op) != middle and _kind(start) == _kind(middle):
            cost = between.bytes + first.inputs[0].bytes
            yield Fault(
                f"{mention(op)} undoes {mention(first)}: {start} to {middle} and back "
                f"({size(cost)} written)",
                [first, op],
                later_forms(between),
                cost,
            )


def float32_matmuls(program: Program) -> Iterator[Fault]:
    """In a model of which most products, or most of the weights and inputs, are 16-bit."""
    products = [op for op in program.ops if op.family == "matmul" and op.inputs and runs(op)]
    wide = [op for op in products if plain_dtype(op.inputs[0].dtype) == "float32"]
    if wide and (2 * len(wide) <= len(products) or _is_stored_in_half(program)):
        cost = sum(tensor.bytes for op in wide for tensor in op.inputs) // 2
        work, whole = (
            sum(program.dialect.flops(op) * runs(op) for op in ops) for ops in (wide, products)
        )
        yield Fault(
            f"{len(wide):,} of {plural(len(products), 'matrix product')} in a 16-bit model "
            f"{'is' if len(wide) == 1 else 'are'} float32 ({quantity(work)} of {quantity(whole)} "
            f"FLOPs, and {size(cost)} more to read): {abridged([place(op) for op in wide])}",
            wide,
            bytes=cost,
        )


def eager_modules(program: Program) -> Iterator[Fault]:
    """Nothing about them is in the program, so no query and no diff of ops sees into them."""
    events = () if Part.EVENTS in program.missing else program.events
    eager = [event for event in events if event.kind == EventKind.EAGER]
    if eager:
        eager.sort(key=lambda event: not event.whole)
        names = [f"{'part of ' * (not each.whole)}{each.scope or 'the model'}" for each in eager]
        ops = plural(sum(event.count for event in eager), "op")
        yield Fault(f"{listed(names, _MODULES_NAMED)} ran eagerly: the IR lacks {ops}", ())


def _between_ipus(program: Program) -> Iterator[Copy]:
    return (copy for copy in find_copies(program.ops) if not copy.op.copies)


def _is_stored_in_half(program: Program) -> bool:
    # Optimiser state is often float32 in a 16-bit model.
    stored = [
        t for t in program.tensors if t.producer is None and not program.dialect.is_derived(t)
    ]
    half = sum(t.elements for t in stored if plain_dtype(t.dtype) in _HALF)
    return half > sum(t.elements for t in stored if plain_dtype(t.dtype) == "float32")


def _target(cast: Op) -> str:
    return plain_dtype(cast.outputs[0].dtype if cast.outputs else None)


def _kind(dtype: str) -> str:
    return "float" if "float" in dtype else "int" if "int" in dtype else dtype
