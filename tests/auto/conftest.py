import os
from functools import partial

import pytest

from tests.known_pictures import CLIP_ART, known_pictures, photographs_in
from tests.programs import program


@pytest.fixture(scope="session")
def make_known(shared):
    program("chromium")
    if not CLIP_ART.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Debian's openclipart-svg is not installed")
    return partial(known_pictures, photographs_in(shared / "benchmarks/B100", shared / "benchmarks/Urban100"))
