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
    scale: Annotated[str | None, Option("--scale", "-s", metavar="N", help="From 1 to 16. Default: 4.")] = None,
    width: Annotated[str | None, Option(metavar="N", help="In pixels, in place of --scale.")] = None,
    height: Annotated[str | None, Option(metavar="N", help="Likewise. With --width, a box to fit in.")] = None,
    dpi: Annotated[str | None, Option(metavar="N", help="Written into the result.")] = None,
    model: Annotated[
        str, Option(help="auto looks at each picture. Or a name from `hdanet models`, or a .safetensors or .pth file.")
    ] = "auto",
    strength: Strength = None,
    edges: Annotated[str, Option(help="plain, or wrap for a texture that repeats.")] = "plain",
    alpha: Annotated[str, Option(help="coverage, or data if the fourth channel is not transparency.")] = "coverage",
    output_format: Annotated[
        str, Option("--format", help="png, jpeg, webp, avif, jxl, tiff, gif, tga, or auto: like the input.")
    ] = "auto",
    quality: Annotated[str | None, Option(metavar="N", help="1 to 100, for JPEG, WebP, AVIF and JPEG XL.")] = None,
    metadata: Annotated[
        str,
        Option(
            help="safe keeps dates, camera and copyright; no-location adds captions, keywords and prompts; all adds "
            "the location; none drops them all."
        ),
    ] = "safe",
    keep_names: Annotated[bool, Option("--keep-names", help="Leave the scale or size out of the names.")] = False,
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
    size = {"scale": scale, "width": width, "height": height, "dpi": dpi}
    how = {"model": model_id(model), "strength": strength, "edges": edges, "alpha": alpha}
    options = Options.parse(
        size | how | {"output_format": output_format, "output_quality": quality, "metadata": metadata}
    )
    planner = tasks.Planner(way.limits, *way.find(options.model), keep_names)
    raise Exit(run.run(tasks.gather(inputs, output, options, planner, overwrite), way, jobs, overwrite, verbose))
