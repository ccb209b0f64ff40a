"""The built wheel, outside the checkout."""

import io
import subprocess
import sys
import zipfile

from PIL import Image

from tests.manual import ROOT
from tests.stack import Stack


def test_the_wheel_alone_serves_a_job(picture, tmp_path):
    source, site = picture("a.jpg"), tmp_path / "site"
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("hdanet-*.whl"))) as wheel:
        wheel.extractall(site)
    packages = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert packages == {"hdanet", "hdanet_cli", "hdanet_jobs", "hdanet_service", "hdanet_worker"}
    assert len(list(site.glob("hdanet/weights/*.safetensors"))) == 16

    with Stack(tmp_path / "stack") as stack:
        stack.env["PYTHONPATH"] = str(site)  # ahead of the checkout, which is installed too
        where = [sys.executable, "-c", "import hdanet; print(hdanet.__file__)"]
        assert subprocess.check_output(where, env=stack.env, text=True).startswith(str(site))
        stack.serve()
        response = stack.client.post("/v1/upscale", content=source.read_bytes(), headers={"Accept": "image/*"})
        assert Image.open(io.BytesIO(response.content)).size == (96, 64)
        assert stack.client.get("/").is_success
