"""Both precisions in one program, which halves the compiles on the PyTorch target."""

from __future__ import annotations

from torch import Tensor, nn

from cases.image_input.model import doubled
from harness import TorchModel


class SideBySide(nn.ModuleDict):
    def forward(self, *images: Tensor) -> dict[str, Tensor]:
        return {name: module(image) for (name, module), image in zip(self.items(), images)}


def both_precisions(eight_bit: bool) -> TorchModel:
    models = {precision: doubled(eight_bit, precision) for precision in ("fp16", "fp32")}
    return TorchModel(
        SideBySide({precision: model.module for precision, model in models.items()}),
        lambda step: [model.inputs_at(step)[0] for model in models.values()],
    )
