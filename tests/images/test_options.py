import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdanet.errors import InvalidOption
from hdanet.options import Options


@pytest.mark.parametrize(
    ("name", "spelling", "value"),
    [
        *(("scale", text, 3) for text in (3, 3.0, "3", " x3 ", "3X", "×3", "3.0", "3.0x")),
        ("scale", "x2.5", 2.5),
        ("width", "2000 px", 2000),
        ("scale", "", 4),
        ("scale", None, 4),
        ("model", " Photo", "photo"),
        ("model", "4", "4"),
        ("strength", " 0.504", 0.5),
        ("strength", 0, 0),
        ("strength", "", None),
        ("output_format", "JPG", "jpeg"),
        ("output_format", "tif\n", "tiff"),
        ("output_quality", " 80.0", 80),
        ("output_quality", "", None),
        ("metadata", "None", "none"),
    ],
)
def test_spellings(name, spelling, value):
    assert getattr(Options.parse({name: spelling}), name) == value


@pytest.mark.parametrize(
    ("values", "message"),
    [
        *(({"scale": value}, "scale must be a number from 1 to 16") for value in ("0.5", 17, "1,5", "inf")),
        *(({"width": value}, "width must be a whole number of pixels") for value in (0, "-3", 10.5, 10**7)),
        ({"scale": 4, "height": 100}, "take the place of scale"),
        ({"scale": "x2x"}, "not 'x2x'"),
        ({"output_format": "bmp"}, "auto, png, jpeg, webp, avif, jxl, tiff, gif, tga, not 'bmp'"),
        *(({"strength": value}, "strength must be a number from 0 to 1") for value in (1.5, -1, "nan", "50%", True)),
        ({"strength": 0.5, "model": "clean"}, "strength belongs to the model restore, and the model is 'clean'"),
        ({"output_quality": 0}, "from 1 to 100, not 0"),
        ({"output_quality": True}, "from 1 to 100, not True"),
        ({"format": "png"}, "Unknown option 'format': the options are scale, width, height"),
    ],
)
def test_a_fault_names_the_option_the_value_and_what_is_allowed(values, message):
    with pytest.raises(InvalidOption, match=message):
        Options.parse(values)


@given(st.sampled_from(list(Options.model_fields)) | st.text(), st.text() | st.floats() | st.lists(st.integers()))
def test_anything_else_is_a_one_line_invalid_option(name, value):
    with pytest.raises(InvalidOption) as caught:
        Options.parse({name: [value, "\n" * 500]})
    assert "\n" not in str(caught.value)
    assert len(str(caught.value)) < 250


@pytest.mark.parametrize(("module", "absent"), [("options", "numpy"), ("pipeline", "torch")])
def test_imports_are_light(module, absent):
    subprocess.run(
        [sys.executable, "-c", f"import sys, hdanet.{module}; assert {absent!r} not in sys.modules"], check=True
    )
