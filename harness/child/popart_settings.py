"""How a PopART session or a PopTorch model was set up, by flat names. Neither is imported here."""

from __future__ import annotations

import re
from contextlib import suppress
from enum import Enum
from importlib import import_module
from typing import Any, Iterator, Mapping, Sequence

from harness.child.values import rounded

#: What only says where or how we compiled, what is logged, and older names of other options.
_LEFT_OUT = re.compile(
    r"(cachePath|enable(Engine|Variables)Caching|compileEngine|logDir|exportPoplar\w+|reportOptions"
    r"|dot[A-Z]\w+|(first|final)DotOp|separateCallOpPdfs|serializedPoprithms\w+|opx\w+Checking"
    r"|instrumentWithHardwareCycleCounter|hardwareInstrumentations|globalReplicaOffset"
    r"|customCodelets|defaultPrefetchBufferingDepth|prefetchBufferingDepthMap"
    r"|engineOptions\.(autoReport|profiler|debug\.(allowOutOfMemory|retainDebugInformation))"
    r"|compilation_progress_bar_fn|connection_type|distributed_process_id|ipu_id|ipu_version"
    r"|ipuof_configs|log_dir|max_repeat_logs|model_name|profile_dir|random_seed|use_model)(\.|$)"
)
#: PopTorch chooses these from the model and its own options, so PopART's defaults do not apply.
_CHOSEN_BY_POPTORCH = re.compile(
    r"\w+TensorLocationSettings|accumulateOuterFragmentSettings|accumulation|autoRecomputation"
    r"|constantWeights|enable(\w*ReplicatedGraphs|ExplicitMainLoops|GradientAccumulation)"
    r"|enable(LoadAndOffloadRNGState|Pipelining)|executionPhaseSettings|globalReplica|meanAccum"
    r"|numIOTiles|replicatedGraphCount|useHostCopyOps|virtualGraphMode"
)
#: An optimiser's getters, and the keys of its constructor. `beta2s` gives beta1 in every SDK.
_GETTERS = {
    "alphas": "defaultAlpha",
    "beta1s": "defaultBeta1",
    "dampenings": "defaultDampening",
    "epss": "defaultEps",
    "learningRates": "defaultLearningRate",
    "maxWeightNorms": "defaultMaxWeightNorm",
    "momentums": "defaultMomentum",
    "velocityScalings": "defaultVelocityScaling",
    "weightDecays": "defaultWeightDecay",
}
#: Of the values that have no getter, from PopART's headers.
_UNREADABLE_DEFAULTS = {"lossScaling": (1.0, True), "defaultBeta2": (0.999, True)}
#: Not every SDK lists these for every optimiser, and with these values they do nothing.
_OPTIONAL_IN_POPTORCH = {
    "accumType": False,
    "firstOrderMomentumAccumType": False,
    "maxGradNorm": float("inf"),
    "nesterov": (0.0, True),
    "secondOrderMomentumAccumType": False,
    "useTfVariant": False,
    "velocityAccumType": False,
}


