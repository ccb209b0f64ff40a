"""`hdanet check`."""

import json
import os
import subprocess

from tests.engine import pretend_gpu
from tests.stack import HDANET


def check(command, *words, **variables):
    return subprocess.run([*command, "check", *words], capture_output=True, text=True, env=os.environ | variables)


def test_it_passes_on_this_machine():
    report = json.loads((run := check(HDANET, "--json")).stdout)
    assert (run.returncode, report["passed"]) == (0, True), run.stderr
    assert all(report[name] for name in ("device", "driver", "precision", "attention"))
    assert [step["step"] for step in report["steps"]] == ["results", "lack of memory", "overflow", "speed"]


def test_it_fails_on_a_gpu_that_gets_one_pixel_wrong():
    run = check(pretend_gpu.COMMAND, SPOILT="1", HDANET_DEVICE="cuda", HDANET_COMPILE="false", HDANET_PRECISION="fp32")
    assert run.returncode == 1
    assert "A pretend GPU" in run.stdout
    assert run.stderr.startswith("hdanet: results: clean ×3 in fp32 is off by up to 3")
    assert len(run.stderr.splitlines()) == 1


def test_it_fails_where_the_gpu_is_absent():
    run = check(HDANET, HDANET_DEVICE="cuda:99")
    assert run.returncode == 1
    assert "HDANET_DEVICE is cuda:99" in run.stderr
