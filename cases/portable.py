"""One model definition for PopTorch and for `torch.compile`.

PopTorch is imported only when it is the compiler. Under `torch.compile` there is one device, so
placement and IPU options mean nothing, and the reduced precision is float32.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from typing import Any, Iterable, Mapping, Sequence

import torch
import torch.utils.checkpoint
from torch import nn

import harness
from cases.optimizers import Lamb

ON_IPU = harness.compiler() == "poplar"
if ON_IPU:
    import poptorch
UNDER_POPRUN = ON_IPU and "POPDIST_NUM_TOTAL_REPLICAS" in os.environ
if UNDER_POPRUN:
    import popdist
    import popdist.poptorch

    if hasattr(popdist, "init"):  # From SDK 3.1.
        popdist.init()

#: CPUs emulate float16, slowly and each in its own way.
REDUCED_PRECISION = torch.half if ON_IPU else torch.float


@dataclass(frozen=True)
class Batching:
    """How the rows of one call from the host are divided."""

    micro_batch: int
    accumulation: int = 1
    #: Over all of poprun's instances.
    replicas: int = 1
    iterations: int = 1

    def rows(self, *, training: bool) -> int:
        """A `torch.compile` training step is one weight update, made from a single batch."""
        iterations = self.iterations if ON_IPU or not training else 1
        replicas = popdist.getNumLocalReplicas() if UNDER_POPRUN else self.replicas
        return self.micro_batch * self.accumulation * replicas * iterations


def _replicated(replicas: int) -> Any:
    """IR is captured without poprun, so the case must ask for the replicas that it starts."""
    if not UNDER_POPRUN:
        return poptorch.Options().replicationFactor(replicas)
    if (started := popdist.getNumTotalReplicas()) != replicas:
        raise ValueError(f"poprun starts {started} replicas, and this case has {replicas}")
    return popdist.poptorch.Options(ipus_per_replica=popdist.getNumIpusPerReplica())


def options(
    batching: Batching,
    *,
    output_mode: str | None = None,
    stochastic_rounding: bool | None = None,
    partials: torch.dtype | None = None,
    popart: Mapping[str, Any] | None = None,
    patterns: Mapping[str, bool] | None = None,
) -> Any:
    """A `poptorch.Options` with one pipeline stage for each block, or None."""
    if not ON_IPU:
        return None
    made = _replicated(batching.replicas)
    # This also reseeds torch, which would give other weights than `torch.compile` gets.
    with torch.random.fork_rng(devices=[]):
        made.randomSeed(torch.initial_seed())
    made.deviceIterations(batching.iterations)
    made.Training.gradientAccumulation(batching.accumulation)
    made.setExecutionStrategy(poptorch.PipelinedExecution(poptorch.AutoStage.AutoIncrement))
    if output_mode is not None:
        made.outputMode(getattr(poptorch.OutputMode, output_mode))
    if stochastic_rounding is not None:
        made.Precision.enableStochasticRounding(stochastic_rounding)
    if partials is not None:
        made.Precision.setPartialsType(partials)
    for key, value in (popart or {}).items():
        made._Popart.set(key, value)
    if patterns:
        made._Popart.setPatterns(dict(patterns))
    return made


def begin_block(module: nn.Module, name: str, *, ipu: int) -> None:
    """Put the module, and all that follows it, on an IPU."""
    if ON_IPU:
        poptorch.BeginBlock(module, name, ipu_id=ipu)


def recompute(module: nn.Module) -> None:
    """Run the module again in the backward pass, in place of keeping its activations."""
    if ON_IPU:
        module.register_forward_hook(lambda _, __, out: poptorch.recomputationCheckpoint(out))
    else:
        # A wrapping module would change the names of the weights.
        checkpoint = torch.utils.checkpoint.checkpoint
        module.forward = partial(checkpoint, module.forward, use_reentrant=False)


def place(layers: Iterable[nn.Module], layers_per_ipu: Sequence[int], *, checkpoint: bool) -> None:
    """Deal encoder layers out to the IPUs, in order."""
    ipus = [ipu for ipu, count in enumerate(layers_per_ipu) for _ in range(count)]
    for index, (layer, ipu) in enumerate(zip(layers, ipus)):
        if checkpoint:
            recompute(layer)
        begin_block(layer, f"Encoder{index}", ipu=ipu)


def loss(value: torch.Tensor) -> torch.Tensor:
    """Mark a scalar that is not the result of one of torch's loss functions as the loss."""
    return poptorch.identity_loss(value, "none") if ON_IPU else value


def optimizer(name: str, module: nn.Module, **settings: Any) -> torch.optim.Optimizer:
    """The compiler's own form of "sgd", "adamw" or "lamb"."""
    if ON_IPU:
        kinds = poptorch.optim.SGD, poptorch.optim.AdamW, poptorch.optim.LAMB
        if settings.get("momentum"):
            settings["use_combined_accum"] = False  # torch's form of momentum
    else:
        kinds = torch.optim.SGD, torch.optim.AdamW, Lamb
    kind = choose("optimizer", name, dict(zip(("sgd", "adamw", "lamb"), kinds)))
    return kind(module.parameters(), **settings)


def choose(parameter: str, name: str, choices: Mapping[str, Any]) -> Any:
    if name not in choices:
        raise ValueError(f"{parameter} must be one of {', '.join(choices)}, not {name!r}")
    return choices[name]
