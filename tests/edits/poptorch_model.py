"""A one-layer transformer for PopTorch, with one feared edit at a time."""

# ruff: noqa: C408

import poptorch
import torch
from torch import nn
from torch.nn import functional

import harness

BASE = dict(
    scale=0.5,
    mask=-1000.0,
    causal=-1000.0,
    folded=2.0,
    base=100.0,
    eps=1e-5,
    floor=1e-7,
    k_perm=(0, 2, 3, 1),
    v_perm=(0, 2, 1, 3),
    dropout=0.1,
    axis=-1,
    start=0,
    ignore=0,
    slope=0.1,
    penalty=0.1,
    reduction="mean",
    frozen=False,
    tied=True,
    infer=False,
    seed=0,
    kind="AdamW",
    optimizer={},
    constant=(),
    bias_decay=None,
    accumulation=2,
    replicas=1,
    iterations=1,
    options=lambda options: None,
)


def popart(name, value):
    return dict(options=lambda options: options._Popart.set(name, value))


def optimizer(**values):
    return dict(optimizer=values)


OFF_CHIP = poptorch.TensorLocationSettings().useOnChipStorage(False).minElementsForOffChip(32)
#: name: (knobs of both sides, knobs of the edited side)
EDITS = {
    "none": ({}, {}),
    "attention_scale": ({}, dict(scale=0.25)),
    "mask_value": ({}, dict(mask=-1.0)),
    "mask_buffer": ({}, dict(causal=-1.0)),
    "position_table": ({}, dict(base=10000.0)),
    "folded_constant": ({}, dict(folded=3.0)),
    "penalty": ({}, dict(penalty=10.0)),
    "ln_eps": ({}, dict(eps=1e-3)),
    "ln_eps_tiny": (dict(eps=1e-7), dict(eps=1e-12)),
    "clamp_tiny": ({}, dict(floor=1e-12)),
    "leaky_slope": ({}, dict(slope=0.2)),
    "perm_k": ({}, dict(k_perm=(0, 2, 1, 3))),
    "perm_v": ({}, dict(v_perm=(0, 3, 1, 2))),
    "perm_k_inference": (dict(infer=True), dict(k_perm=(0, 2, 1, 3))),
    "dropout_ratio": ({}, dict(dropout=0.5)),
    "softmax_axis": ({}, dict(axis=1)),
    "slice_start": ({}, dict(start=1)),
    "ignore_index": ({}, dict(ignore=1)),
    "loss_reduction": ({}, dict(reduction="sum")),
    "frozen_layer": ({}, dict(frozen=True)),
    "untied": ({}, dict(tied=False)),
    "lr_value": ({}, optimizer(lr=1e-2)),
    "lr_const_tiny": (dict(optimizer(lr=1e-7), constant=["lr"]), optimizer(lr=4e-7)),
    "lr_variable_to_const": ({}, dict(constant=["lr"])),
    "wd_value": ({}, optimizer(weight_decay=0.5)),
    "wd_const_value": (dict(constant=["weight_decay"]), optimizer(weight_decay=0.5)),
    "wd_of_one_group": (dict(bias_decay=0.001), dict(bias_decay=0.002)),
    "loss_scale_variable": ({}, optimizer(loss_scaling=4096.0)),
    "loss_scale_const": (dict(constant=["loss_scaling"]), optimizer(loss_scaling=4096.0)),
    "adam_eps_tiny": (optimizer(eps=1e-9), optimizer(eps=1e-12)),
    "beta2": (optimizer(betas=(0.9, 0.99)), optimizer(betas=(0.9, 0.9))),
    "clip_norm": (optimizer(max_grad_norm=1.0), optimizer(max_grad_norm=100.0)),
    "optimizer_kind": ({}, dict(kind="LAMB")),
    "stochastic_rounding": ({}, dict(options=lambda o: o.Precision.enableStochasticRounding(True))),
    "partials": ({}, dict(options=lambda o: o.Precision.setPartialsType(torch.half))),
    "fp_checks": ({}, dict(options=lambda o: o.Precision.enableFloatingPointExceptions(True))),
    "memory_proportion": (
        {},
        dict(options=lambda o: o.setAvailableMemoryProportion({"IPU0": 0.1})),
    ),
    "stable_norm": ({}, dict(options=lambda o: o.enableStableNorm(True))),
    "unstable_softmax": ({}, popart("enableNonStableSoftmax", True)),
    "engine_options": (
        {},
        popart("engineOptions", {"opt.internalExchangeOptimisationTarget": "memory"}),
    ),
    "recomputation": ({}, popart("autoRecomputation", 1)),
    "pattern": ({}, dict(options=lambda o: o._Popart.setPatterns({"PostNRepl": False}))),
    "gradient_reduction": (
        {},
        dict(
            options=lambda o: o.Training.accumulationAndReplicationReductionType(
                poptorch.ReductionType.Sum
            )
        ),
    ),
    "output_mode": ({}, dict(options=lambda o: o.outputMode(poptorch.OutputMode.Sum))),
    "state_off_chip": (
        {},
        dict(options=lambda o: o.TensorLocations.setOptimizerLocation(OFF_CHIP)),
    ),
    "replicas_1_to_2": ({}, dict(replicas=2)),
    "replicas_2_to_4": (dict(replicas=2), dict(replicas=4)),
    "accumulation_2_to_8": ({}, dict(accumulation=8)),
    "device_iterations": ({}, dict(iterations=16)),
    # These change nothing.
    "other_seed": (dict(frozen=True), dict(seed=1)),
    "other_seed_inference": (dict(infer=True), dict(seed=1)),
    "default_set_by_hand": ({}, dict(options=lambda o: o.enableStableNorm(False).logDir("logs"))),
}


