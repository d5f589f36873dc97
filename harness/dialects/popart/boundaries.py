"""Works out which operand of a call is which tensor of its body: the JSON does not say.

A body keeps the tensor names of the one call site that it was cut from, so names decide nearly
every join. An explicit pipeline's loop is joined by the serial numbers in its names. What
is left is decided by shape where only one tensor fits. The rest is paired in order,
and marked as guessed.
"""

from __future__ import annotations

import re
from functools import cached_property
from itertools import groupby
from typing import Mapping, NamedTuple, Sequence

from harness.dialects.popart.body import Body, fits, local_names
from harness.dialects.popart.schema import RawInput, RawOp, RawOutput

_LAST_SUFFIX = re.compile(r"__t(\d{1,18})$")
_ALL_SUFFIXES = re.compile(r"(__t\d+)+$")


#: By name, a reader's record of each tensor, which has its shape and dtype.
Forms = Mapping[str, RawInput]


class CallSite(NamedTuple):
    caller: Body
    op: RawOp


class Boundary(NamedTuple):
    """Operand number to body tensor."""

    inputs: dict[int, str]
    outputs: dict[int, str]
    guessed: set[str]


def find_boundary(body: Body, sites: Sequence[CallSite]) -> Boundary:
    graph, free, produced, body_forms = body.name, body.free, body.produced, body.read
    is_call = sites[0].op.type == "Call"
    read, held = _Names(graph, free), _Names(graph, produced + free)

    def operands(site: CallSite) -> Sequence[RawInput]:
        # A loop's trip count and condition are not values of its body.
        first = {"Loop": 2, "If": 1}.get(site.op.type, 0)
        return [i for i in site.op.inputs if int(i.index) >= first] if first else site.op.inputs

    def results_of(site: CallSite) -> Sequence[RawOutput]:
        return site.op.outputs if is_call else ()

    def by_name(site: CallSite) -> tuple[int, dict[int, str], dict[int, str]]:
        given = {operand.name: operand for operand in site.op.inputs}
        inputs, score = read.match(operands(site), site.caller.name, given, body_forms)
        outputs, more = held.match(results_of(site), site.caller.name, site.caller.read, body_forms)
        return score + more, inputs, outputs

    # Most sites have other names than the body, and cannot rival the one that it was cut from.
    ceilings = [
        read.ceiling(operands(s), s.caller.name) + held.ceiling(results_of(s), s.caller.name)
        for s in sites
    ]
    first = sites[ceilings.index(max(ceilings))]
    likeliest = by_name(first)
    matches = [
        likeliest if site is first else by_name(site)
        for site, most in zip(sites, ceilings)
        if most >= likeliest[0]
    ]
    best, inputs, outputs = max(matches, key=lambda match: match[0])
    guessed = {
        chosen[index]
        for score, *rival in matches
        if score == best
        for chosen, other in zip((inputs, outputs), rival)
        for index in chosen
        if other.get(index, chosen[index]) != chosen[index]
    }
    if sites[0].op.type == "Loop":
        carried = _pipelined_operands(graph, sites[0].op, free, body_forms)
        kept = {n: t for n, t in inputs.items() if n not in carried and t not in carried.values()}
        inputs, guessed = {**kept, **carried}, guessed - set(carried.values())
        _join_last_of_a_name(graph, inputs, operands(sites[0]), free, body_forms)
    wanted = {int(i.index): i for i in operands(sites[0])}
    guessed |= _fill_by_form(inputs, wanted, free, body_forms)
    if is_call:
        results: dict[int, RawInput | None] = {}
        for site in sites:
            for output in site.op.outputs:
                index = int(output.index)
                results[index] = results.get(index) or site.caller.read.get(output.name)
        unread = [name for name in produced if name not in body_forms]
        latest = [name for name in reversed(produced) if name in body_forms]
        guessed |= _fill_by_form(outputs, results, unread + latest, body_forms)
    return Boundary(inputs, outputs, guessed)


