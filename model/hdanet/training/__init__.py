"""Training a checkpoint on a folder of pictures."""

from hdanet.training.recipe import Recipe
from hdanet.training.run import Outcome, train

__all__ = ["Outcome", "Recipe", "train"]
