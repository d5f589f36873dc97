"""Marks each call of a module with a name scope while PopTorch traces, to find its ONNX nodes."""

from __future__ import annotations

import inspect
import os
import re
import warnings
from collections import Counter
from functools import partial
from typing import Any, Iterator, Mapping, Sequence

import poptorch
import torch

from harness.child.onnx_model import Node
from harness.child.watching import WatchedPart, WatchPoint, place_name

_MARK = re.compile(r"__call(\d+)__/")
_TORCH = os.path.dirname(torch.__file__) + os.sep


class MarkedCalls:
    """Those of the latest trace. Hooks stay, so that each compile names its tensors alike."""

    def __init__(self, root: torch.nn.Module) -> None:
        self._restart()
        for path, module in root.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                module.register_forward_pre_hook(partial(self._enter, path))
                module.register_forward_hook(self._leave)

    def owners(self, nodes: Sequence[Node]) -> list[str]:
        """The name of each node's innermost place."""
        marks = (_MARK.findall(node.outputs[0]) or [0] for node in nodes)
        return [self._begun[int(each[-1])].name for each in marks]

    def _restart(self) -> None:
        #: In the order in which they end.
        self.places: list[WatchPoint] = []
        #: By place, part and slot, the shapes of its tensors.
        self.slots: dict[str, dict[WatchedPart, dict[str, list[int]]]] = {}
        self._begun: list[WatchPoint] = []
        self._open: list[WatchPoint] = []
        self._counts: Counter[str] = Counter()

    def _enter(self, path: str, module: torch.nn.Module, inputs: Any) -> None:
        if not path:  # SDK 2.6 runs the model more than once.
            self._restart()
        call, parent = self._counts[path], self._open[-1].name if self._open else None
        name = place_name(path, call)
        place = WatchPoint(name, parent, path, call, type(module).__name__, _source(module))
        torch.ops.poptorch.push_name_scope(f"__call{len(self._begun)}__")
        self._counts[path] += 1
        self._begun.append(place)
        self._open.append(place)
        self.slots[name] = {WatchedPart.INPUTS: dict(_shapes(inputs))}

    def _leave(self, module: torch.nn.Module, inputs: Any, outputs: Any) -> None:
        torch.ops.poptorch.pop_name_scope()
        self.places.append(place := self._open.pop())
        outputs = [outputs] if isinstance(outputs, torch.Tensor) else outputs
        self.slots[place.name][WatchedPart.OUTPUTS] = dict(_shapes(outputs))


def _shapes(value: Any, slot: str = "") -> Iterator[tuple[str, list[int]]]:
    if isinstance(value, torch.Tensor):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Under SDK 2.6, that the sizes are not traced.
            shape = [int(size) for size in value.shape]
        yield slot, shape
    elif isinstance(value, (Mapping, list, tuple)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _shapes(item, f"{slot}/{key}" if slot else str(key))


def _source(module: torch.nn.Module) -> str:
    """Where its `forward` begins or, for one of torch's own, the line that calls it."""
    code = inspect.unwrap(type(module).forward).__code__
    lines = [(code.co_filename, code.co_firstlineno)]
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        lines.append((frame.f_code.co_filename, frame.f_lineno))
    others = (_TORCH, os.path.dirname(poptorch.__file__) + os.sep, os.path.dirname(__file__))
    file, line = next((each for each in lines if not each[0].startswith(others)), ("", 0))
    return file and f"{file.replace(os.getcwd() + os.sep, '', 1)}:{line}"
