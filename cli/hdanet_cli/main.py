"""The command's entry point."""

import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from hdanet.errors import DeviceLost, HDANetError
from hdanet_cli.commands import check, evaluate, gateway, intake, jobs, keys, models, serve, train, upscale, worker

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    serve.serve,
    upscale.upscale,
    models.models,
    check.check,
    gateway.gateway,
    worker.worker,
    evaluate.evaluate,
    train.train,
    intake.pause,
    intake.resume,
):
    app.command()(command)
app.add_typer(keys.app, name="keys")
app.add_typer(jobs.app, name="jobs")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"hdanet {version('hdanet')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    """Enlarge images: the same picture, larger."""


def main() -> None:
    try:
        app(prog_name="hdanet")
    except DeviceLost as error:  # an ordinary exit would wait for the thread that hangs on the GPU
        print(f"hdanet: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    except HDANetError as error:
        sys.exit(f"hdanet: {error}")
