"""Pixels in, larger pixels out."""

from hdanet.engine.engine import Engine

__all__ = ["Engine"]
