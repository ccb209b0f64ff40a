"""What baseline JPEG loses, computed on the device for a whole batch."""

import io
import math

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

TO_YCC = torch.tensor([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
QUALITIES = range(30, 99)


class Jpeg:
    """For square patches of `side` pixels, a multiple of 16."""

    def __init__(self, side: int, device: torch.device) -> None:
        self._side = side
        self._tables = torch.stack([_libjpeg_tables(quality) for quality in QUALITIES]).to(device)
        n = torch.arange(8.0)
        dct = torch.cos((2 * n[None] + 1) * n[:, None] * math.pi / 16) / 2
        dct[0] /= math.sqrt(2)
        self._dct = torch.kron(torch.eye(side // 8 + 2), dct).to(device)
        self._to_ycc, self._to_rgb = TO_YCC.to(device), TO_YCC.inverse().to(device)

    def __call__(self, image: Tensor, quality: Tensor, subsampled: Tensor, offset: Tensor) -> Tensor:
        """(B, 3, side, side) in 0..255. Each patch has its own `quality`, and 4:2:0 chroma where `subsampled`.

        `offset` is the (top, left) of the patches in the grid of 16-pixel blocks.
        """
        tables, (top, left) = self._tables[quality - QUALITIES.start], offset
        ramp, last = torch.arange(self._side + 16, device=image.device), self._side - 1
        padded = image[:, :, (ramp - top).clamp(0, last)][..., (ramp - left).clamp(0, last)]
        ycc = torch.einsum("ij,bjhw->bihw", self._to_ycc, padded - 128)
        halved = self._quantise(F.avg_pool2d(ycc[:, 1:], 2), tables[:, 1])
        chroma = torch.where(
            subsampled.view(-1, 1, 1, 1),
            F.interpolate(halved, scale_factor=2, mode="bilinear"),
            self._quantise(ycc[:, 1:], tables[:, 1]),
        )
        ycc = torch.cat([self._quantise(ycc[:, :1], tables[:, 0]), chroma], 1)
        rgb = torch.einsum("ij,bjhw->bihw", self._to_rgb, ycc) + 128
        return rgb[:, :, ramp[: self._side] + top][..., ramp[: self._side] + left]

    def _quantise(self, planes: Tensor, table: Tensor) -> Tensor:
        side = planes.shape[-1]
        dct, steps = self._dct[:side, :side], table[:, None].repeat(1, 1, side // 8, side // 8)
        return dct.T @ ((dct @ planes @ dct.T / steps).round() * steps) @ dct


def _libjpeg_tables(quality: int) -> Tensor:
    """(luma and chroma, 8, 8)."""
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG", quality=quality)
    with Image.open(file) as image:
        tables = image.quantization  # type: ignore[attr-defined]
    return torch.tensor([tables[0], tables[1]]).float().view(2, 8, 8)
