"""BERT pre-training, with a decoder tied to the word embedding."""

from __future__ import annotations

from typing import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cases import portable, synthetic
from cases.layers import EncoderLayer
from harness import TorchModel


class Embeddings(nn.Module):
    def __init__(self, vocab: int, hidden: int, length: int, dropout: float) -> None:
        super().__init__()
        self.word = nn.Embedding(vocab, hidden)
        self.segment = nn.Embedding(2, hidden)
        self.position = nn.Parameter(0.02 * torch.randn(length, hidden))
        self.norm = nn.LayerNorm(hidden)
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor, segments: Tensor, attend: Tensor) -> tuple[Tensor, Tensor]:
        x = self.dropout(self.norm(self.word(tokens) + self.segment(segments) + self.position))
        mask = (1.0 - attend[:, None, None, :].to(x.dtype)) * -1000.0
        return x, mask


class PretrainingHeads(nn.Module):
    """The masked tokens stand at the front of the sequence, after the class token."""

    def __init__(self, hidden: int, masked: int) -> None:
        super().__init__()
        self.masked = masked
        self.transform = nn.Linear(hidden, hidden)
        self.norm = nn.LayerNorm(hidden)
        self.next_sentence = nn.Linear(hidden, 2)

    def forward(self, x: Tensor, word_weight: Tensor) -> tuple[Tensor, Tensor]:
        words = self.norm(F.gelu(self.transform(x[:, 1 : 1 + self.masked]))) @ word_weight.t()
        return words, self.next_sentence(torch.tanh(x[:, 0]))


class Bert(nn.Module):
    def __init__(
        self,
        *,
        layers: int,
        vocab: int,
        hidden: int,
        heads: int,
        length: int,
        masked: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.embeddings = Embeddings(vocab, hidden, length, dropout)
        self.layers = nn.ModuleList(EncoderLayer(hidden, heads, dropout) for _ in range(layers))
        self.heads = PretrainingHeads(hidden, masked)

    def forward(
        self,
        tokens: Tensor,
        segments: Tensor,
        attend: Tensor,
        word_labels: Tensor,
        sentence_label: Tensor,
    ) -> Tensor:
        x, mask = self.embeddings(tokens, segments, attend)
        for layer in self.layers:
            x = layer(x, mask)
        words, sentence = self.heads(x, self.embeddings.word.weight)
        word_loss = F.cross_entropy(words.flatten(0, 1), word_labels.flatten()).float()
        sentence_loss = F.cross_entropy(sentence, sentence_label.flatten()).float()
        return portable.loss(word_loss + sentence_loss)


def pretraining(
    checkpoint: bool = True,
    layers_per_ipu: Sequence[int] = (0, 3),
    outline: bool = True,
    half_partials: bool = True,
    *,
    stochastic_rounding: bool = True,
    hidden: int = 32,
    heads: int = 8,
    vocab: int = 30400,
    length: int = 128,
    masked: int = 20,
    dropout: float = 0.1,
    micro_batch: int = 1,
    accumulation: int = 16,
    replicas: int = 1,
    iterations: int = 10,
    optimizer: str = "adamw",
    lr: float = 0.01,
) -> TorchModel:
    """BERT-base is `layers_per_ipu=(0, 4, 4, 4), hidden=768, heads=12`."""
    batching = portable.Batching(micro_batch, accumulation, replicas, iterations)
    options = portable.options(
        batching,
        output_mode="Sum",
        stochastic_rounding=stochastic_rounding,
        partials=torch.half if half_partials else torch.float,
        popart={"enableOutlining": outline},
        patterns={"TiedGather": True, "TiedGatherAccumulate": True},
    )
    model = Bert(
        layers=sum(layers_per_ipu),
        vocab=vocab,
        hidden=hidden,
        heads=heads,
        length=length,
        masked=masked,
        dropout=dropout,
    ).to(portable.REDUCED_PRECISION)
    portable.begin_block(model.embeddings, "Embeddings", ipu=0)
    portable.place(model.layers, layers_per_ipu, checkpoint=checkpoint)
    portable.begin_block(model.heads, "Heads", ipu=0)
    rows = batching.rows(training=True)

    def inputs(step: int) -> list[Tensor]:
        random = synthetic.generator(step)
        tokens = random.randint(vocab, size=(rows, length))
        ends = random.randint(max(length // 2, masked + 1), length + 1, size=(rows, 1))
        segments, attend = np.arange(length) >= ends // 2, np.arange(length) < ends
        labels = random.randint(vocab, size=(rows, masked)), random.randint(2, size=(rows, 1))
        return [
            *(torch.from_numpy(each).int() for each in (tokens, segments, attend)),
            *(torch.from_numpy(each).long() for each in labels),
        ]

    training = portable.optimizer(optimizer, model, lr=lr, weight_decay=0.0)
    return TorchModel(model, inputs, training, options=options)


def tiny(checkpoint: bool) -> TorchModel:
    """For comparing numbers. Dropout stays on, since recomputation must draw the same masks."""
    if portable.ON_IPU:
        # A stage's input is stashed anyway, so only a second layer gains from a checkpoint.
        layers, sizes = 2, {"heads": 2, "length": 16, "masked": 8, "vocab": 128}
    else:
        # Building Inductor's kernels takes most of the time, and less for the smallest shapes.
        layers, sizes = 1, {"hidden": 8, "heads": 1, "length": 8, "masked": 1, "vocab": 8}
        sizes["accumulation"] = 2
    # Adam would blow up the rounding noise in a gradient that should be zero, such as a key bias's.
    return pretraining(
        checkpoint, (0, layers), optimizer="sgd", lr=0.1, stochastic_rounding=False, **sizes
    )


def small(replicas: int = 1) -> TorchModel:
    """For timing on any device. Checkpoints and dropout are slow for Inductor to compile."""
    return pretraining(
        False,
        (0, 1),
        dropout=0.0,
        vocab=1024,
        length=64,
        accumulation=8,
        replicas=replicas,
        iterations=1,
    )
