import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.stack import HDANET, eventually, free_port


def tree(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".hdanet-results"]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def is_enlarged(result, source, scale):
    with Image.open(result) as large, Image.open(source) as small:
        shrunk = np.asarray(large.convert("RGB").reduce(scale), float)
        # `photo` takes much of this texture's fine colour for JPEG damage. Another texture is 60 levels away.
        limit = 20 if small.format == "JPEG" else 12
        return large.size == (small.width * scale, small.height * scale) and np.abs(shrunk - small).mean() < limit


@pytest.fixture(params=["local", "server"])
def upscale(request, hdanet):
    if request.param == "local":
        return lambda *words: hdanet("upscale", *words)
    stack = request.getfixturevalue("stack")
    return lambda *words: hdanet("upscale", *words, "--server", stack.url, "--api-key", stack.key)


@pytest.mark.parametrize("words", [["--help"], ["--version"], ["upscale", "--help"], ["train", "--help"]])
def test_help_and_version_load_nothing_heavy(words):
    run = subprocess.run([sys.executable, "-X", "importtime", *HDANET[1:], *words], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert run.returncode == 0
    assert "hdanet" in run.stdout
    assert "typer" in loaded
    assert not loaded & {"torch", "numpy", "fastapi", "PIL"}


def test_a_shipped_model_on_a_cpu_needs_no_torch(tmp_path):
    Image.effect_noise((64, 64), 8).save(tmp_path / "small.png")
    words = [sys.executable, "-X", "importtime", *HDANET[1:], "upscale", tmp_path / "small.png", "-o", tmp_path / "out"]
    run = subprocess.run(words, capture_output=True, text=True, check=True, env=os.environ | {"HDANET_DEVICE": "cpu"})
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "numba" in loaded
    assert "torch" not in loaded


def test_one_file_takes_its_format_from_the_name(upscale, picture):
    picture("in.png")
    assert upscale("in.png", "-o", "new/large.JPG", "--scale", "3x").returncode == 0
    with Image.open("new/large.JPG") as result:
        assert result.format == "JPEG"
    assert is_enlarged("new/large.JPG", "in.png", 3)


def test_a_folder_is_mirrored_and_bad_files_are_named(upscale, picture):
    good = {"a.png": "a-x2.png", "trip/b.jpg": "trip/b-x2.jpg", "trip/日 本.bmp": "trip/日 本-x2.png"}
    for name in good:
        picture(f"in/{name}")
    Path("in/cut\x1b[2J.png").write_bytes(picture("whole.png", (90, 90)).read_bytes()[:-4000])
    Path("in/empty.jpg").touch()
    Path("in/notes.txt").write_text("not a picture")
    run = upscale("in", "-o", "out", "-s", "2")
    assert run.returncode == 1
    assert tree("out").keys() == set(good.values())
    assert all(is_enlarged(f"out/{result}", f"in/{source}", 2) for source, result in good.items())
    assert "cut\\x1b[2J.png" in run.stderr
    assert "empty.jpg" in run.stderr
    assert "3 enlarged, 2 failed, 1 passed over" in run.stderr


def test_inputs_never_collide(hdanet, picture):
    sources = [picture(name) for name in ("a/x.png", "b/x.png", "a/x.bmp", "a/X.tif")]
    words = ["upscale", *map(str, sources), "a/../a/x.png", "-o", "out", "--format", "png", "-s", "2"]
    assert hdanet(*words).returncode == 0
    results = [Path("out", name) for name in tree("out")]
    assert len({path.name.lower() for path in results}) == 4
    assert all(any(is_enlarged(result, source, 2) for result in results) for source in sources)
    assert "0 enlarged, 4 already there" in hdanet(*words).stderr


def test_nothing_is_overwritten_unasked_and_an_input_never(hdanet, picture):
    picture("a.png"), picture("b.png"), picture("out/a-x4.png")
    Path("link.png").symlink_to("a.png")
    before = tree(".")
    for words, reason in [
        (["a.png", "-o", "a.png", "--overwrite"], "input is never overwritten"),
        (["a.png", "-o", "link.png", "--overwrite"], "input is never overwritten"),
        (["a.png", "-o", "b.png"], "--overwrite"),
        (["a.png", "-o", "out"], "--overwrite"),
    ]:
        run = hdanet("upscale", *words)
        assert (run.returncode, reason in run.stderr, tree(".") == before) == (1, True, True), run.stderr
    assert hdanet("upscale", "a.png", "out/a-x4.png", "-o", "out", "--overwrite").returncode == 1
    assert before.items() <= tree(".").items()
    assert hdanet("upscale", "a.png", "-o", "b.png", "--overwrite").returncode == 0
    assert is_enlarged("b.png", "a.png", 4)


@pytest.mark.parametrize("output", ["in", "in/large"])
def test_results_among_the_inputs_are_not_enlarged_again(hdanet, picture, output):
    picture("in/a.png")
    assert hdanet("upscale", "in", "-o", output).returncode == 0
    before = tree("in")
    assert hdanet("upscale", "in", "-o", output).returncode == 0
    assert tree("in") == before
    assert len(before) == 2
    assert hdanet("upscale", "in", "-o", output.replace("large", "larger"), "-s", "3").returncode == 0
    assert [Path(name).name for name in tree("in").keys() - before.keys()] == ["a-x3.png"]


def test_only_the_same_picture_with_the_same_options_counts_as_done(hdanet, picture, stack):
    def upscale(*words):
        return hdanet("upscale", *words, "-o", "out", "--server", stack.url, "--api-key", stack.key)

    picture("first/IMG_1.jpg"), picture("second/IMG_1.jpg")
    assert upscale("first").returncode == 0
    for words in (["second"], ["first", "--metadata", "all"]):
        run = upscale(*words)
        assert (run.returncode, "was not made from this picture" in run.stderr) == (1, True)
    assert is_enlarged("out/IMG_1-x4.jpg", "first/IMG_1.jpg", 4)
    assert upscale("second", "--overwrite").returncode == 0
    Path("second").rename("moved")
    assert "1 already there" in upscale("moved").stderr
    assert upscale("first").returncode == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_rerun_continues_where_the_last_stopped(hdanet, picture, number):
    picture("in/a.png"), picture("in/b.png", (500, 400))
    words = ["upscale", "in", "-o", "out", "-s", "2"]
    with subprocess.Popen([*HDANET, *words]) as first:
        eventually(lambda: Path("out/a-x2.png").exists(), 120, 0.005)
        first.send_signal(number)
    assert first.returncode in (130, -signal.SIGKILL)
    assert "1 enlarged, 1 already there" in hdanet(*words).stderr
    assert tree("out").keys() == {"a-x2.png", "b-x2.png"}


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["a.png", "-o", "out", "--scale", "17"], "scale must be a number from 1 to 16"),
        (["absent.png", "-o", "out"], "absent.png: No such file"),
        (["a.png", "a.png", "-o", "b.png"], "give a folder"),
        (["a.png", "-o", "b.bmp"], "cannot be saved as '.bmp'"),
        (["a.png", "-o", "b.pdf"], "cannot be saved as '.pdf'"),
        (["a.png", "-o", "-"], "standard output"),
        (["a.png", "-o", "b.png", "--format", "jpg"], "The format is jpeg"),
        (["empty", "-o", "out"], "no picture in empty"),
        (["a.png", "-o", "a.png/out"], "a.png: "),
    ],
)
def test_mistakes_are_explained(hdanet, picture, words, reason):
    picture("a.png")
    Path("empty").mkdir()
    run = hdanet("upscale", *words)
    assert run.returncode == 1
    assert reason in run.stderr
    assert "Traceback" not in run.stderr
    assert tree(".").keys() == {"a.png"}


