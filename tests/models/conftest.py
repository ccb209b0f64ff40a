import pytest

from tests.engine.conftest import make_engine  # noqa: F401 (a fixture)
from tests.models import samples


@pytest.fixture(scope="package")
def models_dir(tmp_path_factory):
    samples.fill(folder := tmp_path_factory.mktemp("models"))
    return folder
