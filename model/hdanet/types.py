"""Names that every layer uses. Cheap to import."""

from typing import TYPE_CHECKING, Any, Literal, get_args

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Scale = Literal[2, 3, 4]
ShippedModel = Literal["clean", "photo", "restore", "grain", "graphics"]
Precision = Literal["fp32", "fp16", "bf16", "int16"]
SCALES: tuple[Scale, ...] = get_args(Scale)
MODELS: tuple[ShippedModel, ...] = get_args(ShippedModel)
DENOISERS: tuple[ShippedModel, ...] = ("restore", "grain")

type Pixels = NDArray[np.unsignedinteger[Any]]
"""(height, width, channels), uint8 or uint16, using the type's full range."""

type Mask = NDArray[np.bool_]
"""(height, width)."""
