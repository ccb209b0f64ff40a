"""The paper's perceptual loss: the distance between two pictures' VGG19 features."""

from torch import Tensor

from hdanet import vgg


class Perceptual(vgg.Features):
    """Mean absolute difference at the last convolution (VGG19's conv5_4), before its activation."""

    def forward(self, result: Tensor, target: Tensor) -> Tensor:
        """Two (B, 3, H, W) batches in 0..1 -> (B,)."""
        ours, theirs = (self.layers(self.normalised(image)).float() for image in (result, target))
        distance: Tensor = (ours - theirs).abs().mean((1, 2, 3))
        return distance
