"""`strength` for two networks whose weights cannot be blended."""

import torch
from torch import Tensor, nn

from hdanet.checkpoints import Checkpoint


class Mixture(nn.Module):
    """Blends their results, at the cost of running both."""

    def __init__(self, start: Checkpoint, end: Checkpoint, weight: float) -> None:
        super().__init__()
        self.start, self.end, self.weight = start.network(), end.network(), weight

    def forward(self, image: Tensor) -> Tensor:
        return torch.lerp(self.start(image), self.end(image), self.weight)
