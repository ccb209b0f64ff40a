"""The command's entry point."""

import sys
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import Annotated

import typer

from hdanet.errors import HDANetError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for name in ("serve", "upscale", "gateway", "worker", "evaluate", "train"):
    if find_spec(f"hdanet_cli.commands.{name}"):
        app.command()(getattr(import_module(f"hdanet_cli.commands.{name}"), name))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"hdanet {version('hdanet')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    """Enlarge images ×2, ×3 or ×4: the same picture, larger."""


def main() -> None:
    try:
        app(prog_name="hdanet")
    except HDANetError as error:
        sys.exit(f"hdanet: {error}")
