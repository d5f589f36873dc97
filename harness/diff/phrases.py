"""The words that findings share: counts of ops, names of values, and changes of attributes."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterable, Sequence

from harness.diff.abridging import abridged
from harness.diff.graph import COMPUTE, VIEW, Graph
from harness.ir.dialect import Change
from harness.text import clipped, common_prefix_length, listed, plural

# Inlining numbers the tensors of each call.
_CALL_NUMBER = re.compile(r"#\d+")
_NAMED_BY_OPERAND = ("optimizer", "stash", "restore", "copy")
_LONGEST_NAME = 80
_LONGEST_VALUE = 40


def type_counts(graph: Graph, nodes: Iterable[int]) -> Counter[str]:
    ops = dict.fromkeys(filter(None, (graph.ops[node] for node in nodes)))
    return Counter(op.base_type for op in ops)


def tally(counts: Counter[str], *, limit: int = 4, ones: bool = False) -> str:
    """Such as "24 A, 16 B and C", the commonest first."""
    ranked = _ranked(counts)
    if len(ranked) > limit + 1:
        ranked[limit:] = [("other ops", sum(count for _, count in ranked[limit:]))]
    return listed([f"{count:,} {name}" if count > 1 or ones else name for name, count in ranked])


def some_ops(graph: Graph, nodes: Sequence[int]) -> str:
    """Such as "2 A and B", or "110 ops (20 A, 16 B, ...)"."""
    types = type_counts(graph, nodes)
    if len(types) <= 3:
        return tally(types)
    work = type_counts(graph, [node for node in nodes if graph.roles[node] != VIEW]) or types
    leading = ", ".join(f"{count:,} {name}" for name, count in _ranked(work)[:2])
    return f"{plural(sum(types.values()), 'op')} ({leading}, ...)"


def _ranked(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def node_type(graph: Graph, node: int) -> str:
    op = graph.ops[node]
    return op.base_type if op else "tensor"


def _plain_name(graph: Graph, name: str) -> str:
    return clipped(
        graph.program.dialect.plain_name(_CALL_NUMBER.sub("", name)) or name, _LONGEST_NAME
    )


def value_name(graph: Graph, node: int, output: int | None = None) -> str:
    """What to call the value on an output. Names in a called graph are of some other call."""
    if output is None:
        output = next(iter(graph.signatures[node].output_indices), 0)
    origin, output = graph.origin(node, output)
    op = graph.ops[origin]
    if op is not None and (op.calls or not op.outputs or graph.program.dialect.decomposes):
        return op_name(graph, origin)
    return _plain_name(graph, graph.tensor(origin, output).name)


def op_name(graph: Graph, node: int) -> str:
    op = graph.ops[node]
    if op is None:
        return _plain_name(graph, graph.names[node])
    if op.family in _NAMED_BY_OPERAND and op.inputs:
        _, producer, output = graph.inputs[node][0]
        origin = graph.origin(producer, output)[0]
        if graph.ops[origin] is None:
            return _plain_name(graph, graph.names[origin])
        if op.family != "optimizer":
            return value_name(graph, producer, output)
    if op.scope:
        return clipped(f"{op.scope}/{op.base_type.rpartition('.')[2]}", _LONGEST_NAME)
    return _plain_name(graph, graph.names[node]) or op.type


def compute_readers(graph: Graph, node: int) -> list[int]:
    found, waiting = [], [node]
    while waiting:
        current = waiting.pop()
        for _, reader, _ in graph.readers[current]:
            if graph.roles[reader] == COMPUTE:
                found.append(reader)
            elif graph.inputs[reader][0][1] == current:
                waiting.append(reader)
    return found


def place_name(graph: Graph, node: int) -> str:
    """Where a node is, under the name that the model's author gave it, if there is one."""
    op = graph.ops[node]
    if op is None:
        is_constant = graph.outputs[node][0].value is not None
        return constant_name(graph, node) if is_constant else op_name(graph, node)
    own = _plain_name(graph, op.name).rpartition("/")[2]
    is_named = own and not graph.program.dialect.decomposes and graph.has_own_name(node)
    if not is_named or op.family in _NAMED_BY_OPERAND:
        return op_name(graph, node)
    return clipped(f"{op.scope}/{own}".lstrip("/"), _LONGEST_NAME)


def constant_name(graph: Graph, node: int, *, with_value: bool = False) -> str:
    """By its own name or, where the compiler made that up, by the ops that read it."""
    tensor = graph.outputs[node][0]
    value = f" {tensor.value}" * with_value
    if tensor.role == "weight" or not graph.program.dialect.has_generated_name(tensor):
        return f"{_plain_name(graph, tensor.name)}{' =' * with_value}{value}"
    readers = [reader for reader in compute_readers(graph, node) if graph.ops[reader]]
    first = [n for n in readers if not graph.signatures[n].backward] or readers or [node]
    scopes = [op.scope for reader in first if (op := graph.ops[reader])]
    if len(set(scopes)) > 1:
        return f"the constant{value} in {fold_scopes(scopes)}"
    return f"the constant{value} of {place_name(graph, first[0]) if readers else tensor.name}"


def fold_scopes(scopes: Iterable[str], limit: int = 2) -> str:
    """Such as "blocks.N.norm and head": module paths that differ only in numbers are one."""
    return abridged(folded_scopes(scopes), limit)


def folded_scopes(scopes: Iterable[str]) -> list[str]:
    alike: dict[tuple[str, ...], list[list[str]]] = {}
    for scope in dict.fromkeys(scopes):
        parts = re.split(r"(\d+)", scope.replace("/", "."))
        alike.setdefault(tuple(parts[::2]), []).append(parts)
    folded = (
        "".join(part[0] if len(set(part)) == 1 else "N" for part in zip(*members))
        for members in alike.values()
    )
    # The layers of a sequence have only numbers for names.
    named = (f"module {name}" if re.fullmatch(r"[\d.N]+", name) else name for name in folded)
    return [name or "the model itself" for name in named]


def phrase(change: Change) -> str:
    name, old, new = change
    if old is None:
        return f"{name} = {_short(new or '')} added"
    if new is None:
        return f"{name} = {_short(old)} dropped"
    start = 0
    if max(len(old), len(new)) > _LONGEST_VALUE:
        start = max(0, common_prefix_length(old, new) - _LONGEST_VALUE // 2)
    elif old.rpartition("::")[0] == new.rpartition("::")[0]:
        old, new = old.rpartition("::")[2], new.rpartition("::")[2]
    return f"{name} {_short(old, start)} -> {_short(new, start)}"


def _short(value: str, start: int = 0) -> str:
    end = start + _LONGEST_VALUE
    return "..." * (start > 0) + (value[start:end] or "''") + "..." * (len(value) > end)
