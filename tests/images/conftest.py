from itertools import count

import pytest

from hdanet.images import plan, probe
from hdanet.options import Options
from hdanet.pipeline import upscale_file
from hdanet.settings import Limits
from hdanet.tally import Tally
from tests.images.support import Repeater


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Bytes -> a file whose name says nothing of its format."""
    folder, numbers = tmp_path_factory.mktemp("pictures"), count()

    def save(data):
        path = folder / f"upload{next(numbers)}"
        path.write_bytes(data)
        return path

    return save


@pytest.fixture(scope="session")
def planned(saved):
    def make(data, **options):
        return plan(
            probe(saved(data)),
            Options.parse(options if {"width", "height"} & set(options) else {"scale": 2, **options}),
            Limits(),
        )

    return make


@pytest.fixture(scope="session")
def enlarged(saved, planned):
    """A file's bytes -> the result's, at scale 2, by repeating pixels unless an engine is given."""

    def run(data, output_format="auto", engine=None, tally=None, **options):
        job, target = planned(data, output_format=output_format, **options), saved(b"")
        upscale_file(saved(data), target, job, engine or Repeater(), tally or Tally())
        result = target.read_bytes()
        target.unlink()
        return result

    return run
