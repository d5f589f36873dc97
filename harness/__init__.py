"""A regression harness for ML compiler IR.

Names load on first use: this module is also imported inside an SDK's own Python, where none of
our dependencies is installed.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "HarnessError": "errors",
    "History": "store.history",
    "Op": "ir",
    "PopartModel": "child.description",
    "Program": "ir",
    "Tensor": "ir",
    "TorchModel": "child.description",
    "Unsupported": "child.adapter",
    "compare": "store.loading",
    "compiler": "child.description",
    "load": "store.loading",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(f"harness.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
