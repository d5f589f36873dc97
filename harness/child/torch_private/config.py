"""The configuration of Dynamo, AOTAutograd and Inductor."""

from __future__ import annotations

from contextlib import ExitStack, contextmanager
from typing import Any, Iterator

import torch._dynamo.config
import torch._functorch.config
import torch._inductor.config

_MODULES = {
    "dynamo": torch._dynamo.config,
    "aot_autograd": torch._functorch.config,
    "inductor": torch._inductor.config,
}


def changed() -> dict[str, Any]:
    """What code has set to other than its default, as `inductor.cpp.simdlen`."""
    return {
        f"{part}.{name}": value
        for part, module in _MODULES.items()
        for name, value, default in _entries(module)
        if value != default
    }


@contextmanager
def patched(part: str, values: dict[str, Any]) -> Iterator[None]:
    """Passes over the options that this torch lacks."""
    module = _MODULES[part]
    with ExitStack() as stack:
        for name, value in values.items():
            if name in module._config:
                stack.enter_context(module.patch({name: value}))
        yield


def _entries(module: Any) -> Iterator[tuple[str, Any, Any]]:
    if hasattr(module, "_default"):  # torch 2.4
        for name, value in module._config.items():
            yield name, value, module._default[name]
        return
    from torch.utils._config_module import _UNSET_SENTINEL

    for name, entry in module._config.items():
        given = entry.user_override
        given = given.get() if hasattr(entry.user_override, "reset") else given  # A ContextVar.
        if given is not _UNSET_SENTINEL:
            yield name, given, entry.default
