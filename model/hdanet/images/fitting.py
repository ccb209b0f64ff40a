"""Makes a frame into what the output format can hold, before it is enlarged, while it is small."""

from dataclasses import replace

import numpy as np

from hdanet.images.alpha import flatten_on_white
from hdanet.images.colour import describe_by_profile, to_srgb
from hdanet.images.formats import FORMATS
from hdanet.images.picture import Frame
from hdanet.images.planning import Plan
from hdanet.samples import peak, with_bits, with_colours


def fit_to_format(frame: Frame, plan: Plan) -> Frame:
    target, header = FORMATS[plan.format], plan.header
    # A TIFF's pages are their own pictures; an animation's frames share one layout.
    shared = not target.unlike_pages
    frame = with_depth(frame, plan.bits if shared else frame.colour.itemsize * 8)
    frame = describe_by_profile(frame, png=plan.format == "png")
    # libvips writes a deep AVIF as RGB.
    stays_grey = not shared or (target.grey and header.grey and not (plan.format == "avif" and plan.bits == 16))
    # AVIF's decoders hand grey over as RGB, which a grey profile no longer fits.
    if not target.profile or (frame.colour.shape[2] == 1 and (not stays_grey or plan.format == "avif")):
        frame = to_srgb(frame)
    if not stays_grey:
        frame = replace(frame, colour=with_colours(frame.colour, 3))
    if not target.alpha:
        frame = flatten_on_white(frame)
    elif shared and header.alpha and frame.alpha is None:
        frame = replace(frame, alpha=np.full_like(frame.colour[..., :1], peak(frame.colour)))
    # Every viewer plays such a GIF at ten frames a second, and its author has relied on that.
    if header.format == "gif" != plan.format and frame.description.milliseconds <= 10:
        frame = replace(frame, description=replace(frame.description, milliseconds=100))
    return frame


def with_depth(frame: Frame, bits: int) -> Frame:
    alpha = None if frame.alpha is None else with_bits(frame.alpha, bits)
    return Frame(with_bits(frame.colour, bits), alpha, frame.description)
