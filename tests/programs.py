import os
import shutil

import pytest


def program(name):
    """Its path. Without it a test is skipped, but fails in CI."""
    return shutil.which(name) or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
