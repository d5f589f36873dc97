"""What PyTorch's op types are.

Inductor decomposes softmax, the norms and GELU before we see a graph, so those are found by
pattern. They are listed for the releases and settings that keep them whole.
"""

from __future__ import annotations

from functools import lru_cache

from harness.ir.model import Op
from harness.ir.traits import Seeding, Traits, by_type

_SDPA = (
    *("flash_attention_for_cpu", "flash_attention", "efficient_attention", "cudnn_attention"),
    "fused_attention_overrideable",
)
#: The forward ops that take a query, a key and a value.
ATTENTION = (
    *(f"aten._scaled_dot_product_{kind}" for kind in _SDPA),
    *("aten._flash_attention_forward", "aten._efficient_attention_forward"),
    "higher_order.flex_attention",
)
#: These run a random op so that it can be recomputed. Each has the op at this argument.
WRAPPERS = {
    "higher_order.run_and_save_rng_state": 0,
    "higher_order.run_with_rng_state": 1,
    "higher_order.graphsafe_run_with_rng_state": 0,
}
_FAMILY_OF = by_type(
    matmul="aten.mm aten.addmm aten.bmm aten.baddbmm aten.addbmm aten.mv aten.addmv aten.dot "
    "aten._int_mm aten._scaled_mm aten._scaled_mm_v2 aten._addmm_activation aten._grouped_mm "
    "aten._scaled_grouped_mm aten._weight_int8pack_mm aten._weight_int4pack_mm "
    "aten._weight_int4pack_mm_for_cpu mkl._mkl_linear python._mkl_linear mkldnn._linear_pointwise",
    attention=" ".join(f"{name} {name.replace('_forward', '')}_backward" for name in ATTENTION),
    convolution="aten.convolution aten.convolution_backward aten._convolution "
    "aten.cudnn_convolution aten.convolution_overrideable aten._slow_conv2d_forward "
    "mkldnn._convolution_pointwise",
    view="aten.view aten.reshape aten._unsafe_view aten.permute aten.t aten.transpose "
    "aten.squeeze aten.unsqueeze aten.alias aten.detach aten.clone aten.lift_fresh_copy",
    slice="aten.slice aten.select aten.split aten.split_with_sizes aten.unbind aten.cat "
    "aten.slice_scatter aten.select_scatter aten.constant_pad_nd aten.expand aten.repeat",
    cast="prims.convert_element_type aten._to_copy",
    collective="_c10d_functional.all_reduce _c10d_functional.all_reduce_coalesced "
    "_c10d_functional.all_gather_into_tensor _c10d_functional.reduce_scatter_tensor "
    "_c10d_functional.all_to_all_single _c10d_functional.broadcast",
    gather="aten.embedding aten.gather aten.index aten.index_select aten._unsafe_index",
    norm="aten.native_layer_norm aten.native_layer_norm_backward aten.native_group_norm "
    "aten.native_group_norm_backward aten.native_batch_norm aten.native_batch_norm_backward "
    "aten._native_batch_norm_legit_functional",
    softmax="aten._softmax aten._softmax_backward_data aten._log_softmax "
    "aten._log_softmax_backward_data",
    activation="aten.relu aten.gelu aten.gelu_backward aten.tanh aten.sigmoid aten.silu "
    "aten.leaky_relu aten.elu",
    control="higher_order.cond higher_order.while_loop higher_order.scan higher_order.map_impl",
)
_COMMUTATIVE = frozenset(
    {"aten.add", "aten.mul", "aten.maximum", "aten.minimum", "aten.eq", "aten.logical_and"}
)
_SEEDING = {
    "prims.inductor_seeds": Seeding.DRAWS_ALL,
    "prims.inductor_lookup_seed": Seeding.TAKES_ONE,
}


@lru_cache(maxsize=None)
def traits(op_type: str) -> Traits:
    """`aten.add_.Tensor` has the base type `aten.add`, and the overload `Tensor`."""
    parts = op_type.split(".")
    base = ".".join(parts[:2])
    base = base[:-1] if base.endswith("_") and not base.endswith("__") else base
    family = _FAMILY_OF.get(base, "other")
    return Traits(
        base,
        family,
        overload=".".join(parts[2:]),
        commutative=base in _COMMUTATIVE,
        sums=base == "aten.add",
        permutes=base in ("aten.permute", "aten.t", "aten.transpose"),
        # Both operands of a batched product are expanded, usually to the shape that they had.
        broadcasts=base == "aten.expand",
        aliases=0 if family == "view" else None,
        all_reduces=family == "collective" and "all_reduce" in base,
        seeding=_SEEDING.get(base),
    )


def work_of(op: Op) -> tuple[Traits, int]:
    """The traits of the op that does the work, and the number of its first operand."""
    at = WRAPPERS.get(op.type)
    if at is None:
        return traits(op.type), 0
    return traits(f"aten.{op.attributes.get(f'argument_{at}')}"), at + 1
