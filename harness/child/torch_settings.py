"""How `torch.compile` was set up, as the flat `settings` of the IR text."""

from __future__ import annotations

import copy
import functools
import inspect
import re
import warnings
from contextlib import suppress
from enum import Enum
from typing import Any, Mapping

import torch

from harness.child import torch_origin
from harness.child.description import TorchModel
from harness.child.torch_private import config
from harness.child.torch_private.inductor import VECTOR_WIDTHS
from harness.child.values import rounded

#: What the harness sets itself, and what only says where we compiled or what is logged.
_LEFT_OUT = re.compile(
    r"^dynamo\.(suppress_errors|fail_on_recompile_limit_hit|(accumulated_)?(cache_size|recompile)_limit)$"
    r"|^inductor\.(cpp\.(threads|cxx|vec_isa_ok)$|trace\.)"
    r"|compile_threads|worker|verbose|repro_|_dir(_root)?$|_path$|\.log_|\.debug$"
)
_TRAINING_STATE = ("params", "param_names", "initial_lr", "optimizer", "last_epoch", "verbose")
#: Ten thousand steps of a scheduler take about a tenth of a second.
_SAMPLED_STEPS = (0, 1, 10, 100, 1000, 10_000)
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
    settings = {**_kept(found), **inductor_options(options)}
    if model.optimizer is not None:
        settings.update(_optimizer_settings(model.optimizer))
    if model.scheduler is not None:
        settings.update(_scheduler_settings(model.scheduler, model.optimizer))
    return settings


def inductor_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """They have the same names whether they came from `options=` or from Inductor's config."""
    return _kept({f"inductor.{name.replace('-', '_')}": value for name, value in options.items()})


def _optimizer_settings(optimizer: Any) -> dict[str, Any]:
    """It runs eagerly, so the graphs say nothing of it."""
    found = {"optimizer": type(optimizer).__name__}
    for number, group in enumerate(getattr(optimizer, "param_groups", [_attributes(optimizer)])):
        # A warm-up starts every learning rate at 0.
        values = {**group, "lr": group["initial_lr"]} if "initial_lr" in group else group
        options = _chosen(optimizer, values)
        if number:  # So that moving a weight to a group with no decay shows.
            options["weights"] = len(group["params"])
        prefix = f"optimizer.{number}" if number else "optimizer"
        found.update((f"{prefix}.{key}", value) for key, value in options.items())
    return found


def _scheduler_settings(scheduler: Any, optimizer: Any) -> dict[str, Any]:
    """Its arguments and, if they do not say all, what it does to the learning rates."""
    attributes = _attributes(scheduler)
    options = _chosen(scheduler, attributes)
    unread = _parameters(scheduler).keys() - attributes.keys() - set(_TRAINING_STATE)
    if unread or any(map(callable, attributes.values())):
        options.update(_lr_factors(scheduler, optimizer))
    named = {f"scheduler.{key}": value for key, value in options.items()}
    return {"scheduler": type(scheduler).__name__, **named}


def _lr_factors(scheduler: Any, optimizer: Any) -> dict[str, Any]:
    """Step a copy. At a few steps, each group's learning rate over its initial one."""
    found = {}
    # A schedule may refuse to go past its end, or need more than `step()`.
    with warnings.catch_warnings(), suppress(Exception):
        warnings.simplefilter("ignore")  # That the optimiser has taken no step.
        initial = [group.get("initial_lr", group["lr"]) for group in optimizer.param_groups]
        shared = {id(x): x for group in optimizer.param_groups for x in group["params"]}
        scheduler, optimizer = copy.deepcopy((scheduler, optimizer), shared)
        for step in range(max(_SAMPLED_STEPS) + 1):
            if step in _SAMPLED_STEPS:
                pairs = zip(optimizer.param_groups, initial)
                factors = [rounded(float(group["lr"] / (lr or 1))) for group, lr in pairs]
                found[f"factor_at_{step}"] = factors if len(set(factors)) > 1 else factors[0]
            scheduler.step()
    return found


def _parameters(part: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(type(part)).parameters


def _attributes(part: Any) -> dict[str, Any]:
    """The arguments of its constructor that it keeps under their own names."""
    return {key: getattr(part, key) for key in _parameters(part) if hasattr(part, key)}


def _chosen(part: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that its constructor takes, and that are not its defaults. `lr` always counts."""
    parameters = _parameters(part)
    defaults = {key: each.default for key, each in parameters.items()}
    takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    return {
        key: _spelt(value)
        for key, value in values.items()
        if (takes_any or key in defaults)
        and key not in _TRAINING_STATE
        and (key == "lr" or _spelt(value) != _spelt(defaults.get(key)))
    }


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
