"""The parts of `hdanet upscale`."""
