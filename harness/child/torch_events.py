"""Graph breaks, eager modules, recompiles and bypassed caches, as the `events` of the IR text."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path
from traceback import FrameSummary
from types import FrameType
from typing import Any, Collection, Dict, Iterator, Mapping, Sequence

import torch

from harness.child.torch_private.nodes import leaves
from harness.child.torch_sources import NOT_THE_MODELS, TORCH, innermost_line

Event = Dict[str, Any]

#: What runs in these belongs to a compiled graph: writing back its inputs, remaking its views.
_COMPILER = (f"{TORCH}_functorch{os.sep}_aot_autograd", f"{TORCH}_dynamo{os.sep}utils")
#: They compute nothing.
_IDLE = re.compile(r"aten\.(empty|new_empty|lift_fresh|detach|_unsafe_view|scalar_tensor)|profiler")
_LONGEST_REASON = 240


class EventRecorder:
    """Call its methods while the code that caused an event runs: they read the stack."""

    def __init__(self, modules: Mapping[str, torch.nn.Module]) -> None:
        """`modules` are those of the model, by scope."""
        self._modules = modules
        self._scopes = {id(module): scope for scope, module in modules.items()}
        self._breaks: dict[tuple[Any, ...], dict[str, Event]] = defaultdict(dict)
        self._recompiles: dict[tuple[Any, ...], Event] = {}
        self._bypasses: dict[str, Event] = {}
        self._eager: dict[str, Counter[str]] = defaultdict(Counter)
        #: The step that is being taken.
        self.step = 0

    def graph_break(self, reason: str, stack: Sequence[FrameSummary]) -> None:
        event = self._event("graph_break", reason, stack)
        # Each function that it splits may word it differently. The first says the cause.
        scopes = self._breaks[event["file"], event["line"]]
        first = next(iter(scopes.values()), event)
        scopes.setdefault(event["scope"], {**first, "scope": event["scope"]})

    def recompile(self, reason: str, stack: Sequence[FrameSummary]) -> None:
        event = {**self._event("recompile", reason, stack), "step": self.step}
        # A counter fails the same guard with another number each time.
        guard = re.sub(r"\d+", "", event["reason"])
        key = event["file"], event["line"], guard, self.step > 0
        self._recompiles.setdefault(key, {**event, "count": 0})["count"] += 1

    def cache_bypass(self, reason: str) -> None:
        event = self._event("cache_bypass", reason.partition(". Function module")[0], [])
        self._bypasses.setdefault(event["reason"], event)

    def eager_op(self, operator: Any, _: Any, results: Any) -> None:
        name = ".".join(str(operator).split(".")[:2])
        computes = any(isinstance(each, torch.Tensor) for each in leaves(results))
        if not computes or getattr(operator, "is_view", False) or _IDLE.match(name):
            return
        for frame in _frames():
            if frame.f_code.co_filename.startswith(_COMPILER):
                return
            if not frame.f_code.co_filename.startswith(NOT_THE_MODELS) or self._owns(frame):
                break
        self._eager[self._scope()][name] += 1

    def recompiles(self) -> list[Event]:
        return [dict(event) for event in self._recompiles.values()]

    def all(self, compiled: Collection[str]) -> list[Event]:
        """`compiled` has the scopes of the ops that are in graphs."""
        breaks = [
            event
            for scopes in self._breaks.values()
            for scope, event in scopes.items()
            if not any(other != scope and scope in _lineage(other) for other in scopes)
        ]
        return [
            *breaks,
            *self._eager_modules(compiled),
            *self.recompiles(),
            *self._bypasses.values(),
        ]

    def _eager_modules(self, compiled: Collection[str]) -> Iterator[Event]:
        """A module that is eager throughout stands for those within it."""
        in_graphs = {outer for scope in compiled for outer in _lineage(scope)}
        grouped: dict[str, Counter[str]] = defaultdict(Counter)
        for scope, ops in self._eager.items():
            outer = (s for s in _lineage(scope) if s not in in_graphs and self._is_called(s))
            grouped[next(outer, scope)] += ops
        for scope, ops in grouped.items():
            extent = "some of its ops ran" if scope in in_graphs else "it ran"
            yield {
                "kind": "eager",
                "scope": scope,
                **_location(self._definition(scope)),
                "reason": f"{extent} outside every graph",
                "count": sum(ops.values()),
                "whole": scope not in in_graphs,
                "ops": dict(sorted(ops.items())),
            }

    def _definition(self, scope: str) -> FrameSummary:
        forward = inspect.unwrap(type(self._modules[scope]).forward)
        code = getattr(forward, "__code__", torch.nn.Module.forward.__code__)
        return FrameSummary(code.co_filename, code.co_firstlineno, "forward")

    def _is_called(self, scope: str) -> bool:
        module = self._modules.get(scope)
        return module is not None and type(module).forward is not torch.nn.Module.forward

    def _event(self, kind: str, reason: str, stack: Sequence[FrameSummary]) -> Event:
        """It is placed at the innermost line that is not torch's own, or else at the module."""
        scope = self._scope()
        return {
            "kind": kind,
            "scope": scope,
            **_location(innermost_line(stack) or self._definition(scope)),
            "reason": portable(reason),
            "count": 1,
        }

    def _scope(self) -> str:
        """That of the innermost module which is being called."""
        owners = (frame.f_locals["self"] for frame in _frames() if self._owns(frame))
        return next((self._scopes[id(owner)] for owner in owners), "")

    def _owns(self, frame: FrameType) -> bool:
        has_self = "self" in frame.f_code.co_varnames[:1]
        return has_self and id(frame.f_locals.get("self")) in self._scopes


def portable(text: str) -> str:
    """One short line with no folder, address or generated name in it."""
    text = " ".join(text.split())
    text = re.sub(r"(?<![\w/:.])/(?:[\w.@+-]+/)+", "", text)
    text = re.sub(r"( at)? 0x[0-9a-f]+|,? \d{9,}\b", "", text)
    text = re.sub(r"\b([su]|zu?f|__compiled_fn_|__resume_at_)\d\w*", r"\1N", text)
    return text[:_LONGEST_REASON]


def _location(frame: FrameSummary) -> Event:
    """The file is named as it would be imported: from the project, or from its package."""
    path = Path(frame.filename).absolute()
    roots = [Path(root).absolute() for root in (*sys.path, ".")]
    within = [path.relative_to(root) for root in roots if root in path.parents]
    file = min(within, key=lambda each: len(each.parts), default=Path(path.name))
    function = re.sub(r"^(torch_dynamo_resume_in_)+|(_at_\d+)+$", "", frame.name)
    return {"file": file.as_posix(), "line": frame.lineno or 0, "function": function}


def _lineage(scope: str) -> list[str]:
    """From the whole model in, to the scope itself."""
    parts = scope.split("/") if scope else []
    return ["/".join(parts[:depth]) for depth in range(len(parts) + 1)]


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame
