"""What the settings of `torch.compile` can affect, and which differences they account for."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Callable, Hashable

from harness.dialects.fx.reader import KERNELS
from harness.ir.dialect import Effect, Risk, Setting
from harness.ir.events import EventKind
from harness.ir.model import Op, Tensor

DEFAULTS = {
    "autocast": None,
    "compile.backend": "inductor",
    "compile.disable": False,
    "compile.dynamic": None,
    "compile.fullgraph": False,
    "compile.mode": "default",
    "torch.cudnn.benchmark": False,
    "torch.cudnn.enabled": True,
    "torch.default_dtype": "float32",
    "torch.deterministic_algorithms": False,
    "torch.float32_matmul_precision": "highest",
    "torch.mkldnn.enabled": True,
}

_DYNAMIC = re.compile(r"compile\.dynamic|dynamo\.(assume_static_by_default|\w*dynamic_s\w+)")
_RECOMPUTATION = re.compile(r"aot_autograd\.(activation_memory_budget\w*|\w*recompute\w*)")
#: Those that only decide how the work is scheduled, laid out, launched or cached.
_ONLY_COST = re.compile(
    r"compile\.fullgraph|\w+\.\w*_caches?|torch\.cudnn\.benchmark"
    r"|inductor\.(max_fusion_size|(aggressive|epilogue|prologue)_fusion|realize_\w+_threshold"
    r"|inplace_buffers|allow_buffer_reuse|memory_planning|reorder_for_\w+|cpp_wrapper"
    r"|(force_)?layout_optimization|(shape|comprehensive)_padding|triton\.cudagraph\w*"
    r"|cpp\.(simdlen|min_chunk_size|dynamic_threads|max_horizontal_fusion_size))"
)
#: Those that switch Inductor's rewrites of the graph on and off.
_REWRITES = re.compile(r"inductor\.\w*(pattern_matcher|_pass(es)?|fusion_options|shape_padding)")
_RANDOM = re.compile(r"prims\.inductor_\w*(seed|rand)|aten\.(rand|bernoulli|native_dropout)")


def setting(name: str) -> Setting:
    group = name.partition(".")[0]
    if group in ("optimizer", "scheduler"):
        return Setting(group)
    if name in ("autocast", "torch.default_dtype"):
        return Setting(name, explains=_is_of_precision)
    if _DYNAMIC.fullmatch(name):
        return Setting(
            "dynamic shapes", Risk.COST, _is_of_dynamic_sizes, (KERNELS,), (EventKind.RECOMPILE,)
        )
    if _RECOMPUTATION.fullmatch(name):
        return Setting("recomputation", Risk.COST, _is_of_recomputation, (KERNELS,))
    lowers = group in ("inductor", "aot_autograd", "env", "torch") or name == "compile.mode"
    found = Setting(
        name, Risk.COST if _ONLY_COST.fullmatch(name) else Risk.RESULTS, levels=(KERNELS,) * lowers
    )
    if found.risk == Risk.RESULTS:
        found = found._replace(
            events=tuple(EventKind) if group == "dynamo" else (EventKind.CACHE_BYPASS,) * lowers
        )
    if _REWRITES.fullmatch(name):
        return found._replace(explains=lambda effect: effect.is_neutral)
    if name == "inductor.fallback_random":
        return found._replace(explains=lambda e: any(_RANDOM.match(op.type) for op in e.ops))
    if name == "inductor.freezing":
        return found._replace(explains=_is_of_freezing)
    return found


def _is_of_precision(effect: Effect) -> bool:
    return _differs_only_in(effect, lambda tensor: tensor.dtype, ("cast", "view"))


def _is_of_dynamic_sizes(effect: Effect) -> bool:
    return _differs_only_in(effect, lambda tensor: tensor.symbols, ("view",))


def _is_of_recomputation(effect: Effect) -> bool:
    """Ops that run again, or the same ops with other results saved."""
    if effect.attributes or effect.sources:
        return False
    first_runs = [op for op in effect.ops if not op.recomputed]
    return not first_runs or effect.is_neutral


def _is_of_freezing(effect: Effect) -> bool:
    packed = any(op.type.startswith(("mkl.", "mkldnn.")) for op in effect.ops)
    return packed or {"weight", "constant"} <= {tensor.role for tensor in effect.sources}


def _differs_only_in(
    effect: Effect, aspect: Callable[[Tensor], Hashable], free: tuple[str, ...]
) -> bool:
    """Whether all in it but the `free` families is there twice, with another `aspect` each time."""
    if effect.attributes - {"dtype"}:
        return False
    forms: dict[Hashable, set[Hashable]] = defaultdict(set)
    for op in effect.ops:
        if op.traits.family not in free:
            forms[_work(op)].add(tuple(map(aspect, op.inputs + op.outputs)))
    for source in effect.sources:
        forms[source.role, source.shape].add(aspect(source))
    return all(len(each) > 1 for each in forms.values())


def _work(op: Op) -> Hashable:
    return op.type, tuple(tensor.shape for tensor in op.outputs)
