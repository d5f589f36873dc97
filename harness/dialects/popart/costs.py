"""What one run of a PopART op costs, as far as the IR says."""

from __future__ import annotations

import math
import re
from itertools import zip_longest

from harness.ir.dialect import RemoteTransfer
from harness.ir.model import Op

_DESCRIPTOR = re.compile(r"\(direction=(\w+), remoteBufferId=(-?\d*),.*?vGraphId=(-?\d*)", re.S)


def flops(op: Op) -> int:
    """Two for each multiply-add of a matrix product or convolution. Other ops count nothing."""
    if op.family not in ("matmul", "convolution") or len(op.inputs) < 2:
        return 0
    return 2 * (_matmul_products(op) if op.family == "matmul" else _convolution_products(op))


def remote_transfers(op: Op) -> list[RemoteTransfer]:
    if op.family != "exchange":
        return []
    if op.base_type in ("RemoteLoad", "RemoteStore") and op.inputs:
        return [RemoteTransfer(op.base_type == "RemoteStore", op.ipu, op.inputs[0])]
    transfers, position = [], 0
    descriptors = str(op.attributes.get("exchangeDescriptors", ""))
    for direction, buffer, number in _DESCRIPTOR.findall(descriptors):
        remote = buffer.isdigit()
        if remote and position < len(op.inputs):
            ipu = int(number) if number.isdigit() else None
            transfers.append(RemoteTransfer(direction == "Store", ipu, op.inputs[position]))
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
