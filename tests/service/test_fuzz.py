"""Whatever comes in, the answer is one that the OpenAPI document describes: never a 500, and never none."""

import random
import re
import subprocess
import sys

import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openapi_spec_validator import validate

from tests.service.helpers import WAIT, picture, post, submit

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis(service, tmp_path):
    job = submit(service, headers=WAIT)[-32:]
    (tmp_path / "schemathesis.toml").write_text(
        f'[[operations]]\ninclude-operation-id = ["get_job", "get_result"]\nparameters = {{ id = "{job}" }}\n'
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json", "--checks", CHECKS]
    command += ["--seed", "1", "--max-examples", "25", "--phases", "examples,coverage,fuzzing"]
    command += ["--request-timeout", "30", "--suppress-health-check", "all", "--generation-database", "none"]
    run = subprocess.run(command, cwd=tmp_path, env=service.env | {"NO_PROXY": "*"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "Tested: 12" in run.stdout


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF"])
def test_mutated_images(service, format):
    pillow_heif.register_heif_opener()
    sound, chance = picture(24, 16, format), random.Random(format)
    for _ in range(25):
        data = bytearray(sound)
        at = chance.randrange(min(len(data), chance.choice([40, 200, 10_000])))
        harm = chance.choice(["flip", "flip", "extreme", "cut", "insert"])
        if harm == "flip":
            data[at] ^= 1 << chance.randrange(8)
        elif harm == "extreme":
            data[at : at + 4] = chance.choice([b"\xff\xff\xff\xff", b"\0\0\0\0", b"\x7f\xff\xff\xff"])
        elif harm == "cut":
            del data[at + 1 :]
        else:
            data[at:at] = chance.randbytes(9)
        reply = post(service, bytes(data), scale=2)
        if reply.status_code != 202:
            assert reply.status_code in (415, 422), (harm, at, reply.text)
            continue
        job = reply.json()
        if job["input"]["width"] * job["input"]["height"] < 50_000:  # A size that grew is slow, but no fault.
            job = service.client.get(job["urls"]["get"], headers=WAIT).json()
            outcome = job["error"]["code"] if job["error"] else job["status"]
            assert outcome in ("succeeded", "damaged_image"), (harm, at, job)
        service.client.delete(job["urls"]["get"])


PART = st.sampled_from(
    [
        b"--b\r\n",
        b"\r\n--b\r\n",
        b"\r\n--b--\r\n",
        b"\r\n",
        b'Content-Disposition: form-data; name="image"; filename="\xff\\"\x00"\r\n\r\n',
        b"Content-Disposition: form-data; name=scale\r\n\r\n",
        b"content-disposition: ;;=;name\r\n\r\n",
        picture(4, 4),
    ]
)


@settings(max_examples=100)
@given(st.lists(PART | st.binary(max_size=5), max_size=8))
def test_mangled_forms(service, parts):
    reply = post(service, b"--b\r\n" + b"".join(parts), {"Content-Type": "multipart/form-data; boundary=b"})
    assert reply.status_code in (202, 400, 415, 422)


def test_the_document_is_complete_and_its_page_needs_no_other_site(service):
    document = service.client.get("/openapi.json").json()
    validate(document)
    example = document["components"]["schemas"]["Job"]["examples"][0]
    job = post(service, headers=WAIT).json()
    assert example.keys() == job.keys()
    assert example["metrics"].keys() == job["metrics"].keys()
    links = re.findall(r'(?:src|href)="(.*?)"', service.client.get("/docs").text)
    assert len(links) == 3
    assert all(link.startswith("/swagger/") and service.client.get(link).is_success for link in links)
