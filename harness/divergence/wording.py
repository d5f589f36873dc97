"""A search's result in words."""

from __future__ import annotations

from harness.child.watching import Stage
from harness.divergence.record import Diagnosis, Direction, Divergence, WatchedLayer
from harness.text import listed, plural, printable

_WHEN = {
    Direction.FORWARD: "in the forward pass of step {}",
    Direction.BACKWARD: "in the backward pass of step {}",
    Direction.UPDATE: "in the update of step {}",
    Direction.START: "before anything is computed",
}
_GIVEN = {
    Direction.FORWARD: "its inputs'",
    Direction.BACKWARD: "that of the gradients that it is given",
    Direction.UPDATE: "its gradient's",
}
_LAYERS_SHOWN = 8


def headline(found: Divergence) -> str:
    """What a failed check's summary begins with. Empty if the search found nothing."""
    culprit = found.culprit
    if culprit is None:
        return (
            "rounding that grows with depth, and no fault"
            if found.cause == Diagnosis.ROUNDING
            else ""
        )
    what = {
        Diagnosis.NONFINITE: "makes the first NaN or infinity",
        Diagnosis.ROUNDING: "is where coarser rounding begins, and there is no fault",
    }.get(found.cause, "is where the difference begins")
    return printable(f"{_named(culprit)} {what}, {_WHEN[culprit.direction].format(found.step)}")


def account(found: Divergence) -> list[str]:
    """The lines that follow the headline."""
    lines = []
    if culprit := found.culprit:
        if culprit.source:
            lines.append(f"at {culprit.source}{': ' * bool(found.code)}{found.code}")
        lines += _errors(culprit)
    elif found.cause == Diagnosis.ROUNDING:
        lines.append(_growth(found))
    if found.counterpart:
        lines.append(f"The expected model calls it {found.counterpart}.")
    if found.stage == Stage.MODEL:
        lines.append("It is there with no compiler, so it lies in the model or in its libraries.")
    elif found.stage:
        lines.append(f"It enters at this stage of the compiler: {found.stage}.")
    if found.vanishes:
        watching = f"Watching {listed(found.vanishes, 4)}"
        lines.append(f"{watching} makes it vanish, so it depends on what is fused there.")
    if found.finding:
        lines.append(f"The diff's finding {found.finding} lies there: {found.finding_summary}")
    lines += found.not_searched
    if found.runs:
        lines.append(
            f"Searched {found.sides}: {plural(found.runs, 'run')} in {found.seconds:.0f} s."
        )
    return [printable(line) for line in lines]


def _named(layer: WatchedLayer) -> str:
    details = [layer.kind, f"call {layer.call + 1}" if layer.call else ""]
    return f"{layer.module or 'the model itself'} ({', '.join(filter(None, details)) or 'scope'})"


def _errors(layer: WatchedLayer) -> list[str]:
    if layer.nonfinite:
        return []
    if layer.error is None:
        return ["What it gives has another shape."]
    text = f"Its relative error is {layer.error:.2g}"
    if layer.input_error is not None:
        text += f", and {_GIVEN[layer.direction]} is {layer.input_error:.2g}"
    return [f"{text}; rounding explains {layer.limit:.2g}." if layer.limit else f"{text}."]


def _growth(found: Divergence) -> str:
    layers = [x for x in found.layers if x.direction == Direction.FORWARD and x.error is not None]
    shown = layers[:: -max(1, len(layers) // _LAYERS_SHOWN)][::-1]
    errors = ", ".join(f"{each.module or 'the outputs'} {each.error:.1e}" for each in shown)
    return f"No module adds more error than rounding does, so widen the tolerance. {errors}."
