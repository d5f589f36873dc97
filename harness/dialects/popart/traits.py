"""What PopART's op types are."""

from __future__ import annotations

import re
from functools import lru_cache

from harness.ir.traits import Traits, Updates, by_type

_FAMILY_OF = by_type(
    matmul="MatMul MatMulLhsGrad MatMulRhsGrad Gemm",
    convolution="Conv ConvDataGrad ConvWeightsGrad ConvTranspose MultiConv MultiConvDataGrad "
    "MultiConvWeightsGrad",
    # Every element is kept, once: only the shape or the order changes.
    view="Reshape ReshapeGrad Transpose TransposeGrad Identity IdentityGrad Detach Flatten "
    "Squeeze Unsqueeze Nop",
    slice="Slice SliceGrad Split Concat ConcatGrad Pad Expand Tile DynamicSlice DynamicUpdate",
    cast="Cast CastGrad",
    copy="IpuCopy",
    stash="Stash",
    restore="Restore",
    collective="ReplicatedAllReduce ReplicatedAllGather ReplicatedReduceScatter "
    # "Mutli" is PopART's spelling.
    "MutliReplicatedAllReduce MutliReplicatedAllGather MutliReplicatedReduceScatter AllReduce",
    exchange="RemoteLoad RemoteStore MultiExchange HostLoad HostStore",
    gather="Gather PopartTiedGather TiedGather",
    norm="BatchNormalization BatchNormalizationGrad GroupNormalization GroupNormalizationGrad "
    "InstanceNormalization InstanceNormalizationGrad",
    softmax="Softmax SoftmaxGrad LogSoftmax LogSoftmaxGrad",
    activation="Relu ReluGrad Gelu GeluGrad GeluErf GeluErfGrad Tanh TanhGrad Sigmoid "
    "SigmoidGrad LeakyRelu LeakyReluGrad Swish SwishGrad Elu EluGrad",
    optimizer="SGD0VarUpdate SGD1VarUpdate SGD1AcclUpdate SGD1Nesterov AdamUpdater "
    "AdamVarUpdate AdaDeltaUpdater RMSPropUpdater ScaledVarUpdate LambSquare AccumulatorScale "
    "AccumulatorZero",
    control="Loop If Scan",
)
_COMMUTATIVE = frozenset({"Add", "Mul", "Sum", "Max", "Min", "Mean", "And", "Or", "Equal"})
_IN_PLACE = re.compile(r"(?<=.)(Lhs|Rhs)?Inplace$")
_CHANGES_DTYPE = re.compile("Cast|Arg|Equal|Greater|Less|Is[A-Z]|Shape$|OneHot|Where|Histogram")
_SPAN_IPUS = frozenset({"MultiExchange", "AllReduce", "AllReduceGrad"})
# On nearly every op, or implied by a body.
_ROUTINE = frozenset({"aliases", "modifies", "recomputetype", "schedulePriority", "tileSet"})


@lru_cache(maxsize=None)
def traits(op_type: str) -> Traits:
    base = _IN_PLACE.sub("", op_type)
    family = _FAMILY_OF.get(base, "other")
    return Traits(
        base,
        family,
        commutative=base in _COMMUTATIVE,
        sums=base in ("Add", "Sum"),
        permutes=base in ("Transpose", "TransposeGrad"),
        changes_dtype=bool(_CHANGES_DTYPE.match(op_type)),
        aliases=_overwritten(op_type),
        all_reduces=family == "collective" and "AllReduce" in base,
        spans_ipus=family == "control" or op_type in _SPAN_IPUS,
        updates=_updates(op_type),
        route=("__sourceIpus", "__destIpu") if family == "copy" else None,
        always_printed=("tripCountValue",),
        never_printed=_ROUTINE,
    )


def _overwritten(op_type: str) -> int | None:
    if op_type.endswith(("RhsInplace", "RestoreInplace")):
        return -1
    in_place = op_type.endswith(("Inplace", "VarUpdate", "Accumulate", "AccumulatorScale"))
    return 0 if in_place else None


def _updates(op_type: str) -> Updates | None:
    if op_type.endswith("VarUpdate"):
        return Updates.WEIGHT
    return Updates.ACCUMULATOR if "Accumulat" in op_type or "Accl" in op_type else None
