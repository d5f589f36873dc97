"""Reading what each source line of one module computes."""

from __future__ import annotations

import inspect
import json
from functools import partial
from itertools import groupby
from traceback import FrameSummary, walk_stack
from typing import Any, Sequence

import torch
from torch.fx import GraphModule, Node

from harness.child import torch_sources
from harness.child.torch_private import stages
from harness.child.torch_private.nodes import leaves
from harness.child.torch_probes import LOG, PROBE, Reading
from harness.child.watching import WatchPoint

#: No module's label begins so.
_LINE = "|line "


class EagerLines(torch.overrides.TorchFunctionMode):
    """Logs the result of each op that the module calls itself, and not through another module."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self._module = module

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = func(*args, **(kwargs or {}))
        tensors = [each for each in leaves(results) if _is_dense(each)]
        if tensors and func is not PROBE and _running_module() is self._module:
            label = _label(torch_sources.running_line())
            for tensor in tensors if label else ():
                site = -LOG.next_turn()
                LOG.note(tensor, label, site)
                if tensor.grad_fn:
                    tensor.register_hook(partial(LOG.note_gradient, label=label, site=site))
        return results


def probe_lines(traced: GraphModule, kind: type, only: Sequence[str] | None) -> None:
    """Probe what leaves each line of the modules of a class. Nothing within a line is unfused.

    `only` has the sources of the lines to probe, if not all.
    """
    own = [
        node
        for node in stages.steps_of(traced)
        if stages.class_of_module(node) in (None, kind) and node.target is not PROBE
    ]
    for frame, group in groupby(own, lambda x: torch_sources.innermost_line(stages.stack_of(x))):
        nodes, label = list(group), _label(frame)
        wanted = label and (only is None or torch_sources.spelt(frame) in only)
        for node in nodes if wanted else ():
            leaves_line = any(user not in nodes or _writes_unseen(user) for user in node.users)
            if leaves_line and _can_be_replaced(node):
                with node.graph.inserting_after(node):
                    probe = node.graph.call_function(PROBE, (node, label, 0))
                probe.meta.update(node.meta)
                node.replace_all_uses_with(probe, partial(_is_not, probe))


def lines_in(place: WatchPoint, readings: Sequence[Reading]) -> list[dict[str, Any]]:
    """Each line that ran in that call, with the values that it made and their gradients."""
    inputs, outputs = f"{place.module}|inputs", f"{place.module}|outputs"
    # Where its inputs have no probe, a call is taken to begin as the last one ends.
    has_inputs = any(each.label.startswith(inputs) for each in readings)
    call, inside, ended, own = 0, not has_inputs, False, []
    for each in readings:
        if each.label.startswith(outputs):
            call, inside, ended = call + (not ended), not has_inputs, True
        elif each.label.startswith(inputs):
            inside, ended = True, False
        elif inside and each.label.startswith(_LINE):
            ended = False
            own += [each] if call == place.call else []
    lines = []
    for label, group in groupby(own, lambda each: each.label):
        source, code = json.loads(label[len(_LINE) :])
        made = list(group)
        values = [each.value for each in made]
        gradients = [each.gradient for each in made if each.gradient is not None]
        lines.append({"source": source, "code": code, "values": values, "gradients": gradients})
    return lines


def _label(frame: FrameSummary | None) -> str:
    return _LINE + json.dumps([torch_sources.spelt(frame), frame.line]) if frame else ""


def _is_not(probe: Node, user: Node) -> bool:
    return user is not probe


def _writes_unseen(node: Node) -> bool:
    """It works in place, on a tensor that no probe can stand in for."""
    operands = map(stages.traced_value, node.all_input_nodes)
    return any(each is stages.traced_value(node) for each in operands) and not _can_be_replaced(
        node
    )


def _can_be_replaced(node: Node) -> bool:
    """Whether a copy can stand in for its result: no alias is left to see a later write."""
    value = stages.traced_value(node)
    if not _is_dense(value):
        return False
    for operand in node.all_input_nodes:
        given = stages.traced_value(operand)
        if _is_dense(given) and stages.storage_of(given) == stages.storage_of(value):
            return (
                operand.op != "placeholder"
                and len(operand.users) == 1
                and _can_be_replaced(operand)
            )
    return True


def _is_dense(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested


def _running_module() -> Any:
    frames = (frame for frame, _ in walk_stack(inspect.currentframe()))
    calls = (frame for frame in frames if frame.f_code.co_name == "_call_impl")
    return next((frame.f_locals["self"] for frame in calls), None)
