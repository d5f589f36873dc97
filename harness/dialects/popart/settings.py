"""What PopART's and PopTorch's settings mean: their risk, and the ops that follow from them."""

from __future__ import annotations

import re
from functools import lru_cache, partial
from typing import Any, NamedTuple

from harness.ir.dialect import Effect, Risk, Setting
from harness.ir.model import Op
from harness.text import plural

#: What the compiler multiplies gradients and updates by. SGD folds several values into each.
_FACTORS = r"scale(_[01])?|const (factor|(dampening|weight decay) scale factor|scaled .*)|init\w+"
_FOLDED = r"scaled\w+|\w+ScaleFactor\d|\w+GradientScaling"
_COLLECTIVES = r"\w*Replicated\w+"
#: They come and go with the ops beside them, and alone account for nothing but themselves.
_INCIDENTAL = re.compile(r"Reshape|Identity|Cast|IpuCopy")
_STORED = {
    "accumulator": "accumulators are",
    "activation": "activations are",
    "optimizer": "optimiser state is",
    "weight": "weights are",
}
_LOCATION = re.compile(
    r"({0})(?:State)?TensorLocationSettings\.location\.storage|location_({0})\.onChip".format(
        "|".join(_STORED)
    )
)


class _Meaning(NamedTuple):
    """Each field but `topic` and `risk` is a regular expression that matches in full."""

    names: str
    topic: str = ""
    risk: Risk = Risk.RESULTS
    #: The attributes that it sets, the base types of the ops that it makes, and how the names
    #: of the tensors that it makes begin, before their `___`.
    attributes: str = ""
    types: str = ""
    sources: str = ""
    #: It accounts for any difference that is shown to change no result.
    rearranges: bool = False

    def explains(self, effect: Effect) -> bool:
        if effect.is_neutral and self.rearranges:
            return True
        prefixes = [tensor.name.partition("___")[0] for tensor in effect.sources]
        if not all(re.fullmatch(self.sources, prefix) for prefix in prefixes):
            return False
        if effect.attributes:
            # An exact attribute came from the model, as the factor of a user's own Scale does.
            own = any(effect.attributes & op.exact for op in effect.ops)
            return not own and all(re.fullmatch(self.attributes, a) for a in effect.attributes)
        if not all(_INCIDENTAL.fullmatch(op.base_type) or self._makes(op) for op in effect.ops):
            return False
        return bool(prefixes) or any(map(self._makes, effect.ops))

    def _makes(self, op: Op) -> bool:
        reads = (tensor.name.partition("___") for tensor in op.inputs)
        if any(mark and re.fullmatch(self.sources, prefix) for prefix, mark, _ in reads):
            return True
        if any(re.fullmatch(self.attributes, a) for a in op.attributes if a.startswith("const ")):
            return True
        return bool(re.fullmatch(self.types, op.base_type)) and not op.exact


def _of_optimizer(names: str, attributes: str, sources: str, types: str = "") -> _Meaning:
    """Its default, a weight's own or a group's, and whether each is constant."""
    pattern = rf"(?i:(default)?({names}))(\[.*\])?(\.isConst)?"
    return _Meaning(pattern, attributes=attributes, sources=sources, types=types)


