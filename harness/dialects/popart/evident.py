"""The few settings that PopART's ops give away, for a capture that holds none."""

from __future__ import annotations

from harness.dialects.popart.costs import remote_transfers
from harness.ir.model import OpGraph

#: The optimiser's values: how the attribute of a constant one ends, and a variable one's tensor.
_VALUES = {
    "defaultLearningRate": ("learning rate", ("learningRate___", "scaledLearningRate")),
    "defaultWeightDecay": ("const weight decay", ("weightDecay___",)),
    "defaultBeta1": ("const beta1", ("adamBeta1___",)),
    "defaultBeta2": ("const beta2", ("adamBeta2___",)),
    "defaultEps": ("const eps", ("adamEps___",)),
}
_VARIABLES = tuple(start for _, starts in _VALUES.values() for start in starts)


def evident_settings(graph: OpGraph) -> dict[str, object]:
    updates = graph.of_family("optimizer")
    if not updates:
        return {}
    found: dict[str, object] = {}
    attributes = {name for op in updates for name in op.attributes}
    names = {tensor.name for op in updates for tensor in op.inputs}
    operands = [name for name in names if name.startswith(_VARIABLES)]
    for name, (attribute, tensors) in _VALUES.items():
        is_constant = any(each.endswith(attribute) for each in attributes)
        if is_constant != any(each.startswith(tensors) for each in operands):
            found[f"{name}.isConst"] = is_constant
    collectives = graph.of_family("collective")
    groupings = {op.attributes.get("__collectiveReplicaGrouping") for op in collectives}
    replicas = {each[0] if isinstance(each, tuple) and each else None for each in groupings} or {1}
    if len(replicas) == 1 and None not in replicas:
        found["replicatedGraphCount"] = replicas.pop()
    exchanges = graph.of_family("exchange")
    remote = {tensor.name for op in exchanges if remote_transfers(op) for tensor in op.inputs}
    is_remote = any(name.startswith("RemoteArg___Accl") for name in remote)
    storage = "OffChip" if is_remote else "OnChip"
    return {**found, "optimizerStateTensorLocationSettings.location.storage": storage}
