"""Ops and tensors as networkx and pandas see them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Sequence

from harness.ir.model import Op, Tensor

if TYPE_CHECKING:
    import networkx
    import pandas


def to_networkx(ops: Sequence[Op]) -> networkx.MultiDiGraph:
    import networkx

    graph = networkx.MultiDiGraph()
    graph.add_nodes_from((op.index, _fields(op)) for op in ops)
    for op in ops:
        for index, tensor in zip(op.input_indices, op.inputs):
            if producer := tensor.producer:
                graph.add_edge(
                    producer.index,
                    op.index,
                    key=index,
                    input=index,
                    output=producer.output_indices[producer.outputs.index(tensor)],
                    tensor=tensor.name,
                    shape=tensor.shape,
                    dtype=tensor.dtype,
                    guessed=tensor.guessed,
                )
    return graph


def ops_frame(ops: Sequence[Op], flops: Callable[[Op], int]) -> pandas.DataFrame:
    import pandas

    frame = pandas.DataFrame(
        {
            **_fields(op),
            "flops": flops(op),
            "inputs": tuple(tensor.name for tensor in op.inputs),
            "outputs": tuple(tensor.name for tensor in op.outputs),
        }
        for op in ops
    )
    return frame.astype(dict.fromkeys(("ipu", "stage", "phase"), "Int64")).rename_axis("op")


def tensors_frame(tensors: Sequence[Tensor]) -> pandas.DataFrame:
    import pandas

    frame = pandas.DataFrame(
        {
            "name": tensor.name,
            "shape": tensor.shape,
            "dtype": tensor.dtype,
            "bytes": None if tensor.shape is None else tensor.bytes,
            "producer": tensor.producer and tensor.producer.index,
            "consumers": tuple(op.index for op in tensor.consumers),
            "guessed": tensor.guessed,
        }
        for tensor in tensors
    )
    return frame.astype({"bytes": "Int64", "producer": "Int64"})


def _fields(op: Op) -> dict[str, Any]:
    return {
        "type": op.type,
        "family": op.family,
        "name": op.name,
        "scope": op.scope,
        "ipu": op.ipu,
        "stage": op.stage,
        "phase": op.phase,
        "recomputed": op.recomputed,
        "cadence": op.cadence.value,
        "region": op.region and op.region.graph,
        "attributes": dict(op.attributes),
    }
