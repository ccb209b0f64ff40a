"""The steps on either side of the network, on any device: levels to floats, and its output to finished levels.

The network is off by up to two levels on flat colour, and by far more in a tile's corners, where its zero padding
shows. Where the input is flat, or an even slope, there is nothing to restore, so there its output gives way to
interpolation: white stays white, a 16-bit ramp keeps its steps, and the picture gains no frame.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

REACH = 3  # contrast is the largest second difference among the input pixels this near: 0 on any even slope
NO_TRUST, FULL_TRUST = 1 / 255, 3 / 255  # the contrast at which the network starts to count, and counts alone
EDGE_DOUBT = (8.0, 4.0)  # how many times more contrast the two outermost rows need; corners need both factors


class NotFinite(ArithmeticError):
    """The network overflowed."""


def to_image(tiles: Tensor) -> Tensor:
    """(B, H, W, 1 or 3) levels -> (B, 3, H, W) fp32 in 0..1, channels-last."""
    image = tiles.float() / torch.iinfo(tiles.dtype).max
    return image.expand(-1, -1, -1, 3).contiguous().permute(0, 3, 1, 2)


def trust(image: Tensor) -> Tensor:
    """(B, 1, H, W) in 0..1: the network's share in each input pixel's result."""
    down, across = (image.diff(2, axis).abs_() for axis in (2, 3))
    bends = torch.maximum(F.pad(down, (0, 0, 1, 1)), F.pad(across, (1, 1, 0, 0)))
    contrast = F.pad(torch.maximum(bends[:, :1], bends[:, 1:2]).maximum(bends[:, 2:]), (REACH - 1,) * 4)
    for axis in (2, 3):
        for step in (1, 2, 1):  # the maximum of 2, then 4, then 5 neighbours
            size = contrast.shape[axis] - step
            contrast = torch.maximum(contrast.narrow(axis, 0, size), contrast.narrow(axis, step, size))
    for axis in (2, 3):
        for index, doubt in enumerate(EDGE_DOUBT):
            contrast.select(axis, index).div_(doubt)
            contrast.select(axis, -1 - index).div_(doubt)
    return ((contrast - NO_TRUST) / (FULL_TRUST - NO_TRUST)).clamp_(0, 1)


def to_levels(large: Tensor, image: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    """The network's output -> (B, C, H, W) with the type and channels of `like`, and whether it was finite."""
    batch, _, height, width = image.shape
    scale = large.shape[2] // height
    smooth = F.interpolate(image, scale_factor=scale, mode="bilinear")
    # As rows of numbers, the blend runs along memory instead of over three channels at a time.
    share = trust(image).repeat_interleave(3 * scale, 3).view(batch, height, 1, -1)
    smooth, large = (x.permute(0, 2, 3, 1).reshape(batch, height, scale, -1) for x in (smooth, large))
    blend = smooth.lerp_(large, share).view(batch, height * scale, width * scale, 3)
    if like.shape[3] == 1:
        blend = (blend[..., :1] + blend[..., 1:2] + blend[..., 2:]) / 3
    peak = torch.iinfo(like.dtype).max
    levels = blend.mul_(peak).add_(0.5).clamp_(0, peak).to(like.dtype)
    return levels.permute(0, 3, 1, 2), large.sum().isfinite()
