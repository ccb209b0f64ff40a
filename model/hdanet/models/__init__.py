"""Models as data: what each one can do. These names need no torch; `catalogue` finds and loads the weights."""

from hdanet.models.spec import SHIPPED, Choice, ModelSpec, Variant, find_model

__all__ = ["SHIPPED", "Choice", "ModelSpec", "Variant", "find_model"]