class Attention(nn.Module):
    """Sequence, heads and head size are all 4, so that a wrong permutation keeps every shape."""

    def __init__(self, k):
        super().__init__()
        self.k = k
        self.query, self.key, self.value = (nn.Linear(32, 16) for _ in range(3))
        self.drop = nn.Dropout(k["dropout"])
        self.register_buffer("causal", torch.full((4, 4), k["causal"]).triu(1))
        self.register_buffer("features", torch.randn(16, 32))  # Another seed changes these.

    def forward(self, x, pad):
        k = self.k
        query = self.query(x).view(2, 4, 4, 4).permute(0, 2, 1, 3)
        key = self.key(x).view(2, 4, 4, 4).permute(*k["k_perm"])
        value = self.value(x).view(2, 4, 4, 4).permute(*k["v_perm"])
        scores = query @ key * k["scale"] + pad * k["mask"] + self.causal
        context = self.drop(scores.softmax(k["axis"])) @ value
        return context.permute(0, 2, 1, 3).reshape(2, 4, 16) @ self.features


class Transformer(nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k = k
        self.embed, self.head = nn.Embedding(40, 32), nn.Linear(32, 40, bias=False)
        if k["tied"]:
            self.head.weight = self.embed.weight
        angles = torch.arange(4.0)[:, None] / k["base"] ** (torch.arange(32.0) / 32)
        self.register_buffer("positions", angles.sin())
        self.attention, self.norm = Attention(k), nn.LayerNorm(32, eps=k["eps"])
        self.up, self.down = nn.Linear(32, 24), nn.Linear(20, 32)
        self.up.requires_grad_(not k["frozen"])

    def forward(self, ids, pad, labels):
        k = self.k
        x = self.embed(ids) * (torch.tensor([k["folded"]]) * 2.0).to(ids.device) + self.positions
        x = self.norm(x + self.attention(x, pad))
        hidden = functional.leaky_relu(self.up(x), k["slope"])
        x = x + self.down(hidden[..., k["start"] : k["start"] + 20])
        logits = self.head(x).view(8, 40)
        if k["infer"]:
            return logits
        loss = functional.cross_entropy(
            logits, labels.view(8), ignore_index=k["ignore"], reduction=k["reduction"]
        )
        size = (x * x).mean().clamp(min=k["floor"])
        return poptorch.identity_loss(loss + size * k["penalty"], "none")


def model(edit, applied):
    both, after = EDITS[edit]
    k = {**BASE, **both, **(after if applied else {})}
    torch.manual_seed(k["seed"])
    module, options, trainer = Transformer(k), poptorch.Options(), None
    options.deviceIterations(k["iterations"]).replicationFactor(k["replicas"])
    rows = 2 * k["iterations"] * k["replicas"]
    if k["infer"]:
        module.eval()
    else:
        options.Training.gradientAccumulation(k["accumulation"])
        rows *= k["accumulation"]
        groups = [{"params": list(module.parameters())}]
        if k["bias_decay"]:
            groups = [
                {"params": [p for p in module.parameters() if p.dim() > 1]},
                {
                    "params": [p for p in module.parameters() if p.dim() == 1],
                    "weight_decay": k["bias_decay"],
                },
            ]
        values = {"lr": 1e-3, "weight_decay": 0.1, "loss_scaling": 128.0, **k["optimizer"]}
        trainer = getattr(poptorch.optim, k["kind"])(groups, **values)
        for name in k["constant"]:
            trainer.variable_attrs.markAsConstant(name)
    k["options"](options)
    ids = torch.zeros(rows, 4, dtype=torch.long)
    inputs = [ids, torch.zeros(rows, 1, 1, 4), ids.clone()]
    return harness.TorchModel(module, inputs, optimizer=trainer, options=options)
