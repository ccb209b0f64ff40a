"""The rivals' networks, built by spandrel. Random weights take the same time as trained ones."""

import sys
from unittest.mock import MagicMock

# Two of spandrel's other networks import torchvision, which would have to match this torch's build.
for module in ("torchvision", "torchvision.transforms", "torchvision.transforms.functional"):
    sys.modules.setdefault(module, MagicMock())

from spandrel.architectures.Compact import Compact  # noqa: E402
from spandrel.architectures.SPAN import SPAN  # noqa: E402
from spandrel.architectures.SwinIR import SwinIR  # noqa: E402

RIVALS = {
    "Real-ESRGAN compact (general, 32 layers)": lambda scale: Compact(num_conv=32, upscale=scale),
    "Real-ESRGAN compact (anime, 16 layers)": lambda scale: Compact(num_conv=16, upscale=scale),
    "SPAN (48 channels)": lambda scale: SPAN(num_in_ch=3, num_out_ch=3, upscale=scale),
    "SwinIR-light": lambda scale: SwinIR(
        embed_dim=60, depths=[6] * 4, window_size=8, mlp_ratio=2, upscale=scale, upsampler="pixelshuffledirect"
    ),
}
