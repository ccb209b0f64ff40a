"""The GPU's benchmark still runs. No time is judged here."""

import re
import subprocess
import sys

from tests.manual import ROOT

ABSENT = ("fastapi", "redis", "rq", "httpx", "hdanet_jobs", "imagecodecs", "isal", "pyvips", "tifffile", "spandrel")


def titles(*words):
    run = subprocess.run([sys.executable, *words], capture_output=True, text=True, cwd=ROOT)
    assert run.returncode == 0, run.stderr
    return re.findall(r"^### (\w+).*\n\n.*\n.*\n\| .*\d", run.stdout, re.MULTILINE)


def test_its_short_form_prints_every_table():
    assert titles("-m", "benchmarks.gpu", "--short") == ["Tiles", "Eager", "Unseen", "Where", "Rivals", "HTTP"]


def test_its_engine_steps_need_neither_the_service_nor_a_codec():
    script = (
        f"import sys; sys.modules |= dict.fromkeys({ABSENT}); from benchmarks.gpu import gpu; gpu(None, True, False)"
    )
    assert titles("-c", script) == ["Tiles", "Eager", "Unseen", "Where"]