def popart_settings(
    options: Any,
    iterations: int,
    patterns: Any = None,
    optimizer: Any = None,
    given: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """`given` holds what the optimiser was told, if that was seen."""
    popart = import_module("popart")
    now = {**_flat("", options), "device_iterations": iterations}
    usual = {**_flat("", popart.SessionOptions()), "device_iterations": 1}
    if patterns is not None:
        usual.update(_patterns(popart.Patterns()))
        # `Patterns([names])` lists only those that are on.
        now.update(dict.fromkeys(_patterns(popart.Patterns()), False), **_patterns(patterns))
    if optimizer is not None:
        kind = popart.SGD if isinstance(optimizer, popart.SGD) else type(optimizer)
        unreadable = dict(_UNREADABLE_DEFAULTS)
        if not hasattr(optimizer, "beta1s"):
            del unreadable["defaultBeta2"]
        told = {} if given is None else {**unreadable, **given}
        now.update(_pairs({**told, **_readable(optimizer)}), optimizer=kind.__name__)
        now["lossScaling"] = optimizer.getLossScalingVal()
        usual.update(_pairs({**unreadable, **_readable(kind({}))}))
    return stored(now, usual)


def poptorch_settings(executor: Any) -> dict[str, Any]:
    poptorch = import_module("poptorch")
    fresh = poptorch.Options()
    fresh.outputMode(poptorch.OutputMode.Final if executor._training else poptorch.OutputMode.All)
    defaults = {}
    with suppress(ImportError, AttributeError):  # It refuses to load after onnx.
        popart = import_module("popart")
        defaults = {**_flat("", popart.SessionOptions()), **_patterns(popart.Patterns())}
    inherited = {name: v for name, v in defaults.items() if not _CHOSEN_BY_POPTORCH.match(name)}
    inherited["patterns_level"] = 2
    now, usual = ({**inherited, **_flat("", o.toDict())} for o in (executor.options, fresh))
    enums = {name: type(v) for name, v in defaults.items() if hasattr(v, "__members__")}
    for settings in (now, usual):  # It holds enums as numbers.
        for name, kind in {**enums, "output_mode": poptorch.OutputMode}.items():
            if isinstance(settings.get(name), int):
                settings[name] = kind(settings[name])
    if executor._training:
        now.update(_poptorch_optimizer(executor._dict_optimizer, executor._optimizer))
        usual.update(_pairs(_OPTIONAL_IN_POPTORCH))
    return stored(now, usual)


def stored(now: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    """The `settings` of a capture, and which of them are `changed` from the defaults."""
    settings = {name: _spelt(now[name]) for name in sorted(now) if not _LEFT_OUT.match(name)}
    changed = [n for n, value in settings.items() if n not in usual or value != _spelt(usual[n])]
    return {"settings": settings, "changed": changed}


def clip_norms(arguments: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """Those among the arguments of an optimiser's constructor."""
    lists = (argument for argument in arguments if isinstance(argument, (list, tuple)))
    for index, clip in enumerate(clip for clips in lists for clip in clips):
        yield f"clipNorm[{index}]" if index else "clipNorm", clip.maxNorm


def _flat(name: str, value: Any) -> dict[str, Any]:
    """Dicts, and the properties of the SDK's structures, with their names joined by dots."""
    parts = dict(value) if isinstance(value, Mapping) else {}
    if not hasattr(value, "__members__") and not isinstance(value, Enum):
        for key in dir(type(value)):
            if isinstance(getattr(type(value), key, None), property) and key[0] != "_":
                with suppress(AttributeError, TypeError):  # Some bindings are broken.
                    parts[key] = getattr(value, key)
    if not parts and not isinstance(value, Mapping):
        return {name: value}
    prefix = f"{name}." if name else ""
    return {n: v for key, part in parts.items() for n, v in _flat(f"{prefix}{key}", part).items()}


def _patterns(patterns: Any) -> dict[str, bool]:
    """Their `repr` lists them, whether on or off, but for `InPlace`."""
    found = {name: patterns.isPatternEnabled(name) for name in repr(patterns).split()}
    return {f"patterns.{name}": on for name, on in {**found, "InPlace": patterns.InPlace}.items()}


def _readable(optimizer: Any) -> dict[str, tuple[float, bool]]:
    getters = {key: getattr(optimizer, name, None) for name, key in _GETTERS.items()}
    defaults = {key: getter().getDefault() for key, getter in getters.items() if getter}
    return {key: (value.val(), value.isConst()) for key, value in defaults.items()}


def _poptorch_optimizer(described: Mapping[str, Any], optimizer: Any) -> dict[str, Any]:
    first, *others = described["groups"]
    found = {name: value for name, value in described.items() if name not in ("defaults", "groups")}
    found["optimizer"] = found.pop("optimizer_type")
    found.update(_pairs({**described["defaults"], **first}))
    for number, group in enumerate(others, 1):
        own = {name: pair for name, pair in group.items() if pair != first[name]}
        if own:
            own["weights"] = len(optimizer.param_groups[number]["params"])
        found.update(_pairs({f"{name}[group {number}]": pair for name, pair in own.items()}))
    return found


def _pairs(values: Mapping[str, Any]) -> dict[str, Any]:
    """An optimiser's value comes with whether it is compiled in as a constant."""
    found = {}
    for name, value in values.items():
        if isinstance(value, tuple):
            found.update({name: float(value[0]), f"{name}.isConst": bool(value[1])})
        else:
            found[name] = value
    return found


def _spelt(value: Any) -> Any:
    if isinstance(value, Enum) or hasattr(value, "__members__"):
        return value.name
    if value is None or isinstance(value, (int, float, str)):
        return rounded(value)
    if isinstance(value, (list, tuple)):
        return [_spelt(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted(map(_spelt, value), key=str)
    # Its text might hold an address.
    return _spelt(value.__int__()) if hasattr(value, "__int__") else type(value).__name__
