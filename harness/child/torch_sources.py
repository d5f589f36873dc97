"""The lines of a model's own code."""

from __future__ import annotations

import inspect
import os
import sys
from pathlib import Path
from traceback import FrameSummary, walk_stack
from typing import Iterable

import torch

from harness.child.failures import PACKAGE
from harness.child.torch_step import ModelStep

TORCH = os.path.dirname(torch.__file__) + os.sep
NOT_THE_MODELS = (TORCH, PACKAGE)


def innermost_line(stack: Iterable[FrameSummary]) -> FrameSummary | None:
    """The last frame that is neither torch's nor ours."""
    theirs = [each for each in stack if not each.filename.startswith(NOT_THE_MODELS)]
    return theirs[-1] if theirs else None


def running_line() -> FrameSummary | None:
    """The innermost line of the model's that is running now."""
    for frame, line in walk_stack(inspect.currentframe()):
        code = frame.f_code
        if code is ModelStep.forward.__code__:
            break
        if not code.co_filename.startswith(NOT_THE_MODELS):
            return FrameSummary(code.co_filename, line, code.co_name, lookup_line=False)
    return None


def definition(module: torch.nn.Module) -> FrameSummary | None:
    """Where its `forward` begins, unless it is one of torch's own."""
    code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
    return code and innermost_line([FrameSummary(code.co_filename, code.co_firstlineno, "")])


def spelt(frame: FrameSummary | None) -> str:
    """As "file:line", with the file named from the project, or else from its package."""
    if frame is None:
        return ""
    path = Path(frame.filename).absolute()
    roots = [Path(root).absolute() for root in sys.path]
    installed = [root for root in roots if root.name.endswith("-packages")]
    root = next((each for each in (*installed, Path.cwd(), *roots) if each in path.parents), None)
    return f"{(path.relative_to(root) if root else path).as_posix()}:{frame.lineno}"
