"""An execution's outputs against those that were accepted."""

from __future__ import annotations

from functools import partial
from typing import Any, Mapping

from harness.errors import HarnessError
from harness.numerics import compare_tensors
from harness.numerics.arrays import flatten, path_name
from harness.numerics.tensors import describe
from harness.plugin import recompiles
from harness.plugin.context import Context
from harness.plugin.divergence import Searches
from harness.plugin.numerics_judge import Judge, check_of
from harness.runner import Execution
from harness.store.arrays import pack, unpack
from harness.store.records import FORMAT, Check, CheckKind, Entry, NumericsDetails, Status
from harness.text import printable, size

#: Baselines live in git, where every accepted version stays for ever.
MAX_BASELINE_BYTES = 256 * 1024


def check_baseline(
    context: Context,
    judge: Judge,
    execution: Execution,
    values: Any,
    name: str,
    max_bytes: int,
    tolerance: Mapping[str, Any],
) -> None:
    """As `NumericsFixture.baseline` describes it."""
    __tracebackhide__ = True
    searches = Searches(context, tolerance)
    case, origin = execution.case, execution.origin
    arrays = _by_name(execution.outputs if values is None else values)
    held = sum(array.nbytes for array in arrays.values())
    if held > max_bytes:
        raise HarnessError(
            f"{case.id}: the {name} take {size(held)}, and a baseline may hold "
            f"{size(max_bytes)}. Pass a part or a summary as values=, or raise max_bytes."
        )
    # What cannot match itself, being empty or NaN, must never be offered for accepting.
    sound = compare_tensors(arrays, arrays, **tolerance)
    if not sound:
        judge.record(check_of(name, sound, case.id), search=partial(searches.alone, execution))
    variant = f"{origin.device}-{execution.recipe_digest}-{name}"
    if not judge.fault_planted:
        data: dict[str, Any] = {"summary": "".join(map(_summary_line, arrays.items()))}
        if execution.recompiles is not None:
            data[recompiles.KEY] = recompiles.total(execution.recompiles)
        entry = Entry(
            format=FORMAT,
            part="numerics",
            variant=variant,
            case=case,
            origin=origin,
            data=data,
        )
        _offer(context, entry, pack(arrays), name)
    title = f"{name} against {context.state.against(origin)}"
    stored = context.baseline(case.id, "numerics", variant)
    if stored is None:
        summary = f"{name}: no baseline for this recipe on a device of kind {origin.device}"
        details = NumericsDetails(title)
        check = Check(CheckKind.NUMERICS, Status.NO_BASELINE, summary, case.id, "", details)
        if judge.fault_planted:
            context.skip(check)
        context.record(check)
        return
    store, accepted = stored
    comparison = compare_tensors(unpack(store.blob(accepted)), arrays, **tolerance)
    theirs = (
        context.against(origin) if context.state.baseline_commit else accepted.origin.baseline_set
    )
    check = check_of(title, comparison, case.id, variant, (theirs, origin.baseline_set))
    judge.record(check, search=partial(searches.baseline, execution))
    if not judge.fault_planted:
        before = accepted.data.get(recompiles.KEY)
        accept = context.accept_command(case.id, "numerics")
        advice = accept and f"If this is right: {accept}"
        context.record(*recompiles.beyond(case.id, execution.recompiles, before, advice))


def _offer(context: Context, entry: Entry, values: bytes, name: str) -> None:
    """Keep the values in the run, for accepting."""
    captures = context.captures
    earlier = captures.get(entry.case.id, entry.part, entry.variant)
    if earlier and captures.blob(earlier) != values:
        raise HarnessError(
            f"{entry.case.id}: other values of this recipe are already kept as {name!r}. "
            "Give these a name= of their own."
        )
    captures.put(entry, values)


def _by_name(values: Any) -> dict[str, Any]:
    arrays = flatten(values)
    named = {path_name(path): array for path, array in arrays.items()}
    if len(named) < len(arrays):
        raise HarnessError("two of the values have the same name, once their nesting is spelt out")
    return named


def _summary_line(item: tuple[str, Any]) -> str:
    """For reading a change of baseline in a review."""
    name, array = item
    values = (abs(array) if array.dtype.kind == "c" else array).astype(float)
    line = f"{printable(name)} {describe(array)}"
    if values.size == 1:
        return f"{line} {values.item():.6g}\n"
    if values.size:
        line += f" min {values.min():.6g} mean {values.mean():.6g} max {values.max():.6g}"
    return f"{line}\n"
