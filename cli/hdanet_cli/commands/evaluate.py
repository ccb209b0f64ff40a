"""`hdanet evaluate`"""

import json
import math
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hdanet.types import Model

if TYPE_CHECKING:
    from hdanet.scoring import Row


def evaluate(
    folder: Annotated[Path, Argument(help="A folder of full-size originals.")],
    scale: Annotated[str, Option("--scale", "-s", help="2, 3 or 4.")] = "4",
    model: Annotated[str, Option(help="clean or photo; auto is photo with --jpeg and clean without.")] = "auto",
    jpeg: Annotated[int | None, Option(min=1, max=100, help="Compress the shrunk inputs at this quality.")] = None,
    recursive: Annotated[bool, Option("--recursive", "-r", help="Take the pictures in subfolders too.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score a checkpoint: luma PSNR and SSIM, beside bicubic.

    Each picture is shrunk, enlarged again by the engine that serves, and compared with itself.
    HDANET_WEIGHTS_DIR chooses checkpoints of your own.
    """
    from hdanet import checkpoints, scoring
    from hdanet.engine import Engine
    from hdanet.folders import printable
    from hdanet.options import Options

    options = Options.parse({"scale": scale, "model": model})
    chosen: Model = ("photo" if jpeg else "clean") if options.model == "auto" else options.model

    def show(row: "Row") -> None:
        if not as_json:
            cells = "".join(f"{score.psnr:6.2f} / {score.ssim:.4f}   " for score in (row.hdanet, row.bicubic))
            print(cells + printable(row.name), flush=True)

    with closing(Engine()) as engine:
        checkpoint = checkpoints.locate(chosen, options.scale, engine.settings.weights_dir)
        if not as_json:
            print(f"{printable(checkpoint)}, on {f'JPEG input of quality {jpeg}' if jpeg else 'lossless input'}")
            print(f" {'HDANet':18}{'Bicubic':17}(PSNR in dB / SSIM)")
        result = scoring.evaluate(folder, engine, chosen, options.scale, jpeg=jpeg, recursive=recursive, on_row=show)
    show(scoring.Row(f"mean of {len(result.pictures)}", result.mean.hdanet, result.mean.bicubic))
    for name, reason in result.skipped.items():
        print(f"Skipped {printable(name)}: {reason}", file=sys.stderr)
    if as_json:
        report = {"scale": options.scale, "model": chosen, "jpeg": jpeg, "checkpoint": str(checkpoint)}
        pictures = [{"name": row.name} | _scores(row) for row in result.pictures]
        print(json.dumps(report | _scores(result.mean) | {"pictures": pictures, "skipped": result.skipped}, indent=2))


def _scores(row: "Row") -> dict[str, Any]:
    """JSON has no infinity, so the PSNR of an exact result is null."""
    ours, bicubic = (
        {"psnr": score.psnr if math.isfinite(score.psnr) else None, "ssim": score.ssim}
        for score in (row.hdanet, row.bicubic)
    )
    return ours | {"bicubic": bicubic}
