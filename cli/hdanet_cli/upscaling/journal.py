"""What each result in a folder was made from, so that a rerun can tell its own results from others of the same name.

The journal is a hidden file beside them. Each line is a JSON pair of a name and an origin, and the last one counts.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hdanet.images import Plan

NAME = ".hdanet-results"


def origins(source: Path, plan: Plan, weights: str) -> list[str]:
    """Hashes that differ with the input's content and with any option, but not with where the input lies.

    The first is the one to record. The other is what version 0.1, whose `auto` went by the format, wrote for this task.
    """
    with source.open("rb") as file:
        content = hashlib.file_digest(file, "sha256")
    models = [plan.model, *(["photo" if plan.header.lossy else "clean"] if plan.model == "auto" else [])]
    # An option that was added since counts only where it is used, so that the old hashes still match.
    later = plan.model_dump(include={"box", "dpi", "strength", "edges", "alpha"}, exclude_defaults=True)
    later |= {"weights": weights} if weights else {}
    hashes = []
    for model in models:
        options = [plan.actual_scale, model, plan.format, plan.quality, plan.metadata, *later.items()]
        (digest := content.copy()).update(json.dumps(options).encode())
        hashes.append(digest.hexdigest())
    return hashes


def read(folder: Path) -> dict[str, str | None]:
    origins = {}
    with suppress(OSError):
        for line in (folder / NAME).read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # cut short by a full disk
                name, origins[name] = json.loads(line)
    return origins


@contextmanager
def recording(target: Path, made_from: str) -> Iterator[None]:
    """Around the making of `target`. Wherever the process is killed, the journal says nothing false of it."""

    def note(value: str | None) -> None:
        with target.with_name(NAME).open("a") as file:
            file.write(json.dumps([target.name, value]) + "\n")

    replaces = os.path.lexists(target)
    note(None if replaces else made_from)
    yield
    if replaces:
        note(made_from)
