"""How `torch.compile` was set up, as the flat `settings` of the IR text."""

from __future__ import annotations

import functools
import inspect
import re
from enum import Enum
from typing import Any, Mapping

import torch

from harness.child import torch_origin
from harness.child.description import TorchModel
from harness.child.torch_private import config
from harness.child.torch_private.inductor import VECTOR_WIDTHS

#: What the harness sets itself, and what only says where we compiled or what is logged.
_LEFT_OUT = re.compile(
    r"^dynamo\.(suppress_errors|fail_on_recompile_limit_hit|(accumulated_)?(cache_size|recompile)_limit)$"
    r"|^inductor\.(cpp\.(threads|cxx|vec_isa_ok)$|trace\.)"
    r"|compile_threads|worker|verbose|repro_|_dir(_root)?$|_path$|\.log_|\.debug$"
)
_TRAINING_STATE = ("params", "param_names", "initial_lr", "optimizer", "last_epoch", "verbose")
_COMPILE_DEFAULTS = {"backend": "inductor", "mode": "default", "fullgraph": False, "disable": False}


def settings_of(model: TorchModel) -> dict[str, Any]:
    """Only those that are not torch's defaults."""
    arguments = dict(model.compile or {})
    options = arguments.pop("options", None) or {}
    found = {
        **{
            f"compile.{name}": value
            for name, value in arguments.items()
            if value not in (None, _COMPILE_DEFAULTS.get(name))
        },
        **{f"env.{name}": value for name, value in torch_origin.graph_variables().items()},
        **{f"torch.{name}": now for name, (now, usual) in _switches().items() if now != usual},
        **config.changed(),
    }
    if model.autocast is not None:
        found["autocast"] = model.autocast
    return {**_kept(found), **inductor_options(options), **_training(model)}


def inductor_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """They have the same names whether they came from `options=` or from Inductor's config."""
    return _kept({f"inductor.{name.replace('-', '_')}": value for name, value in options.items()})


def _training(model: TorchModel) -> dict[str, Any]:
    """The optimiser and the scheduler run eagerly, so the graphs say nothing of them."""
    found = {}
    for name, part in (("optimizer", model.optimizer), ("scheduler", model.scheduler)):
        if part is None:
            continue
        found[name] = type(part).__name__
        parameters = inspect.signature(type(part)).parameters
        defaults = {key: each.default for key, each in parameters.items()}
        takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
        arguments = {key: getattr(part, key) for key in defaults if hasattr(part, key)}
        for number, group in enumerate(getattr(part, "param_groups", [arguments])):
            prefix = f"{name}.{number}" if number else name
            for key, value in group.items():
                usual = key != "lr" and _spelt(value) == _spelt(defaults.get(key))
                if not usual and (takes_any or key in defaults) and key not in _TRAINING_STATE:
                    found[f"{prefix}.{key}"] = _spelt(value)
    return found


def _kept(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _spelt(value)
        for name, value in settings.items()
        if not _LEFT_OUT.search(name)
        and not (name == "inductor.cpp.simdlen" and value in VECTOR_WIDTHS)
    }


def _switches() -> dict[str, tuple[Any, Any]]:
    """torch's own that choose kernels or their precision: each as it is, and by default."""
    backends = torch.backends
    return {
        "default_dtype": (torch.get_default_dtype(), torch.float32),
        "deterministic_algorithms": (torch.are_deterministic_algorithms_enabled(), False),
        "float32_matmul_precision": (_matmul_precision(), "highest"),
        "cudnn.benchmark": (backends.cudnn.benchmark, False),
        "cudnn.enabled": (backends.cudnn.enabled, True),
        "mkldnn.enabled": (backends.mkldnn.enabled, True),
    }


def _matmul_precision() -> str:
    try:
        return torch.get_float32_matmul_precision()
    except RuntimeError:  # It was set for each backend, which newer torches allow.
        backends = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
        return "/".join(backend.fp32_precision for backend in backends)


def _spelt(value: Any) -> Any:
    if getattr(value, "shape", None) == ():  # A number of numpy's or torch's.
        return _spelt(value.item())
    if isinstance(value, Enum):
        return value.name
    if value is None or isinstance(value, (int, str)):
        return value
    if isinstance(value, float):
        return float(f"{value:.12g}") if abs(value) < float("inf") else repr(value)
    if isinstance(value, Mapping):
        return sorted(([_spelt(key), _spelt(item)] for key, item in value.items()), key=str)
    if isinstance(value, (list, tuple)):
        return [_spelt(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted(map(_spelt, value), key=str)
    if isinstance(value, torch.dtype):
        return str(value).replace("torch.", "")
    if isinstance(value, functools.partial):
        return _spelt(value.func)
    return getattr(value, "__name__", type(value).__name__)  # Its text might hold an address.