def _pipelined_operands(
    graph: str, loop: RawOp, free: Sequence[str], forms: Forms
) -> dict[int, str]:
    """The operands that unrolling a pipeline threads through its loop, as several of one name.

    PopART numbers temporaries as it makes them. For a value that it keeps for several iterations,
    those are two inputs of the body, an output of the loop, another input, another output, and so
    on. For one iteration they are an input, then an output. Output n goes with operand n + 2.
    """
    operands = {int(i.index): i for i in loop.inputs}
    in_body = dict(zip(local_names(free, graph), free))
    numbered = [(int(o.index), m) for o in loop.outputs if (m := _LAST_SUFFIX.search(o.name))]
    joined = {}
    for name, outputs in groupby(numbered, key=lambda each: each[1].string[: each[1].start()]):
        indices, serials = zip(*((index + 2, int(match[1])) for index, match in outputs))
        first = [serials[0] - 2, serials[0] - 1] if len(serials) > 1 else [serials[0] - 1]
        for index, serial in zip(indices, [*first, *(serial + 1 for serial in serials)]):
            tensor, operand = in_body.get(f"{name}__t{serial}"), operands.get(index)
            if tensor and operand and fits(forms[tensor], operand):
                joined[index] = tensor
    return joined


def _join_last_of_a_name(
    graph: str, joined: dict[int, str], operands: Sequence[RawInput], free: list[str], forms: Forms
) -> None:
    left = [operand for operand in operands if int(operand.index) not in joined]
    given = {operand.name: operand for operand in left}
    spare = _Names(graph, [tensor for tensor in free if tensor not in joined.values()])
    joined.update(spare.match(left, "", given, forms)[0])


class _Names:
    """A body's tensors, found by their exact name or by their name without generated suffixes."""

    def __init__(self, graph: str, tensors: Sequence[str]) -> None:
        self.exact = dict(zip(local_names(tensors, graph), tensors))

    @cached_property
    def by_stem(self) -> dict[str, list[str]]:
        by_stem: dict[str, list[str]] = {}
        for name, tensor in self.exact.items():
            by_stem.setdefault(_ALL_SUFFIXES.sub("", name), []).append(tensor)
        return by_stem

    def match(
        self,
        operands: Sequence[RawInput | RawOutput],
        graph: str,
        site_forms: Forms,
        body_forms: Forms,
    ) -> tuple[dict[int, str], int]:
        """The operands that names can join, and a score that prefers exact names."""
        joined: dict[int, str] = {}
        taken: set[str] = set()
        score = 0
        left = list(zip(operands, local_names([each.name for each in operands], graph)))
        for weight in (3, 2, 1):
            claims: dict[str, list[int]] = {}
            left = [(operand, name) for operand, name in left if int(operand.index) not in joined]
            if not left:
                break
            for operand, name in left:
                found = [
                    tensor
                    for tensor in self._lookup(name, weight)
                    if tensor not in taken
                    and fits(site_forms.get(operand.name), body_forms.get(tensor))
                ]
                if len(found) == 1:
                    claims.setdefault(found[0], []).append(int(operand.index))
            for tensor, indices in claims.items():
                if len(indices) == 1 or weight == 3:
                    joined[indices[0]] = tensor
                    taken.add(tensor)
                    score += weight
        return joined, score

    def ceiling(self, operands: Sequence[RawInput | RawOutput], graph: str) -> int:
        """The most that `match` could score."""
        names = local_names([operand.name for operand in operands], graph)
        return 2 * len(names) + sum(map(self.exact.__contains__, names))

    def _lookup(self, name: str, exactness: int) -> Sequence[str]:
        if exactness == 1:
            return self.by_stem.get(_ALL_SUFFIXES.sub("", name), ())
        name = name if exactness == 3 else _LAST_SUFFIX.sub("", name)
        return [self.exact[name]] if name in self.exact else ()


def _fill_by_form(
    joined: dict[int, str],
    wanted: Mapping[int, RawInput | None],
    pool: Sequence[str],
    body_forms: Forms,
) -> set[str]:
    """Join the operands left to the first tensors that fit. Returns those that had a rival."""
    left = [index for index in sorted(wanted) if index not in joined]
    taken = set(joined.values())
    spare = [tensor for tensor in pool if tensor not in taken]
    guessed = set()
    for index in left:
        fitting = [tensor for tensor in spare if fits(wanted[index], body_forms.get(tensor))]
        chosen = next((tensor for tensor in fitting if tensor not in taken), None)
        if chosen is not None:
            joined[index] = chosen
            taken.add(chosen)
            if len(fitting) > 1 or sum(fits(wanted[i], body_forms.get(chosen)) for i in left) > 1:
                guessed.add(chosen)
    return guessed