#: The first that matches a name is its meaning.
_MEANINGS = (
    _of_optimizer(
        "learningRate", "const (scaled )?learning rate|const weight decay scale factor",
        r"learningRate|scaledLearningRate\d|weightDecayScaleFactor0",
    ),
    _of_optimizer(
        "weightDecay", "const weight decay( scale factor)?|initWd|scale_[01]",
        r"\w*[wW]eightDecay\w*", "ScaledAdd",
    ),
    _of_optimizer(
        "lossScaling", f"const loss scaling|{_FACTORS}", f"lossScaling|{_FOLDED}", "Scale"
    ),
    _of_optimizer("beta1", "const (beta1|factor)", "adamBeta1"),
    _of_optimizer("beta2", "const (beta2|factor)", "adamBeta2"),
    _of_optimizer("alpha", "const factor", "adaptiveAlpha"),
    _of_optimizer("eps", "const eps", r"\w+Eps"),
    _of_optimizer("maxWeightNorm", "const max weight norm", "maxWeightNorm"),
    _of_optimizer(
        "momentum|dampening|velocityScaling", f"const momentum|{_FACTORS}",
        rf"Accl1?|\w+Momentum\d?|{_FOLDED}", r"SGD\w+|Accumulat\w+",
    ),
    _Meaning(
        "optimizer", attributes="adam mode|mode|type|const .*", sources=r"\w+",
        types=r"SGD\w+|Accumulat\w+|\w+Updater?|LambSquare",
    ),
    _Meaning(
        "enableReplicatedGraphs|replicatedGraphCount|replication_factor|globalReplicationFactor",
        "replicas", attributes=rf"__collective\w+|{_FACTORS}", types=f"{_COLLECTIVES}|Scale",
    ),
    _Meaning(
        "enableGradientAccumulation|accumulationFactor|gradient_accumulation", "accumulation",
        attributes=f"stashSize|tripCountValue|{_FACTORS}", types=r"Accumulat\w+",
        sources="Accum|Counter",
    ),
    _Meaning(
        r"\w+ReductionType|\w+_reduction_type|\w+ReductionStrategy",
        attributes=rf"type|__collective\w+|{_FACTORS}", types="Scale", sources="Counter",
    ),
    _Meaning("device_iterations", attributes="stashSize|tripCountValue"),
    _Meaning("enableStochasticRounding", types=r"\w+RandomSeed", sources="randomSeed"),
    _Meaning(
        r"partialsTypeMatMuls|\w+Options\.partialsType", "partials", attributes=r"_*partials\w*.*"
    ),
    _Meaning(r"output_mode|output_return_period", "output mode", types="Accumulate|Init|Add"),
    _Meaning(
        r"\w+Options\.availableMemoryProportion|available_memory_proportion\..*", risk=Risk.COST,
        attributes=r"_*available_?[mM]em.*",
    ),
    _Meaning(
        r"\w+TensorLocationSettings\..*|tensorLocationSettingsOverride\..*|location_.*",
        "tensor locations", Risk.COST, types=rf"Init|Remote\w+|MultiExchange|{_COLLECTIVES}",
        sources=r"RemoteArg|Accl\d?|Accum|Step", rearranges=True,
    ),
    _Meaning(
        "autoRecomputation|explicitRecomputation", "recomputation", Risk.COST,
        attributes="recompute(type)?", types="Stash|Restore", rearranges=True,
    ),
    _Meaning(
        r"enableOutlining\w*|outline\w+|subgraphCopyingStrategy", "outlining", Risk.COST,
        rearranges=True,
    ),
    # An in-place variant writes fewer attributes, and stands for a view's gradient too.
    _Meaning(
        r"patterns\.(InPlace|UpdateInplace\w+)", risk=Risk.COST, rearranges=True,
        attributes="perm",
        types="Pad|Transpose|(Reshape|Slice|Transpose)Grad",
    ),
    _Meaning(
        r"patterns\.\w*SoftmaxGradDirect", types=r"Nll\w*|SoftmaxGrad\w*", rearranges=True
    ),
    _Meaning(
        r"patterns\.TiedGather\w*", types=r"\w*Gather(Grad)?|SparseAccumulate|Detach|Transpose"
    ),
    _Meaning(
        r"patterns(\.(PostNRepl|PreUniRepl|OpTo(Identity|Reshape)|ViewSimplify\w*)|_level)",
        rearranges=True,
    ),
    _Meaning(
        r"\w+LimitScheduler|kahnTieBreaker|transitiveClosure\w+|delayVarUpdates|aliasZeroCopy"
        r"|\w*[bB]ufferingDepth\w*(\..*)?|enablePrefetchDatastreams|rearrange\w+OnHost"
        r"|groupHostSync|enableMergeExchange|accumulateOuterFragmentSettings\..*",
        risk=Risk.COST, types="MultiExchange|RemoteLoad|RemoteStore", rearranges=True,
    ),
)  # fmt: skip


@lru_cache(maxsize=None)
def setting(name: str) -> Setting:
    meaning = next((m for m in _MEANINGS if re.fullmatch(m.names, name)), _Meaning(name))
    own = name[: -len(".isConst")] if name.endswith(".isConst") else name
    return Setting(meaning.topic or own, meaning.risk, meaning.explains, says=partial(_says, name))


def _says(name: str, old: Any, new: Any) -> str:
    if name.endswith(".isConst") and None not in (old, new):
        value = re.sub(r"^default|\.isConst$", "", name)
        words = value if "[" in value else "the" + re.sub("^|(?=[A-Z])", " ", value).lower()
        return f"{' '.join(words.split())} is now {'constant' if new else 'variable'}"
    if name in ("replicatedGraphCount", "replication_factor") and old and new:
        return f"{plural(old, 'replica')} became {new}"
    if location := _LOCATION.fullmatch(name):
        where = "on chip" if new in ("OnChip", 1, None) else "off chip"
        return f"{_STORED[location[1] or location[2]]} now {where}"
    return ""
