"""The rivals' networks, built by spandrel. Random weights take the same time as trained ones."""

import tests.models.samples  # noqa: F401 (lets spandrel import without torchvision)

# isort: split
from spandrel.architectures.Compact import Compact
from spandrel.architectures.SPAN import SPAN
from spandrel.architectures.SwinIR import SwinIR

RIVALS = {
    "Real-ESRGAN compact (general, 32 layers)": lambda scale: Compact(num_conv=32, upscale=scale),
    "Real-ESRGAN compact (anime, 16 layers)": lambda scale: Compact(num_conv=16, upscale=scale),
    "SPAN (48 channels)": lambda scale: SPAN(num_in_ch=3, num_out_ch=3, upscale=scale),
    "SwinIR-light": lambda scale: SwinIR(
        embed_dim=60, depths=[6] * 4, window_size=8, mlp_ratio=2, upscale=scale, upsampler="pixelshuffledirect"
    ),
}
