"""The steps on either side of a torch network: levels to floats, and its output, with `corrections`, to levels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hdanet.engine.corrections import BLOCK, CONTRAST_REACH, EDGE_DOUBT, FULL_TRUST, HARMLESS, MISREAD, NO_TRUST
from hdanet.models import ModelSpec


def to_image(tiles: Tensor) -> Tensor:
    """(B, H, W, 1 or 3) levels -> (B, 3, H, W) fp32 in 0..1, channels-last."""
    image = tiles.float() / torch.iinfo(tiles.dtype).max
    return image.expand(-1, -1, -1, 3).contiguous().permute(0, 3, 1, 2)


def to_levels(large: Tensor, image: Tensor, like: Tensor, spec: ModelSpec) -> tuple[Tensor, Tensor]:
    """The network's output -> (B, C, H, W) with the type and channels of `like`, and whether it was finite."""
    finite = large.sum().isfinite()
    large = large.permute(0, 2, 3, 1)
    if spec.finish == "hdanet":
        large = _corrected(large, image)
    if like.shape[3] == 1:
        large = (large[..., :1] + large[..., 1:2] + large[..., 2:]) / 3
    peak = torch.iinfo(like.dtype).max
    levels = large.mul_(peak).add_(0.5).clamp_(0, peak).to(like.dtype)
    return levels.permute(0, 3, 1, 2), finite


def trust(image: Tensor) -> Tensor:
    """(B, 1, H, W) in 0..1: the network's share in each input pixel's result."""
    down, across = (image.diff(2, axis).abs_() for axis in (2, 3))
    bends = torch.maximum(F.pad(down, (0, 0, 1, 1)), F.pad(across, (1, 1, 0, 0)))
    contrast = F.pad(torch.maximum(bends[:, :1], bends[:, 1:2]).maximum(bends[:, 2:]), (CONTRAST_REACH - 1,) * 4)
    for axis in (2, 3):
        for step in (1, 2, 1):  # the maximum of 2, then 4, then 5 neighbours
            size = contrast.shape[axis] - step
            contrast = torch.maximum(contrast.narrow(axis, 0, size), contrast.narrow(axis, step, size))
    for axis in (2, 3):
        for index, doubt in enumerate(EDGE_DOUBT):
            contrast.select(axis, index).div_(doubt)
            contrast.select(axis, -1 - index).div_(doubt)
    return ((contrast - NO_TRUST) / (FULL_TRUST - NO_TRUST)).clamp_(0, 1)


def _corrected(large: Tensor, image: Tensor) -> Tensor:
    """(B, H, W, 3) of the output's size, in and out."""
    batch, _, height, width = image.shape
    scale = large.shape[1] // height

    # As rows of numbers, the arithmetic runs along memory instead of over three channels at a time.
    def rows(x: Tensor) -> Tensor:
        return x.reshape(batch, height, -1, width * scale * 3)

    def stretched(x: Tensor, tall: int) -> Tensor:
        return rows(F.interpolate(x, (tall, width * scale), mode="bilinear").permute(0, 2, 3, 1))

    result = rows(large).clamp_(0, 1)
    share = trust(image).repeat_interleave(3 * scale, 3).view(batch, height, 1, -1)
    gain, offset, belief = (stretched(x, height) for x in _against_drift(result, image))
    torch.addcmul(offset, result, gain, out=result)
    return stretched(image, height * scale).lerp_(result, share.mul_(belief)).view(large.shape)


def _against_drift(rows: Tensor, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each block and channel: a gain and an offset for the output, and how far the output counts."""
    batch, _, height, width = image.shape
    strips = rows.view(batch, height // BLOCK, -1, rows.shape[3]).mean(2)
    made = strips.view(batch, height // BLOCK, width // BLOCK, -1, 3).mean(3).permute(0, 3, 1, 2)
    made, wanted = (F.avg_pool2d(x, 3, 1, 1, count_include_pad=False) for x in (made, F.avg_pool2d(image, BLOCK)))
    drift = made - wanted
    belief = (2 - drift.abs().amax(1, keepdim=True) / MISREAD).clamp_(0, 1).expand_as(drift)
    drift *= (drift.abs() / HARMLESS - 1).clamp_(0, 1)
    # Fading towards black or white, unlike adding, cannot clip: so a channel that should be empty ends empty.
    darker = drift.clamp(min=0) / made.clamp(min=HARMLESS)
    lighter = drift.clamp(max=0).neg_() / (1 - made).clamp_(min=HARMLESS)
    return 1 - darker - lighter, lighter, belief.contiguous(memory_format=torch.channels_last)
