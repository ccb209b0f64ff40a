"""An ICC profile for colour that a file describes by numbers: PNG's gamma and primaries, or H.273 code points."""

import struct
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_D50 = np.array([0.9642, 1.0, 0.8249])
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_D65 = (0.3127, 0.3290)
_SRGB = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
# H.273, table 2: x and y of white, red, green and blue. Those left out are sRGB's, or close to them.
_PRIMARIES = {
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    12: (*_D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
}
# H.273, table 3. Browsers show the video curves as sRGB's.
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
_ADOBE = "Compatible with Adobe RGB (1998)"
_PQ, _HLG = 16, 18
_SIGNAL = np.linspace(0, 1, 1024)


def is_srgb(primaries: int, transfer: int) -> bool:
    return primaries not in _PRIMARIES and transfer not in (*_GAMMAS, _PQ, _HLG)


def from_code_points(primaries: int, transfer: int, *, grey: bool) -> bytes | None:
    """None for sRGB. Viewers that know HDR read the profile's cicp tag; the others get a tone-mapped curve."""
    if is_srgb(primaries, transfer):
        return None
    if transfer in (_PQ, _HLG):
        cicp = b"cicp" + bytes([0, 0, 0, 0, primaries, transfer, 0, 1])
        return _profile(_PRIMARIES.get(primaries, _SRGB), _table(_tone_mapped(transfer)), grey, {b"cicp": cicp})
    return _profile(_PRIMARIES.get(primaries, _SRGB), _curve(_GAMMAS.get(transfer)), grey, {})


def adobe_rgb() -> bytes:
    return _profile((*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), _curve(563 / 256), False, {b"desc": _text(_ADOBE)})


def from_png_chunks(chunks: Mapping[bytes, bytes], *, grey: bool) -> bytes | None:
    """None for sRGB, which is also what a gamma of 2.2 means in practice, and for numbers that make no sense."""
    if b"sRGB" in chunks:
        return None
    gamma = 1e5 / (int.from_bytes(chunks.get(b"gAMA", b"")) or 45455)
    points = [n / 1e5 for n in struct.unpack(">8I", chunks[b"cHRM"])] if b"cHRM" in chunks else _SRGB
    usual_curve = abs(gamma - 2.2) < 0.03
    if (usual_curve and (grey or np.allclose(points, _SRGB, atol=0.002))) or not 0.1 <= gamma <= 10:
        return None
    try:
        with np.errstate(all="raise"):
            return _profile(points, _curve(None if usual_curve else gamma), grey, {})
    except (FloatingPointError, np.linalg.LinAlgError, struct.error):
        return None


def _tone_mapped(transfer: int) -> Floats:
    if transfer == _PQ:  # SMPTE ST 2084, relative to a paper white of 203 cd/m²
        root = _SIGNAL ** (1 / 78.84375)
        light = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125) * 1e4 / 203
    else:  # ITU-R BT.2100, on a display of 1000 cd/m²
        scene = np.where(
            _SIGNAL <= 0.5, _SIGNAL**2 / 3, (np.exp((_SIGNAL - 0.55991073) / 0.17883277) + 0.28466892) / 12
        )
        light = scene**1.2 * 1000 / 203
    return np.where(light < 0.5, light, 1 - 0.25 / np.maximum(light, 0.5))


def _fixed(values: Sequence[float] | Floats) -> bytes:
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def _curve(gamma: float | None) -> bytes:
    """A power law, or without one sRGB's curve."""
    if gamma:
        return b"para" + struct.pack(">IHH", 0, 0, 0) + _fixed([gamma])
    return b"para" + struct.pack(">IHH", 0, 3, 0) + _fixed([2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045])


def _table(light: Floats) -> bytes:
    return b"curv" + struct.pack(">II", 0, len(light)) + np.rint(light * 65535).astype(">u2").tobytes()


def _text(text: str) -> bytes:
    return b"mluc" + struct.pack(">3I4s2I", 0, 1, 12, b"enUS", 2 * len(text), 28) + text.encode("utf-16-be")


def _profile(points: Sequence[float], curve: bytes, grey: bool, rgb_tags: Mapping[bytes, bytes]) -> bytes:
    """A display profile of ICC.1:2022, with its colours adapted to D50."""
    xyz = np.array([(x, y, 1 - x - y) for x, y in zip(points[::2], points[1::2], strict=True)]).T
    white, primaries = xyz[:, 0] / xyz[1, 0], xyz[:, 1:]
    adaptation = np.linalg.solve(_BRADFORD, np.diag((_BRADFORD @ _D50) / (_BRADFORD @ white)) @ _BRADFORD)
    tags = {
        b"desc": _text("Colour space of the original"),
        b"cprt": _text("No copyright"),
        b"wtpt": b"XYZ \0\0\0\0" + _fixed(_D50),
        b"chad": b"sf32\0\0\0\0" + _fixed(adaptation.ravel()),
    }
    if grey:
        tags[b"kTRC"] = curve
    else:
        tags |= rgb_tags
        colorants = adaptation @ (primaries * np.linalg.solve(primaries, white))
        for letter, colorant in zip((b"r", b"g", b"b"), colorants.T, strict=True):
            tags |= {letter + b"XYZ": b"XYZ \0\0\0\0" + _fixed(colorant), letter + b"TRC": curve}
    start = 132 + 12 * len(tags)
    index, body = struct.pack(">I", len(tags)), b""
    for name, value in tags.items():
        index += struct.pack(">4sII", name, start + len(body), len(value))
        body += value + bytes(-len(value) % 4)
    kind = b"mntr" + (b"GRAY" if grey else b"RGB ") + b"XYZ "
    header = struct.pack(">I4xI12s3H6x4s28x", start + len(body), 0x04400000, kind, 2000, 1, 1, b"acsp") + _fixed(_D50)
    return header.ljust(128, b"\0") + index + body
