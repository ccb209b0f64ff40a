"""The manual's examples, run as they stand but for the port, and its tables and links."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from hdanet.settings import EngineSettings, Limits
from hdanet_service.settings import GatewaySettings
from hdanet_worker.settings import WorkerSettings
from tests.manual import ROOT, examples
from tests.programs import program
from tests.service.helpers import picture
from tests.stack import Stack, free_port

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "weights/README.md"]
MAKE_SERVE, MAKE_TEST = ("sh", "make serve\n"), ("sh", "make test\n")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The README's first command, and what it has printed."""
    assert examples("README.md", "sh")[0] == MAKE_SERVE
    with Stack(tmp_path_factory.mktemp("readme")) as stack:
        port = free_port()
        make = stack.run("make", [program("make"), "-C", ROOT, "serve", f"ARGS=--port {port}"], port)
        make.wait_for(lambda: "HDANet is ready" in make.log)
        yield make
        make.stop(signal.SIGTERM)


@pytest.fixture
def run(served, tmp_path):
    """Runs an example in a folder with the manual's picture and a photo.jpg. Gives what it printed."""
    (tmp_path / "docs").mkdir()
    with Image.open(shutil.copy(ROOT / "docs/coffee.png", tmp_path / "docs")) as coffee:
        coffee.save(tmp_path / "photo.jpg")
    program("curl")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "NO_PROXY": "127.0.0.1"}

    def run(language, text):
        interpreter = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
        script = text.replace("http://127.0.0.1:8000", served.url)
        done = subprocess.run([*interpreter, script], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def results(folder):
    """The format and scale of each picture that an example made."""
    made = {}
    for path in folder.rglob("?*.*"):
        with Image.open(path) as image:
            image.load()
            if image.size != (150, 100):
                made[str(path.relative_to(folder))] = image.format, image.width / 150
    return made


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("README.md", {"coffee-x4.png": ("PNG", 4), "large/coffee-x2.png": ("PNG", 2), "coffee-x3.png": ("PNG", 3)}),
        (
            "docs/command-line.md",
            {"coffee.jpg": ("JPEG", 2), "large/coffee-x2.webp": ("WEBP", 2), "served/coffee-x4.png": ("PNG", 4)},
        ),
        (
            "docs/library.md",
            {
                "coffee-x4.png": ("PNG", 4),
                "coffee-x2.webp": ("WEBP", 2),
                "coffee-x3.jpg": ("JPEG", 3),
                "300.png": ("PNG", 2),
                "450.png": ("PNG", 3),
            },
        ),
    ],
)
def test_a_pages_examples_make_what_they_say(run, tmp_path, page, expected):
    for block in examples(page, "sh", "python"):
        if block not in (MAKE_SERVE, MAKE_TEST):  # those are running
            run(*block)
    assert results(tmp_path) == expected


def test_the_curl_lines_of_the_api_page_and_of_the_start_message(run, served, tmp_path):
    waited, submitted = examples("docs/api.md", "sh")
    run(*waited)
    run("sh", re.search("curl .*", served.log)[0])
    assert results(tmp_path) == {"photo-x2.jpg": ("JPEG", 2), "photo-x4.jpg": ("JPEG", 4)}
    jobs = [json.loads(run("sh", line)) for line in submitted[1].splitlines()]
    assert [job["output"]["width"] for job in jobs] == [300, 300]


def test_every_setting_is_listed_with_its_default(monkeypatch):
    def shown(value):
        if value in (None, (), ""):
            return "unset"
        return f"`{str(value).lower() if isinstance(value, bool) else value}`".replace(".0`", "`")

    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    defaults = {
        f"HDANET_{name.upper()}": shown(field.get_default(call_default_factory=True))
        for settings in (Limits, EngineSettings, GatewaySettings, WorkerSettings)
        for name, field in settings.model_fields.items()
    }
    listed = re.findall(r"^\| `(\w+)` \| (.*?) \|", (ROOT / "docs/configuration.md").read_text(), re.MULTILINE)
    assert dict(listed) == defaults
    named = {name for page in PAGES for name in re.findall(r"HDANET_\w+", page.read_text())}
    assert named - set(defaults) == {"HDANET_API_KEY"}  # the command's


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_webhook_pages_receiver_hears_of_its_job(tmp_path):
    (_, setup), (_, request), (_, program_text) = examples("docs/webhooks.md", "sh", "python")
    (tmp_path / "hook.py").write_text(program_text)
    (tmp_path / "photo.jpg").write_bytes(picture(format="JPEG"))
    port = free_port()
    script = setup.replace("9000", str(port)).replace("hdanet serve", "env -0")
    variables = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=True).stdout.split("\0")
    with Stack(tmp_path / "stack") as stack:
        stack.env |= dict(line.split("=", 1) for line in variables if line.startswith("HDANET_"))
        command = [sys.executable, "-m", "uvicorn", "hook:app", "--app-dir", tmp_path, "--port", port]
        hook = stack.run("hook", command)
        stack.start(workers=0)
        line = request.replace("9000", str(port)).replace("http://127.0.0.1:8000", stack.url)
        job = json.loads(subprocess.check_output(line, shell=True, cwd=tmp_path, env=stack.env | {"no_proxy": "*"}))
        stack.client.post(job["urls"]["cancel"])
        hook.wait_for(lambda: f"job.canceled {job['id']} /v1/shared/" in hook.log)
