"""`hdanet models`"""

import sys
from typing import Annotated

from typer import Option

from hdanet.errors import printable
from hdanet_cli.commands import ApiKey, AsJson


def models(
    server: Annotated[str | None, Option(metavar="URL", help="Ask this gateway what its workers have.")] = None,
    api_key: ApiKey = None,
    as_json: AsJson = False,
) -> None:
    """List the shipped models and those in HDANET_MODELS_DIR.

    Each file there is tried on a small picture. One that cannot be used is named, with the reason.
    """
    from hdanet.api import Model, Models
    from hdanet.client import Client
    from hdanet.library import shared_catalogue

    if server:
        with Client(server, api_key) as client:
            listed = client.models()
        if not listed:
            print("hdanet: no worker is ready.", file=sys.stderr)
    else:
        listed = [Model(**spec.model_dump()) for spec in shared_catalogue().all()]
        for path, reason in sorted(shared_catalogue().passed_over.items()):
            print(f"hdanet: passed over {printable(path.name)}: {reason}.", file=sys.stderr)
    if as_json:
        print(Models(results=listed).model_dump_json(indent=2))
        return
    width = max((len(model.id) for model in listed), default=0)
    for model in listed:
        scales = " ".join(f"×{scale}" for scale in model.scales) or "any"
        print(printable(f"{model.id:{width}}  {scales:8}  {model.suits}"))
