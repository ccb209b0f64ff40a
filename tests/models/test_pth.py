"""PyTorch files in the format from before version 1.6, which torch itself reads only by running their code."""

import io
import os
import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hdanet import pth
from hdanet.models.catalogue import Catalogue
from hdanet.settings import EngineSettings
from tests.models.samples import compact

WHOLE = torch.arange(24.0).view(4, 6)
CONTENT = {"params": {"turned": WHOLE.T, "part": WHOLE[1:, 2::2], "half": WHOLE.half(), "count": torch.tensor(7)}}


def old(content):
    torch.save(content, file := io.BytesIO(), _use_new_zipfile_serialization=False)
    return file.getvalue()


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("pth") / "old.pth"
    return lambda data: (path.write_bytes(data), pth.load(path))[1]


def test_tensors_come_back_as_they_were_saved(load):
    content = CONTENT | {"parameter": torch.nn.Parameter(WHOLE.bfloat16()), "empty": torch.empty(0), "epoch": 3}
    torch.testing.assert_close(load(old(content)), content, rtol=0, atol=0)


def test_such_a_model_is_served(tmp_path):
    (tmp_path / "old.pth").write_bytes(old(compact(2, 2).state_dict()))
    assert Catalogue(EngineSettings(models_dir=tmp_path)).find("old").scales == (2,)


def test_its_code_does_not_run(load, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for data in (old({"params": Trap()}), pickle.dumps(Trap())):
        with pytest.raises(pickle.UnpicklingError):
            load(data)
    assert not (tmp_path / "ran").exists()


@given(st.floats(0, 0.999))
def test_a_file_that_is_cut_anywhere_is_refused(load, share):
    data = old(CONTENT)
    with pytest.raises((EOFError, pickle.UnpicklingError)):
        load(data[: int(share * len(data))])
