"""BERT's encoder in float32, to take its weights from TensorFlow."""

from __future__ import annotations

from torch import Tensor, nn

from cases import portable, synthetic
from cases.bert.model import Embeddings
from cases.layers import EncoderLayer
from harness import TorchModel


class Encoder(nn.Module):
    def __init__(self, layers: int, vocab: int, hidden: int, heads: int, length: int) -> None:
        super().__init__()
        self.embeddings = Embeddings(vocab, hidden, length, 0.0)
        self.layers = nn.ModuleList(EncoderLayer(hidden, heads, 0.0) for _ in range(layers))
        for module in self.modules():
            if isinstance(module, nn.LayerNorm):
                module.eps = 1e-12

    def forward(self, tokens: Tensor, segments: Tensor, attend: Tensor) -> Tensor:
        x, mask = self.embeddings(tokens, segments, attend)
        for layer in self.layers:
            x = layer(x, mask)
        return x


def encoder(layers: int, vocab: int, hidden: int, heads: int, length: int, rows: int) -> TorchModel:
    random = synthetic.generator(0)
    inputs = [random.randint(below, size=(rows, length), dtype="int32") for below in (vocab, 2, 2)]
    model = Encoder(layers, vocab, hidden, heads, length).eval()
    return TorchModel(model, inputs, options=portable.options(portable.Batching(rows)))
