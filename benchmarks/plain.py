"""The plain way: the network in eager fp32 on the whole image, Pillow's default encoder, one FastAPI handler.

`python -m benchmarks.plain PORT` serves it, and `python -m benchmarks.plain INPUT OUTPUT SCALE` is its command.
"""

import io
import sys
from functools import cache

import numpy as np
import torch
from PIL import Image

from hdanet import checkpoints

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@cache
def network(model, scale):
    return (
        checkpoints.read(checkpoints.locate(model, scale))
        .without_exit()
        .network()
        .to(DEVICE, memory_format=torch.channels_last)
    )


@torch.inference_mode()
def enlarge(module, pixels, scale, multiple=32, dtype=torch.float32):
    """Levels on the host to levels on the host, as the engine is timed."""
    height, width, _ = pixels.shape
    padded = np.pad(pixels, ((0, -height % multiple), (0, -width % multiple), (0, 0)), "symmetric")
    image = (torch.from_numpy(padded).to(DEVICE)[None].permute(0, 3, 1, 2) / 255).to(
        dtype, memory_format=torch.channels_last
    )
    large = module(image)[0, :, : height * scale, : width * scale]
    return (large.float().clamp(0, 1) * 255).round().byte().permute(1, 2, 0).cpu().numpy()


def upscale(image, scale):
    module = network("photo" if image.format == "JPEG" else "clean", scale)
    return Image.fromarray(enlarge(module, np.asarray(image.convert("RGB")), scale))


def serve(port):
    import uvicorn
    from fastapi import FastAPI, Response, UploadFile

    app = FastAPI()

    @app.post("/v1/upscale")
    def handler(image: UploadFile, scale: int = 4):
        with Image.open(image.file) as small:
            upscale(small, scale).save(file := io.BytesIO(), small.format)
            return Response(file.getvalue(), media_type=small.get_format_mimetype())

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        serve(int(sys.argv[1]))
    else:
        upscale(Image.open(sys.argv[1]), int(sys.argv[3])).save(sys.argv[2])
