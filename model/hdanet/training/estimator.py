"""`auto`'s estimator, in the form that is trained. `hdanet.auto.estimator` runs its weights."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hdanet.auto.estimator import BRIGHTNESS, OFFSETS
from hdanet.auto.rule import Traits


class Estimator(nn.Module):
    """(pictures, squares, 32, 32, 3) in 8-bit levels -> (pictures, traits): logits, and roots of the amounts."""

    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.randn(22, 3, 4, 4) / 7)
        self.features = nn.Sequential(nn.Conv2d(24, 40, 3, 2), nn.ReLU(), nn.Conv2d(40, 48, 3), nn.ReLU())
        self.square = nn.Sequential(nn.Linear(2 * 48, 96), nn.ReLU())
        self.picture = nn.Sequential(nn.Linear(2 * 96, 96), nn.ReLU(), nn.Linear(96, len(Traits._fields)))

    def forward(self, squares: Tensor) -> Tensor:
        # Learnt filters are blind to flat colour. The logarithm lets one level of noise count beside an edge of 200.
        filters = torch.cat([self.filters - self.filters.mean((2, 3), keepdim=True), torch.from_numpy(BRIGHTNESS)])
        detail = F.conv2d(squares.flatten(0, 1).permute(0, 3, 1, 2), filters, torch.from_numpy(OFFSETS), stride=2)
        features = self.features(detail.abs().log1p() - 1.5)
        each = self.square(torch.cat([features.mean((2, 3)), features.amax((2, 3))], 1)).unflatten(0, squares.shape[:2])
        # A soft maximum: one sharp square shows that a picture is in focus, and a few that it is a screenshot.
        strongest = each.logsumexp(1) - math.log(squares.shape[1])
        outputs: Tensor = self.picture(torch.cat([each.mean(1), strongest], 1))
        return outputs
