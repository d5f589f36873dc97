"""What op types and dtypes mean, across compilers."""

from __future__ import annotations

import re
from functools import lru_cache

from harness.ir.torch_families import TORCH_FAMILIES

_POPART_FAMILIES = {
    "matmul": "MatMul MatMulLhsGrad MatMulRhsGrad Gemm",
    "convolution": "Conv ConvDataGrad ConvWeightsGrad ConvTranspose MultiConv MultiConvDataGrad "
    "MultiConvWeightsGrad",
    # Every element is kept, once: only the shape or the order changes.
    "view": "Reshape ReshapeGrad Transpose TransposeGrad Identity IdentityGrad Detach Flatten "
    "Squeeze Unsqueeze Nop",
    "slice": "Slice SliceGrad Split Concat ConcatGrad Pad Expand Tile DynamicSlice DynamicUpdate",
    "cast": "Cast CastGrad",
    "copy": "IpuCopy",
    "stash": "Stash",
    "restore": "Restore",
    "collective": "ReplicatedAllReduce ReplicatedAllGather ReplicatedReduceScatter "
    # "Mutli" is PopART's spelling.
    "MutliReplicatedAllReduce MutliReplicatedAllGather MutliReplicatedReduceScatter AllReduce",
    "exchange": "RemoteLoad RemoteStore MultiExchange HostLoad HostStore",
    "gather": "Gather PopartTiedGather TiedGather",
    "norm": "BatchNormalization BatchNormalizationGrad GroupNormalization GroupNormalizationGrad "
    "InstanceNormalization InstanceNormalizationGrad",
    "softmax": "Softmax SoftmaxGrad LogSoftmax LogSoftmaxGrad",
    "activation": "Relu ReluGrad Gelu GeluGrad GeluErf GeluErfGrad Tanh TanhGrad Sigmoid "
    "SigmoidGrad LeakyRelu LeakyReluGrad Swish SwishGrad Elu EluGrad",
    "optimizer": "SGD0VarUpdate SGD1VarUpdate SGD1AcclUpdate SGD1Nesterov AdamUpdater "
    "AdamVarUpdate AdaDeltaUpdater RMSPropUpdater ScaledVarUpdate LambSquare AccumulatorScale "
    "AccumulatorZero",
    "control": "Loop If Scan",
}
_FAMILY_OF = {
    op_type: name
    for table in (_POPART_FAMILIES, TORCH_FAMILIES)
    for name, op_types in table.items()
    for op_type in op_types.split()
}
FAMILIES = frozenset(_FAMILY_OF.values()) | {"other"}

_IN_PLACE = re.compile(r"(?<=.)(Lhs|Rhs)?Inplace$")
_UNSIZED_DTYPES = {"FLOAT": 4, "DOUBLE": 8, "BOOL": 1}


@lru_cache(maxsize=None)
def base_type(op_type: str) -> str:
    """`AddLhsInplace` is an `Add`; `aten.add_.Tensor` is an `aten.add`."""
    if "." not in op_type:
        return _IN_PLACE.sub("", op_type)
    namespace, name = op_type.split(".")[:2]
    return f"{namespace}.{name[:-1] if name.endswith('_') and not name.endswith('__') else name}"


@lru_cache(maxsize=None)
def family(op_type: str) -> str:
    return _FAMILY_OF.get(base_type(op_type), "other")


@lru_cache(maxsize=None)
def item_size(dtype: str | None) -> int:
    """Bytes an element, for PopART's `FLOAT16` and torch's `float16` alike. 0 when unknown."""
    bits = re.search(r"\d+", dtype or "")
    return max(int(bits[0]) // 8, 1) if bits else _UNSIZED_DTYPES.get((dtype or "").upper(), 0)
