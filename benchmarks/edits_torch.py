"""The models that benchmarks/edits.py compiles with torch, and the edits that it makes to them."""

# ruff: noqa: C408

import zlib
from collections import defaultdict

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torch.utils.checkpoint import checkpoint

import harness
from harness.child.adapter import Device
from harness.child.torch_adapter import TorchAdapter
from harness.child.torch_objects import tensors_in
from harness.child.torch_values import DRAWS
from harness.child.watching import Stage

WIDTH = 16


class Norm(nn.Module):
    """Written out by hand, or with torch's functions, so that its class tells nothing."""

    def __init__(self, k):
        super().__init__()
        self.how, self.eps = k["norm"], k["eps"] or 1e-6
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x):
        if self.how == "layer_norm":
            return functional.layer_norm(x, (WIDTH,), self.weight, eps=self.eps)
        if self.how == "rms_norm":
            return functional.rms_norm(x, (WIDTH,), self.weight, self.eps)
        if self.how == "centred":
            x = x - x.mean(-1, keepdim=True)
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps) * self.weight


def norm(k):
    stock = getattr(nn, k["norm"] or "LayerNorm", None)
    return stock(WIDTH, eps=k["eps"] or 1e-6) if stock else Norm(k)


class Attention(nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k = k
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        k = self.k
        query, key, value = self.qkv(x).view(2, 8, 3, 2, 8).permute(2, 0, 3, 1, 4)
        if k["unfused"]:
            mask = torch.ones(8, 8, dtype=torch.bool).triu(1)
            scores = (query @ key.mT * (k["scale"] or 0.25)).masked_fill(mask, -torch.inf)
            context = scores.softmax(-1) @ value
        else:
            context = functional.scaled_dot_product_attention(
                query, key, value, is_causal=not k["sees_ahead"], scale=k["scale"] or 0.25
            )
        return self.out(context.transpose(1, 2).reshape(2, 8, WIDTH))


class FeedForward(nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k, hidden = k, k["hidden"] or 24
        self.up, self.down = nn.Linear(WIDTH, hidden, not k["no_bias"]), nn.Linear(hidden, WIDTH)
        self.act = getattr(nn, k["act"])() if k["act"] else nn.GELU(k["gelu"] or "none")
        self.drop = nn.Dropout(k["dropout"] or 0.0)

    def forward(self, x):
        if self.k["float32"]:
            with torch.autocast("cpu", enabled=False):
                return self.down(self.act(self.up(x.float())))
        hidden = self.act(self.up(x))
        return self.drop(self.down(hidden.clamp(max=0.1) if self.k["clamp"] else hidden))


class Block(nn.Module):
    def __init__(self, k, index):
        super().__init__()
        self.k, self.index = k, index
        self.norm, self.attention, self.mlp = norm(k), Attention(k), FeedForward(k)

    def forward(self, x):
        x = x + self.attention(self.norm(x))
        if self.k["no_residual"] and self.index == 1:
            return self.mlp(x)
        return x + self.mlp(x)


class Decoder(nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k = k
        self.embed, self.head = nn.Embedding(40, WIDTH), nn.Linear(WIDTH, 40, bias=False)
        if not k["untied"]:
            self.head.weight = self.embed.weight
        positions = (torch.arange(8.0 * WIDTH).view(8, WIDTH) / (k["period"] or 10)).sin()
        if k["learnt_positions"]:
            self.positions = nn.Parameter(positions)
        else:
            self.register_buffer("positions", positions)
        self.blocks = nn.ModuleList(Block(k, index) for index in range(2))
        for name in k["frozen"] or ():
            self.get_submodule(name).requires_grad_(False)

    def forward(self, ids, labels):
        k = self.k
        x = self.embed(ids) + self.positions
        x = x + 0 if k["plus_zero"] else x
        for index, block in enumerate(self.blocks):
            again = index in (k["checkpointed"] or ())
            x = checkpoint(block, x, use_reentrant=False) if again else block(x)
        logits = self.head(x.detach() if k["detached"] else x).view(16, 40)
        logits = logits * 1.0 if k["times_one"] else logits
        if k["infer"]:
            return logits
        return functional.cross_entropy(logits, labels, label_smoothing=k["smoothing"] or 0.0)


def decoder(k):
    inputs = torch.randint(40, (2, 8)), torch.randint(40, (16,))
    return Decoder(k), inputs


def convolutional(k):
    def stage(channels):
        convolution = nn.Conv2d(channels, 8, 3, padding=1, bias=False).eval()
        batch_norm = nn.BatchNorm2d(8, eps=k["eps"] or 1e-5).eval()
        if k["folded"]:
            convolution, batch_norm = fuse_conv_bn_eval(convolution, batch_norm), nn.Identity()
        return nn.Sequential(convolution, batch_norm, getattr(nn, k["act"] or "ReLU")())

    pool = nn.AvgPool2d(2) if k["average"] else nn.MaxPool2d(2)
    images = torch.randn(2, 3, 8, 8)
    return nn.Sequential(stage(3), stage(8), pool), (images,)


class Classifier(nn.Module):
    def __init__(self, k):
        super().__init__()
        self.stem, self.norm = nn.Conv2d(3, 8, 3, padding=1), nn.GroupNorm(k["groups"] or 2, 8)
        self.head = nn.Linear(8 * 6 * 6, 5).requires_grad_(not k["frozen"])

    def forward(self, images, labels):
        features = self.norm(self.stem(images)).relu().flatten(1)
        return functional.cross_entropy(self.head(features), labels)


def classifier(k):
    return Classifier(k), (torch.randn(4, 3, 6, 6), torch.randint(5, (4,)))


def transformer(k):
    """A stock model of the `transformers` package."""
    import transformers

    name, ids = k["model"], torch.randint(64, (2, 8))
    config = getattr(transformers, f"{name.partition('For')[0]}Config")(
        vocab_size=64,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=2,
        attn_implementation="eager" if k["unfused"] else "sdpa",
        tie_word_embeddings=not k["untied"],
        use_cache=False,
        **(k["config"] or {}),
    )
    module = getattr(transformers, name)(config)
    if k["checkpointed"]:
        module.gradient_checkpointing_enable({"use_reentrant": False})
    for path in k["frozen"] or ():
        module.get_submodule(path).requires_grad_(False)
    if k["float32"]:
        dense = module.get_submodule(k["float32"])
        plain = torch.autocast("cpu", enabled=False)(functional.linear)
        dense.forward = lambda x: plain(x.float(), dense.weight)
    if k["rms"]:
        for layer in module.bert.encoder.layer:
            layer.output.LayerNorm = nn.RMSNorm(32, eps=config.layer_norm_eps)
    return module, dict(input_ids=ids, **({} if k["infer"] else dict(labels=ids)))


def model(knobs):
    """Weights of one name and shape are equal on both sides of an edit."""
    k = defaultdict(lambda: None, knobs)
    torch.manual_seed(0)
    builders = {None: decoder, "convolutional": convolutional, "classifier": classifier}
    build = builders.get(k["model"], transformer)
    module, inputs = build(k)
    module.train(not k["infer"])
    for name, weight in module.named_parameters() if build is not convolutional else ():
        if name != "positions":
            torch.manual_seed(zlib.crc32(name.encode()))
            nn.init.normal_(weight, std=0.3)
    optimizer = None if k["infer"] else torch.optim.SGD(module.parameters(), lr=k["lr"] or 0.1)
    autocast = torch.bfloat16 if k["autocast"] else None
    return harness.TorchModel(module, inputs, optimizer, autocast=autocast)


def capture(knobs):
    """The text of its capture, and its outputs and weights after one eager step."""
    # Without this, stock transformers breaks the graph at each checkpointed layer.
    is_stock = "For" in knobs.get("model", "") and knobs.get("checkpointed") is not None
    with DRAWS.watching():
        described = model(knobs)
    with torch._dynamo.config.patch(skip_fwd_side_effects_in_bwd_under_checkpoint=is_stock):
        text = TorchAdapter(described, Device("cpu", "cpu")).compile_structure()
    adapter = TorchAdapter(model(knobs), Device("cpu", "cpu"))
    adapter.watcher().rewind(Stage.MODEL)
    torch.manual_seed(0)
    results = {**tensors_in(adapter.step(adapter.model.inputs_at(0)))}
    if adapter.model.optimizer:
        results.update(adapter.weights())
    return text, {
        str(name): torch.as_tensor(each).detach().float().numpy() for name, each in results.items()
    }
