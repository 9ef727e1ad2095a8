"""Random numbers that depend on the seed and on what they are for."""

import zlib

import numpy as np


def stream(seed: int, purpose: str, *numbers: int) -> np.random.Generator:
    """Shares no numbers with another purpose, nor with a user's own `default_rng(seed)`."""
    key = zlib.crc32(purpose.encode()), *numbers
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
