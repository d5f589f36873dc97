"""Seeing each operator that runs outside a compiled graph."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._python_dispatch import _disable_current_modes as unwatched

__all__ = ["unwatched"]


class Watching(TorchDispatchMode):
    """Within it, `note(operator, arguments, results)` follows each eager operator."""

    supports_higher_order_operators = True

    def __init__(self, note: Callable[[Any, Any, Any], None]) -> None:
        super().__init__()
        self._note = note

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Otherwise Dynamo compiles nothing while we watch.

    @torch._disable_dynamo
    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = func(*args, **(kwargs or {}))
        self._note(func, (args, kwargs), results)
        return results
