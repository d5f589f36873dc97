"""A regression harness for ML compiler IR.

Names load on first use: this module is also imported inside an SDK's own Python, where none of
our dependencies is installed.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "HarnessError": "errors",
    "History": "store.history",
    "Op": "ir",
    "PopartModel": "child.description",
    "Program": "query",
    "Tensor": "ir",
    "TorchModel": "child.description",
    "Unsupported": "child.adapter",
    "compare": "store.loading",
    "compiler": "child.description",
    "load": "store.loading",
}
__all__ = [
    "HarnessError",
    "History",
    "Op",
    "PopartModel",
    "Program",
    "Tensor",
    "TorchModel",
    "Unsupported",
    "compare",
    "compiler",
    "load",
]

if TYPE_CHECKING:
    from harness.child.adapter import Unsupported
    from harness.child.description import PopartModel, TorchModel, compiler
    from harness.errors import HarnessError
    from harness.ir import Op, Tensor
    from harness.query import Program
    from harness.store.history import History
    from harness.store.loading import compare, load
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'harness' has no attribute {name!r}")
        return getattr(import_module(f"harness.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
