"""What one run of one op costs, as far as the IR says."""

from __future__ import annotations

import math
import re
from itertools import zip_longest

from harness.ir.inlining import ACCUMULATION_LOOP, STEP_LOOP
from harness.ir.model import Op, Tensor

_DESCRIPTOR = re.compile(r"\(direction=(\w+), remoteBufferId=(-?\d*),.*?vGraphId=(-?\d*)", re.S)


def runs(op: Op) -> int:
    """How often the op runs at its cadence: the trips of the model's own loops around it."""
    count, region = int(op.cadence != "ramp"), op.region
    while region:
        if region.trips is not None and region.graph not in (ACCUMULATION_LOOP, STEP_LOOP):
            count *= region.trips
        region = region.owner.region
    return count


def flops(op: Op) -> int:
    """Two for each multiply-add of a matrix product or convolution. Other ops count nothing."""
    if op.family not in ("matmul", "convolution"):
        return 0
    if "." in op.type:
        from harness.ir import torch_costs

        return torch_costs.flops(op)
    if len(op.inputs) < 2:
        return 0
    return 2 * (_matmul_products(op) if op.family == "matmul" else _convolution_products(op))


def copied_bytes(op: Op) -> int:
    return sum(tensor.bytes for tensor in op.inputs) if op.family == "copy" else 0


def copy_sources(op: Op) -> tuple[int | None, ...]:
    """The IPU that each input of an `IpuCopy` comes from. `__sourceIpus` lists each IPU once."""
    sources = op.attributes.get("__sourceIpus")
    if isinstance(sources, tuple) and len(sources) == 1:
        return sources * len(op.inputs)
    return tuple(home_ipu(tensor.producer) for tensor in op.inputs)


def home_ipu(op: Op | None) -> int | None:
    """Where the op's outputs live."""
    return None if op is None else op.attributes.get("__destIpu", op.ipu)


def all_reduced_bytes(op: Op) -> int:
    reduces = op.family == "collective" and "allreduce" in op.type.lower().replace("_", "")
    return sum(tensor.bytes for tensor in op.inputs) if reduces else 0


def remote_bytes(op: Op) -> int:
    """Bytes stored to remote buffers."""
    return sum(
        tensor.bytes for direction, _, tensor in remote_transfers(op) if direction == "Store"
    )


def remote_transfers(op: Op) -> list[tuple[str, int | None, Tensor]]:
    """Direction ("Load" or "Store"), IPU and tensor of each transfer with a remote buffer."""
    if op.base_type in ("RemoteLoad", "RemoteStore") and op.inputs:
        return [(op.base_type[len("Remote") :], op.ipu, op.inputs[0])]
    transfers, position = [], 0
    descriptors = op.attributes.get("exchangeDescriptors", "") if op.family == "exchange" else ""
    for direction, buffer, ipu in _DESCRIPTOR.findall(str(descriptors)):
        remote = buffer.isdigit()
        if remote and position < len(op.inputs):
            transfers.append((direction, int(ipu) if ipu.isdigit() else None, op.inputs[position]))
        # A remote transfer also takes an offset; a host transfer does not.
        position += 2 if remote else 1
    return transfers


def _matmul_products(op: Op) -> int:
    left, right = (tensor.shape or (1,) for tensor in op.inputs[:2])
    batches = zip_longest(reversed(left[:-2]), reversed(right[:-2]), fillvalue=1)
    columns = right[-1] if len(right) > 1 else 1
    return math.prod(map(max, batches)) * math.prod(left[-2:]) * columns


def _convolution_products(op: Op) -> int:
    """From the parameters, which PopART writes for the forward op and its gradients alike."""
    total, number = 0, 0
    while f"__kernelShape[{number}]" in op.attributes:
        suffix = f"[{number}]"
        p = {k[2 : -len(suffix)]: v for k, v in op.attributes.items() if k.endswith(suffix)}
        try:
            positions = math.prod(_output_size(p, axis) for axis in range(len(p["kernelShape"])))
            channels = p["groups"] * p["numInChannelsPerGroup"] * p["numOutChannelsPerGroup"]
            total += p["batchsize"] * channels * math.prod(p["kernelShape"]) * positions
        except (KeyError, IndexError, TypeError, ZeroDivisionError):
            return 0
        number += 1
    return total


def _output_size(parameters: dict[str, tuple[int, ...]], axis: int) -> int:
    def transformed(side: str) -> int:
        size, dilation = parameters[f"{side}Shape"][axis], parameters[f"{side}.dilation"][axis]
        padding = sum(parameters[f"{side}.{end}Padding"][axis] for end in ("lower", "upper"))
        cut = sum(parameters[f"{side}.{end}Truncation"][axis] for end in ("lower", "upper"))
        return (size - cut - 1) * dilation + 1 + padding

    return (transformed("input") - transformed("kernel")) // parameters["output.stride"][axis] + 1
