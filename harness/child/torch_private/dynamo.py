"""Dynamo's state, its graph breaks and its recompiles."""

from __future__ import annotations

import re
from contextlib import contextmanager
from traceback import FrameSummary
from typing import Any, Callable, ContextManager, Iterator, Sequence
from unittest import mock

import torch
import torch._dynamo
from torch._dynamo import convert_frame, exc, symbolic_convert
from torch._dynamo.utils import counters

from harness.child.torch_private import config

#: Called with the reason, and the user's frames with the innermost last.
Listener = Callable[[str, Sequence[FrameSummary]], None]


def without_silent_fallback() -> ContextManager[None]:
    """Left alone, Dynamo may give up and run a model eagerly, and we would measure that."""
    values = {
        "suppress_errors": False,
        # Layers that share code, with a graph break in it, can need a compile each.
        "cache_size_limit": torch._dynamo.config.accumulated_cache_size_limit,
        "fail_on_recompile_limit_hit": True,
    }
    return config.patched("dynamo", values)


def switched_off() -> ContextManager[None]:
    """Within it, what has not been compiled yet runs eagerly."""
    return config.patched("dynamo", {"disable": True})


def forget_compiled() -> None:
    torch._dynamo.reset()
    counters.clear()


def is_compiled(module: torch.nn.Module) -> bool:
    """Whether it is what `torch.compile` returned, or its own `compile()` was called."""
    wraps = isinstance(module, torch._dynamo.eval_frame.OptimizedModule)
    return wraps or module._compiled_call_impl is not None


def original(compiled: Any) -> Any:
    """The module that `torch.compile` wrapped, if it is one."""
    return getattr(compiled, "_orig_mod", compiled)


def without_wrappers(path: str) -> str:
    """The path that a module or a weight had before `torch.compile` wrapped its owners."""
    return ".".join(part for part in path.split(".") if part != "_orig_mod")


def graphs_compiled() -> int:
    return counters["stats"]["unique_graphs"]


def graph_break_reasons() -> list[str]:
    return list(counters["graph_break"])


@contextmanager
def telling_graph_breaks(tell: Listener) -> Iterator[None]:
    """Within it, `tell` hears of each break, once for each function that it splits."""
    translator = symbolic_convert.InstructionTranslator
    log, run = getattr(translator, "log_graph_break", None), translator.run

    def log_graph_break(self: Any, options: Any, reason: str, exc: Any) -> None:
        stack = getattr(exc, "real_stack", None)
        tell(_headline(getattr(exc, "msg", reason)), stack or [self.frame_summary()])
        log(self, options, reason, exc)  # type: ignore[misc]

    def run_and_tell(self: Any) -> None:
        try:
            run(self)
        except (exc.SkipFrame, exc.Unsupported) as error:
            cause = error if isinstance(error, exc.Unsupported) else error.__cause__
            if isinstance(cause, exc.Unsupported):
                tell(_headline(cause.msg), cause.real_stack)
            elif "graph break" in str(error):
                tell(_headline(str(error)), [self.frame_summary()])
            raise
        ending = self.output.compile_subgraph_reason
        if ending.graph_break:
            tell(_headline(ending.reason), ending.user_stack)

    base = symbolic_convert.InstructionTranslatorBase
    hook = (base, "log_graph_break", log_graph_break) if log else (translator, "run", run_and_tell)
    with mock.patch.object(*hook):
        yield


@contextmanager
def telling_recompiles(tell: Listener) -> Iterator[None]:
    """Within it, `tell` hears of each recompile's failed guard. It is free while guards hold."""
    name = "get_and_maybe_log_recompilation_reason"
    name = name if hasattr(convert_frame, name) else f"{name}s"
    find_reasons = getattr(convert_frame, name)

    def find_and_tell(entries: Any, frame: Any, *args: Any, **kwargs: Any) -> list[str]:
        reasons, code = find_reasons(entries, frame, *args, **kwargs), frame.f_code
        where = FrameSummary(code.co_filename, code.co_firstlineno, code.co_name)
        tell(_guard(reasons[0]) if reasons else "a guard failed", [where])
        return reasons

    with mock.patch.object(convert_frame, name, find_and_tell):
        yield


def _headline(message: str) -> str:
    """The kind of break and its explanation, without the hints that follow."""
    explanation = re.search(r"^\s*Explanation: (.+)", message, re.M)
    kind = message.strip().partition("\n")[0]
    return f"{kind}: {explanation[1]}" if explanation else kind


def _guard(reason: str) -> str:
    """Without the number of the compile before it, and the source line after it."""
    line = re.sub(r"^[\d/!_]+: ", "", reason.strip().partition("\n")[0])
    return re.sub(r"\b[LG]\['(\w+)'\]", r"\1", re.split(r"\s+# ", line)[0])
