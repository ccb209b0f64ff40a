"""The command's entry point."""

import typer

app = typer.Typer(help="Enlarge images ×2, ×3 or ×4.", no_args_is_help=True, add_completion=False)


@app.callback()
def main() -> None:
    pass
