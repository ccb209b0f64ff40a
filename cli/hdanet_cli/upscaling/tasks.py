"""Which file becomes which: decided from headers, before any work starts."""

import os
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from hdanet import images
from hdanet.errors import InputError, printable
from hdanet.files import options_for
from hdanet.folders import PICTURE_SUFFIXES, list_pictures
from hdanet.models import ModelSpec
from hdanet.options import Options
from hdanet.settings import Limits
from hdanet_cli.upscaling import journal


@dataclass(frozen=True)
class Task:
    source: Path
    target: Path
    plan: images.Plan
    options: Options
    weights: str
    """A checksum of the model's file, if it is not a shipped one."""

    @property
    def pixels(self) -> int:
        return self.plan.header.pixels

    @cached_property
    def origins(self) -> list[str]:
        return journal.origins(self.source, self.plan, self.weights)


class Planner(NamedTuple):
    limits: Limits
    spec: ModelSpec
    weights: str
    keep_names: bool


@dataclass
class Work:
    tasks: list[Task] = field(default_factory=list)
    faults: dict[Path, str] = field(default_factory=dict)
    finished: int = 0
    """Results that an earlier run left."""
    ignored: dict[Path, str] = field(default_factory=dict)
    """Files in the folders that are not pictures, or not of a format that is read, with the reason."""
    one_file: bool = False
    """The output was named, rather than its folder."""


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) or type(error).__name__


def gather(inputs: list[Path], output: str, options: Options, planner: Planner, overwrite: bool) -> Work:
    place, several = Path(output), len(inputs) > 1 or inputs[0].is_dir()
    like_a_file = place.suffix.lower() in PICTURE_SUFFIXES or (place.suffix[1:].isalpha() and not several)
    one_file = like_a_file and not output.endswith(os.sep) and not place.is_dir()
    work, origins = Work(one_file=one_file), cache(journal.read)
    if output == "-":
        raise InputError("A result cannot go to standard output: give -o a folder or a file's name.")
    if one_file and several:
        raise InputError(f"{printable(place)} names one file, and the input is several: give a folder to -o.")
    if not one_file and place.exists() and not place.is_dir():
        raise InputError(f"{printable(place)} is a file: give -o a folder, or a name that ends like .png or .jpg.")

    sources = dict(_sources(inputs, place, work, origins))
    tasks = []
    for source, folder in sources.items():
        try:
            if source.exists() and not source.is_file():
                raise InputError("It is not a regular file.")
            source.open("rb").close()
            own = options_for(source, place, options) if one_file else options
            plan = images.plan(images.probe(source), own, planner.limits, planner.spec)
            target = (
                place if one_file else folder / images.download_name(source.name, plan, marked=not planner.keep_names)
            )
            tasks.append(Task(source, target, plan, own, planner.weights))
        except (InputError, OSError) as error:
            work.faults[source] = explain(error)

    tasks = _apart(tasks, planner.keep_names)
    # When the output folder is an input too, an earlier run's results are not to be enlarged again.
    results = {task.target.resolve() for task in tasks if not planner.keep_names}
    named = {path.resolve() for path in inputs}
    originals = {source.resolve() for source in sources}
    for source in [source for source in work.faults if source.resolve() in results - named]:
        del work.faults[source]
    for task in tasks:
        if task.source.resolve() in results and task.source.resolve() not in named:
            continue
        if not os.path.lexists(task.target):
            work.tasks.append(task)
        elif not (one_file or overwrite) and _is_finished(task, origins(task.target.parent).get(task.target.name)):
            work.finished += 1
        elif task.target.resolve() in originals:
            work.faults[task.source] = f"Its output {task.target} is also an input, and inputs are never overwritten."
        elif overwrite:
            work.tasks.append(task)
        else:
            why = "" if one_file else ", and was not made from this picture with these options"
            work.faults[task.source] = f"Its output {task.target} exists already{why}: --overwrite replaces it."
    if not (sources or work.faults):
        raise InputError(f"There is no picture in {printable(', '.join(map(str, inputs)))}.")
    return work


def _sources(
    inputs: list[Path], place: Path, work: Work, origins: Callable[[Path], Container[str]]
) -> Iterator[tuple[Path, Path]]:
    """Each picture once, with the folder for its result."""
    seen, output = set(), place.resolve()
    for given in inputs:
        found = [(given, place)]
        if given.is_dir():
            listing = list_pictures(given, recursive=True)
            work.ignored |= {path: reason for path, reason in listing.skipped.items() if reason != "hidden"}
            root = place / given.resolve().name if len(inputs) > 1 else place
            found = [(path, root / path.parent.relative_to(given)) for path in listing.pictures]
            if given.resolve() in output.parents:
                found = [(path, folder) for path, folder in found if output not in path.resolve().parents]
            if output.is_relative_to(given.resolve()):
                found = [(path, folder) for path, folder in found if path.name not in origins(path.parent)]
        for path, folder in found:
            if (identity := (path.parent.resolve(), path.name)) not in seen:
                seen.add(identity)
                yield path, folder


def _apart(tasks: list[Task], keep_names: bool) -> list[Task]:
    """Tell equal targets apart by the input's suffix, or else by a hash of its path: the same way in every run."""

    def key(task: Task) -> str:  # some file systems ignore case, and how accents are composed
        return unicodedata.normalize("NFC", str(task.target)).casefold()

    def by_suffix(task: Task) -> str:
        return "".join(filter(str.isalnum, task.source.suffix))[:8]

    def by_hash(task: Task) -> str:
        return f"{zlib.crc32(os.fsencode(task.source.absolute())):08x}"

    def marked(task: Task, mark: str) -> Task:
        if keep_names:
            return replace(task, target=task.target.with_stem(f"{task.target.stem}-{mark}"))
        stem, _, ending = task.target.name.rpartition("-")
        return replace(task, target=task.target.with_name(f"{stem}-{mark}-{ending}"))

    for mark in (by_suffix, by_hash):
        counts = Counter(map(key, tasks))
        tasks = [marked(task, mark(task)) if counts[key(task)] > 1 else task for task in tasks]
    return tasks


def _is_finished(task: Task, origin: str | None) -> bool:
    """Results are renamed into place when whole, so one with the right origin, size and format is done."""
    try:
        if origin is None or origin not in task.origins:
            return False
        header = images.probe(task.target)
    except (InputError, OSError):
        return False
    return (header.format, header.width, header.height) == (task.plan.format, task.plan.width, task.plan.height)
