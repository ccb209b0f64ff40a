"""`hdanet upscale`"""

import atexit
import gc
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hdanet_cli.commands import ApiKey, Strength, model_id


def upscale(
    inputs: Annotated[list[Path], Argument(help="Pictures, or folders of them.")],
    output: Annotated[
        str, Option("--output", "-o", metavar="PATH", help="A folder; or for one picture, a name like large.png.")
    ],
    scale: Annotated[str, Option("--scale", "-s", metavar="N", help="2, 3 or 4.")] = "4",
    model: Annotated[
        str, Option(help="auto looks at each picture. Or a name from `hdanet models`, or a .safetensors or .pth file.")
    ] = "auto",
    strength: Strength = None,
    output_format: Annotated[
        str, Option("--format", help="png, jpeg, webp, avif, tiff, gif, or auto: like the input.")
    ] = "auto",
    quality: Annotated[str | None, Option(metavar="N", help="1 to 100, for JPEG, WebP and AVIF.")] = None,
    metadata: Annotated[str, Option(help="all, none, or safe: all but the location.")] = "safe",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")] = False,
    server: Annotated[str | None, Option(metavar="URL", help="Use this gateway instead of this machine.")] = None,
    api_key: ApiKey = None,
    jobs: Annotated[int, Option("--jobs", "-j", min=1, max=64, help="How many pictures are under way at once.")] = 4,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Say which model each picture got, and why.")] = False,
) -> None:
    """Enlarge files and folders, here or through a gateway.

    holiday.jpg becomes holiday-x4.jpg, and subfolders are mirrored. Results that are already there are passed over, so
    a second run continues the first. A bad file is named and the rest go on; the exit status is then 1.
    """
    # Searching torch's and Numba's modules for garbage, while they load and again at exit, would take a third of a
    # short run. The collector is back on once the first picture is done.
    gc.disable()
    atexit.register(gc.freeze)
    from hdanet.errors import InvalidOption
    from hdanet.models.catalogue import names_a_file
    from hdanet.options import Options
    from hdanet_cli.upscaling import run, tasks, ways

    if server and names_a_file(model):
        raise InvalidOption("A server runs only its own models, which `hdanet models --server URL` lists.")
    way = ways.Remote(server, api_key) if server else ways.Local()
    chosen = {"scale": scale, "strength": strength, "output_format": output_format, "output_quality": quality}
    options = Options.parse(chosen | {"model": model_id(model), "metadata": metadata})
    planner = tasks.Planner(way.limits, *way.find(options.model))
    raise Exit(run.run(tasks.gather(inputs, output, options, planner, overwrite), way, jobs, overwrite, verbose))
