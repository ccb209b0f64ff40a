"""How much host memory a job takes. The factors are peaks measured on photographs and noise, rounded up."""

from hdanet.images.picture import Header, Size
from hdanet.images.sizing import Route
from hdanet.models import ModelSpec
from hdanet.options import OutputFormat
from hdanet.samples import BAND_PIXELS

ENCODING_THREADS = 12
"""The most for one job. Each has two bands in hand, with their filtered and coded forms."""
_FIXED = 16 << 20
_CHILD_PROCESS = 32 << 20  # Python with Pillow
_ENGINE_ROWS = 2048  # Input rows in two of the engine's tallest strips: one being filled, and one being encoded.
# Bytes for each pixel of one output frame, where the encoder needs all of it. The other encoders take bands.
_WHOLE_FRAME: dict[OutputFormat, int] = {"webp": 28, "avif": 36, "gif": 17, "jxl": 40, "tga": 5}
_DEEP_AVIF, _AVIF_SEQUENCE, _GIF_ANIMATION = 52, 220, 32


def tile_bytes(spec: ModelSpec, route: Route) -> int:
    """For a model whose smallest tile takes more than a worker sets aside for its engine."""
    largest = max((size.pixels for size in route.inputs), default=0)
    return 0 if spec.finish == "hdanet" else min(largest, spec.smallest_tile) * spec.bytes_per_pixel


def peak_bytes(header: Header, frame: Size, route: Route, result: Size, target: OutputFormat, animated: bool) -> int:
    """While a frame of this size is enlarged."""
    small, large, pixel = frame.pixels, result.pixels, header.pixel_bytes
    last, scale = (route.inputs[-1], route.scales[-1]) if route.scales else (frame, 0)
    # The file, its coded pixels, the decoder's buffers, a copy for each step, and an animation's canvas.
    reading = 3 * header.file_bytes + small * (pixel + 2) * (5 if header.frames == 1 else 8)
    bands = (
        min(max(large, last.pixels * scale**2), BAND_PIXELS) * pixel * 8 + min(small, BAND_PIXELS) * 160 * header.alpha
    )
    strips = last.width * min(last.height, _ENGINE_ROWS) * scale**2 * pixel
    between_passes = 2 * last.pixels * pixel * (last != frame)
    frame_before = large * (3 * pixel + 4) * animated  # with the masks, and the part that a writer gathers
    if target == "avif" and header.frames > 1:
        writing = _CHILD_PROCESS + large * (_AVIF_SEQUENCE + 6 * header.frames)
    elif target == "gif" and header.frames > 1:
        writing = large * _GIF_ANIMATION
    elif target == "avif" and header.deep and not header.alpha:
        writing = large * _DEEP_AVIF
    elif target in _WHOLE_FRAME:
        writing = large * (_WHOLE_FRAME[target] + 4 * header.alpha)
    else:
        writing = min(large, 2 * ENCODING_THREADS * BAND_PIXELS) * pixel * 2
    return _FIXED + reading + bands + strips + between_passes + frame_before + writing
