"""Each model and the costlier options, through each interface."""

import subprocess
import tempfile
from functools import partial

import hdanet
from benchmarks.inputs import THUMBNAIL, VGA
from benchmarks.measure import heading, name, race, row
from hdanet.types import MODELS
from tests.service.helpers import IMAGE, post
from tests.stack import HDANET, Stack

CASES = [
    *({"model": model} for model in ("auto", *MODELS, "pixel")),
    {"strength": 0.5},
    {"edges": "wrap"},
    {"scale": 2.5},
]


def options(inputs):
    """Seconds for a JPEG at ×4, and the ratio to default options."""
    columns = [(interface, size) for size in (THUMBNAIL, VGA) for interface in ("HTTP", "Command", "Library")]
    heading("Options: seconds, and to the first row", "Option", *(f"{how}, {name(size)}" for how, size in columns))
    target, default = inputs.folder / "result.jpg", None
    with tempfile.TemporaryDirectory() as folder, Stack(folder).start() as stack:

        def http(source, case):
            post(stack, source.read_bytes(), IMAGE, **case).raise_for_status()

        def command(source, case):
            words = [f"--{key}={value}" for key, value in case.items()]
            subprocess.run(
                [*HDANET, "upscale", source, "-o", target, "--overwrite", *words], check=True, capture_output=True
            )

        def library(source, case):
            hdanet.upscale_file(source, target, overwrite=True, **case)

        ways = {"HTTP": http, "Command": command, "Library": library}
        library(inputs.file(THUMBNAIL), {})
        for case in CASES:
            times = race({(how, size): partial(ways[how], inputs.file(size), case) for how, size in columns}, 1.5)
            default = default or times
            label = ", ".join(f"`{key}={value}`" for key, value in case.items())
            row(label, *(f"{seconds:.3g} ({seconds / default[column]:.2f}×)" for column, seconds in times.items()))
