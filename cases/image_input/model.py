"""An image normalised on the host, or sent as 8 bits and normalised on the device."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from cases import portable, synthetic
from harness import TorchModel

# ImageNet's, for each colour.
MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
DEVIATION = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


class NormalizeThenDouble(nn.Module):
    def __init__(self, on_device: bool, dtype: torch.dtype) -> None:
        super().__init__()
        self.on_device, self.dtype = on_device, dtype
        self.register_buffer("scale", (1 / (255 * DEVIATION)).to(dtype))
        self.register_buffer("shift", (MEAN / DEVIATION).to(dtype))

    def forward(self, x: Tensor) -> Tensor:
        if self.on_device:
            x = x.to(self.dtype) * self.scale - self.shift
        return x * 2.0


def doubled(eight_bit: bool, precision: str, *, image: int = 224) -> TorchModel:
    """Both forms start from the same pixels. `precision` is "fp16" or "fp32"."""
    dtype = portable.choose("precision", precision, {"fp16": torch.half, "fp32": torch.float})

    def inputs(step: int) -> list[Tensor]:
        pixels = torch.from_numpy(synthetic.generator(step).randint(256, size=(1, 3, image, image)))
        return [pixels.byte() if eight_bit else ((pixels / 255 - MEAN) / DEVIATION).to(dtype)]

    options = portable.options(portable.Batching(1))
    return TorchModel(NormalizeThenDouble(eight_bit, dtype), inputs, options=options)