def test_a_terminal_gets_a_progress_bar(picture):
    picture("a.png")
    reader, terminal = pty.openpty()
    subprocess.run([*HDANET, "upscale", "a.png", "-o", "out"], stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    with open(reader, "rb", buffering=0) as screen:  # noqa: PTH123 (a descriptor)
        assert b"0 of 1" in screen.read(65536)


def test_a_full_queue_is_waited_out_and_the_server_is_left_clean(hdanet, picture, stack, monkeypatch):
    for index in range(12):
        picture(f"in/{index}.png", (160, 160))
    monkeypatch.setenv("HDANET_API_KEY", stack.key)
    assert hdanet("upscale", "in", "-o", "out", "-s", "2", "-j", "12", "--server", stack.url).returncode == 0
    assert all(is_enlarged(f"out/{index}-x2.png", f"in/{index}.png", 2) for index in range(12))
    assert "429" in stack.gateways[0].log
    eventually(lambda: not stack.files())


def test_a_wrong_key_or_address_is_said_once(hdanet, picture, stack):
    picture("in/a.png"), picture("in/b.png")
    for url, reason in [
        (stack.url, "--api-key"),
        (f"{stack.url}/v1", "without /v1"),
        (f"127.0.0.1:{free_port()}", "cannot be reached"),
    ]:
        run = hdanet("upscale", "in", "-o", "out", "--server", url, "--api-key", "wrong")
        assert run.returncode == 1
        assert len(run.stderr.splitlines()) == 1
        assert reason in run.stderr
    assert not tree("out")


def test_a_batch_can_keep_its_names_and_names_what_it_cannot_read(upscale, picture):
    picture("in/a.png"), picture("in/a.bmp"), picture("in/sub/b.jpg", (16, 24))
    Path("in/logo.svg").write_text("<svg/>")
    done = upscale("in", "-o", "out", "--width", "60", "--height", "60", "--keep-names")
    assert (done.returncode, sorted(tree("out"))) == (0, ["a-bmp.png", "a-png.png", "sub/b.jpg"])
    assert "logo.svg: Passed over: it is an SVG drawing, which is not read." in done.stderr
    with Image.open("out/sub/b.jpg") as result:
        assert result.size == (40, 60)
    assert "3 already there" in upscale("in", "-o", "out", "--width", "60", "--height", "60", "--keep-names").stderr
    before = tree("in")
    assert "never overwritten" in upscale("in/sub", "-o", "in/sub", "--keep-names", "--overwrite").stderr
    assert tree("in") == before
