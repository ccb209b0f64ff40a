"""libvips, loaded on first use. Callers name a loader, so that the content of a file never chooses one."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


@cache
def images() -> Any:
    """The class `pyvips.Image`."""
    import pyvips

    pyvips.cache_set_max(0)  # No operation is ever repeated, and the cache would keep users' pictures alive.
    return pyvips.Image


def load(loader: str, data: bytes, **options: Any) -> Any:
    # Without fail_on, what cannot be decoded comes out black.
    return getattr(images(), f"{loader}load_buffer")(data, **{"access": "sequential", "fail_on": "error", **options})


def to_array(image: Any) -> NDArray[Any]:
    return np.reshape(image.numpy(), (image.height, image.width, image.bands))


def attach(image: Any, name: str, data: bytes) -> None:
    import pyvips

    image.set_type(pyvips.GValue.blob_type, name, data)
