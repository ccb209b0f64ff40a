"""`hdanet train`"""

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hdanet.errors import HDANetError
from hdanet.types import MODELS
from hdanet_cli.commands import native_scale


def train(
    folder: Annotated[Path, Argument(help="A folder of sharp pictures, best never compressed with loss.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder to put the checkpoint in.")] = Path("trained"),
    scale: Annotated[str | None, Option("--scale", "-s", help="2, 3 or 4. Default: that of --from, or 4.")] = None,
    model: Annotated[
        str, Option(help="clean, photo, restore, grain or graphics; auto follows the name of --from, or is clean.")
    ] = "auto",
    start: Annotated[
        str | None,
        Option(
            "--from",
            help="A checkpoint file or a shipped model. Default: scratch; photo for restore, grain and graphics.",
        ),
    ] = None,
    steps: Annotated[int | None, Option(help="A budget in steps.")] = None,
    minutes: Annotated[float | None, Option(help="A budget in minutes. Default: 10.")] = None,
    seed: Annotated[int, Option(help="Decides the first weights and every batch.")] = 0,
    batch: Annotated[int | None, Option(help="Patches in a step. Default: 32 on CUDA, 4 on a CPU.")] = None,
    patch: Annotated[int | None, Option(help="The side of an input patch, a multiple of 32. Default: 64.")] = None,
    rate: Annotated[float | None, Option(help="The peak learning rate. Default: to suit --batch and --from.")] = None,
    pool: Annotated[
        int | None, Option(help="Pictures with crops in memory. Default: 1024 on CUDA, 64 on a CPU.")
    ] = None,
    held_out: Annotated[Path | None, Option(help="A folder to score on. Default: a few of FOLDER's pictures.")] = None,
    recursive: Annotated[bool, Option("--recursive", "-r", help="Train on subfolders' pictures too.")] = False,
    spatial: Annotated[bool, Option(help="Spatial self-attention.")] = True,
    channel: Annotated[bool, Option(help="Channel self-attention.")] = True,
    perceptual: Annotated[float | None, Option(help="Add the VGG19 loss with this weight.")] = None,
    vgg: Annotated[
        str | None, Option(help="VGG weights: a file, or a name on the Hugging Face hub. Default: timm/vgg19.tv_in1k.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a checkpoint of the same name.")] = False,
    restart: Annotated[bool, Option("--restart", help="Discard an unfinished run instead of resuming it.")] = False,
) -> None:
    """Train a checkpoint on a folder of pictures.

    If the run is stopped, the same command resumes it. HDANET_DEVICE chooses the device.
    """
    from hdanet import checkpoints, training
    from hdanet.checkpoints import Config
    from hdanet.errors import printable
    from hdanet.options import Options

    options = Options.parse({"model": model})
    shipped = {str(name): checkpoints.locate(name, native_scale(scale)) for name in MODELS}
    recipe = training.Recipe.parse(
        scale=native_scale(scale) if scale else None,
        model=None if options.model == "auto" else options.model,
        start=shipped.get(start or "", start),
        network=None if spatial and channel else Config(spatial=spatial, channel=channel),
        steps=steps,
        minutes=minutes,
        seed=seed,
        batch=batch,
        patch=patch,
        rate=rate,
        pool=pool,
        held_out=held_out,
        recursive=recursive,
        perceptual=perceptual,
        vgg=vgg,
    )
    say = partial(print, flush=True)
    try:
        outcome = training.train(folder, output, recipe, overwrite=overwrite, restart=restart, say=say)
    except KeyboardInterrupt:
        print("Stopped. The same command resumes from the last saved step.", file=sys.stderr)
        raise Exit(130) from None

    first, *_, last = outcome.scores.values()
    print(f"Held out: {first:.2f} dB at the start, {last:.2f} dB at the end, bicubic {outcome.bicubic:.2f} dB")
    if outcome.faults:
        more = f"; and {len(outcome.faults) - 3} more" if len(outcome.faults) > 3 else ""
        raise HDANetError(
            f"The result is not fit to serve: {'; '.join(outcome.faults[:3])}{more}. It is kept as "
            f"{printable(outcome.checkpoint)}, a name that is never loaded. Try a longer run or a lower --rate"
        )
    if last <= outcome.bicubic:
        print("It is no better than bicubic yet: train for longer, or start --from a checkpoint.")
    print(f"Wrote {printable(outcome.checkpoint)}")
    print(f"To use it, set HDANET_WEIGHTS_DIR={printable(shlex.quote(str(output.resolve())))}")
