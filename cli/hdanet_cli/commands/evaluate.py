"""`hdanet evaluate`"""

import json
import math
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hdanet.errors import ConfigurationError, InvalidOption, printable
from hdanet_cli.commands import Strength, model_id, native_scale

if TYPE_CHECKING:
    from hdanet.scoring import Evaluation, Row, Score
    from hdanet.scoring.dists import Dists

COLUMNS = ("Model", "Bicubic", "Lanczos")


def evaluate(
    folder: Annotated[Path, Argument(help="A folder of full-size originals; or of pairs, in small/ and large/.")],
    inputs: Annotated[Path | None, Option(help="A folder of real inputs, named like the originals in FOLDER.")] = None,
    scale: Annotated[str | None, Option("--scale", "-s", help="2, 3 or 4. Default: that of the pairs, or 4.")] = None,
    model: Annotated[
        str | None, Option(help="As for upscale. Default: auto for pairs, photo with --jpeg, and otherwise clean.")
    ] = None,
    strength: Strength = None,
    jpeg: Annotated[int | None, Option(min=1, max=100, help="Compress the shrunk inputs at this quality.")] = None,
    dists: Annotated[bool | None, Option(help="Add DISTS, a perceptual distance. Default: for pairs.")] = None,
    recursive: Annotated[bool, Option("--recursive", "-r", help="Take the pictures in subfolders too.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score a model: luma PSNR and SSIM, and DISTS, beside bicubic and Lanczos.

    Each input is enlarged as the service would do it, and compared with its original. Without real inputs, the
    originals are shrunk to make them. HDANET_WEIGHTS_DIR chooses checkpoints of your own.
    """
    from hdanet import checkpoints, scoring
    from hdanet.library import shared_engine
    from hdanet.options import Options

    if not (inputs or recursive) and (folder / "small").is_dir() and (folder / "large").is_dir():
        inputs, folder = folder / "small", folder / "large"
    if inputs and jpeg:
        raise InvalidOption("--jpeg is for inputs that are made from the originals, and these are real ones.")
    default = "auto" if inputs or strength else "photo" if jpeg else "clean"
    native, options = native_scale(scale), Options.parse({"model": model_id(model or default), "strength": strength})
    name = options.model if options.strength is None else "restore"
    distance, started = _dists(dists, for_pairs=bool(inputs)), False
    source = "real input" if inputs else f"JPEG input of quality {jpeg}" if jpeg else "lossless input"

    def checkpoint(at_scale: int) -> Path | None:
        if name in ("auto", "pixel"):
            return None
        return engine.catalogue.file(name) or checkpoints.locate(name, at_scale, engine.settings.weights_dir)

    def show(row: "Row") -> None:
        nonlocal started
        if as_json:
            return
        cells = [_cell(score) for score in (row.hdanet, row.bicubic, row.lanczos)]
        if not started:
            print(f"{printable(name if inputs else checkpoint(native) or name)}, on {source}")
            titles = "".join(f" {title:{len(cells[0]) - 1}}" for title in COLUMNS)
            print(f"{titles}(PSNR in dB / SSIM{' / DISTS' if distance else ''})")
        started = True
        chosen = f": {row.choice}" if name == "auto" and row.choice else ""
        print("".join(cells) + printable(row.name) + chosen, flush=True)

    with closing(engine := shared_engine()):
        how: dict[str, Any] = {"strength": options.strength, "recursive": recursive, "dists": distance, "on_row": show}
        if inputs:
            result = scoring.evaluate_pairs(inputs, folder, engine, name, native if scale else None, **how)
        else:
            result = scoring.evaluate(folder, engine, name, native, jpeg=jpeg, **how)
    show(result.mean)
    for entry, reason in result.skipped.items():
        print(f"Skipped {printable(entry)}: {reason}", file=sys.stderr)
    if as_json:
        path = checkpoint(result.scale)
        report = {"scale": result.scale, "model": name, "jpeg": jpeg, "checkpoint": path and str(path)}
        print(json.dumps(report | _report(result), indent=2))


def _dists(asked: bool | None, for_pairs: bool) -> "Dists | None":
    from hdanet.scoring.dists import Dists

    try:
        return Dists() if asked or (for_pairs and asked is None) else None
    except ConfigurationError as error:
        if asked:
            raise
        print(f"hdanet: going on without DISTS, though on real pairs PSNR rewards blur. {error}", file=sys.stderr)
        return None


def _cell(score: "Score") -> str:
    return f"{score.psnr:6.2f} / {score.ssim:.4f}" + ("" if score.dists is None else f" / {score.dists:.4f}") + "   "


def _report(result: "Evaluation") -> dict[str, Any]:
    pictures = [
        {"name": row.name} | _scores(row) | (row.choice.model_dump() if row.choice else {}) for row in result.pictures
    ]
    return _scores(result.mean) | {"pictures": pictures, "skipped": result.skipped}


def _scores(row: "Row") -> dict[str, Any]:
    """JSON has no infinity, so the PSNR of an exact result is null."""
    ours, bicubic, lanczos = (
        {"psnr": score.psnr if math.isfinite(score.psnr) else None, "ssim": score.ssim}
        | ({} if score.dists is None else {"dists": score.dists})
        for score in (row.hdanet, row.bicubic, row.lanczos)
    )
    return ours | {"bicubic": bicubic, "lanczos": lanczos}
