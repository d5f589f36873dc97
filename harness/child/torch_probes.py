"""Reading tensors and their gradients, in eager and in compiled code alike.

A probe is a custom op that gives a copy of its operand, and logs it. Nothing can be fused across
one, and it makes no graph break, even within a checkpoint.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Iterable, Iterator

import torch
from torch.fx import GraphModule

from harness.child.torch_private import stages
from harness.child.torch_survey import COPY, ENTER, WRITE_BACK, Survey, members, rebuilt
from harness.child.watching import GRADIENTS_OF, Watched, WatchedPart, place_name

_SCHEMA = "(Tensor x, str label, int site) -> Tensor"


@dataclass
class Reading:
    label: str
    #: The graph's turn, and the probe's position in it: a compiler may run them in another order.
    time: tuple[int, int]
    value: torch.Tensor
    gradient: torch.Tensor | None = None


class ProbeLog:
    """What the probes saw in one step."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        #: False in the backward pass, where a checkpoint runs the probes again.
        self.forward = True
        self._turn = 0
        self._readings: dict[tuple[str, int], list[Reading]] = defaultdict(list)
        self._gradients: dict[tuple[str, int], list[torch.Tensor]] = defaultdict(list)

    def next_turn(self) -> int:
        self._turn += 1
        return self._turn

    def note(self, value: torch.Tensor, label: str, site: int) -> None:
        if self.forward:
            copy = value.detach().clone()
            self._readings[label, site].append(Reading(label, (self._turn, site), copy))

    def note_gradient(self, gradient: torch.Tensor, label: str, site: int) -> None:
        self._gradients[label, site].append(gradient.detach().clone())

    def readings(self) -> list[Reading]:
        """In the order of the model's code."""
        for key, readings in self._readings.items():
            # A graph that ran several times has its backward passes in reverse.
            if len(self._gradients[key]) == len(readings):
                for reading, gradient in zip(reversed(readings), self._gradients[key]):
                    reading.gradient = gradient
        found = (each for readings in self._readings.values() for each in readings)
        return sorted(found, key=lambda each: each.time)


LOG = ProbeLog()


@torch.library.custom_op("ir_harness::probe", mutates_args=(), schema=_SCHEMA)
def _probe(x: torch.Tensor, label: str, site: int) -> torch.Tensor:
    LOG.note(x, label, site)
    return x.clone()


@torch.library.custom_op("ir_harness::probe_gradient", mutates_args=(), schema=_SCHEMA)
def _probe_gradient(x: torch.Tensor, label: str, site: int) -> torch.Tensor:
    LOG.note_gradient(x, label, site)
    return x.clone()


def _save_label(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.probe = inputs[1:]


_probe.register_fake(lambda x, label, site: x.clone())
_probe_gradient.register_fake(lambda x, label, site: x.clone())
_probe.register_autograd(
    lambda ctx, gradient: (_probe_gradient(gradient, *ctx.probe), None, None),
    setup_context=_save_label,
)
PROBE = torch.ops.ir_harness.probe.default


@contextmanager
def probing(survey: Survey, paths: Iterable[str]) -> Iterator[None]:
    """Within it, the inputs and outputs of these modules are logged."""
    with ExitStack() as hooks:
        for path in filter(None, paths):
            before, after = _hooks(path, survey.plans[path])
            module = survey.modules[path]
            hooks.enter_context(
                module.register_forward_pre_hook(before, prepend=True, with_kwargs=True)
            )
            hooks.enter_context(module.register_forward_hook(after))
        yield


def number_probes(traced: GraphModule) -> None:
    """Give each its position in the graph. A hook cannot count: that would be a side effect."""
    for site, node in enumerate(stages.steps_of(traced)):
        if node.target is PROBE:
            node.update_arg(2, site)
    for graph in traced.modules():
        if isinstance(graph, GraphModule):
            graph.recompile()


def by_place(survey: Survey, readings: Iterable[Reading]) -> Watched:
    by_label = defaultdict(list)
    for reading in readings:
        by_label[reading.label].append(reading)
    found: Watched = defaultdict(lambda: defaultdict(dict))
    for label, each in by_label.items():
        path, _, slot = label.partition("|")
        part, _, slot = slot.partition("/")
        # A compiler drops a probe whose result is not used. Which call is which is then unknown.
        if len(each) == len(survey.calls[label]):
            for call, reading in zip(survey.calls[label], each):
                parts = found[place_name(path, call)]
                parts[WatchedPart(part)][slot] = reading.value
                if reading.gradient is not None:
                    parts[GRADIENTS_OF[WatchedPart(part)]][slot] = reading.gradient
    return found


def _hooks(path: str, plan: dict[str, str]) -> tuple[Any, Any]:
    inputs, outputs = f"{path}|inputs", f"{path}|outputs"

    @stages.only_inlined
    def before(_: Any, args: Any, kwargs: Any) -> Any:
        copies: list[Any] = []
        args = _probed(args, inputs, plan, copies)
        return args, _probed(kwargs, inputs, plan, copies)

    @stages.only_inlined
    def after(_: Any, __: Any, result: Any) -> Any:
        lone = isinstance(result, torch.Tensor)
        return _probed(result, f"{outputs}/0" if lone else outputs, plan, [])

    return before, after


@stages.only_inlined
def _probed(value: Any, label: str, plan: dict[str, str], copies: list[Any]) -> Any:
    action = plan.get(label)
    if not isinstance(value, torch.Tensor):
        items = members(value) if action == ENTER else {}
        for key in list(items):
            items[key] = _probed(items[key], f"{label}/{key}", plan, copies)
        return rebuilt(value, items) if items else value
    if action not in (COPY, WRITE_BACK):
        return value
    for original, copy in copies:
        if original is value:  # Attention asks whether its query is its key.
            return copy
    copy = PROBE(value, label, 0 if torch.compiler.is_compiling() else -LOG.next_turn())
    copy = value.copy_(copy) if action == WRITE_BACK else copy
    copies.append((value, copy))
    return copy
