"""Random numbers that depend on the seed and on what they are for."""

import zlib

import numpy as np


def stream(seed: int, purpose: str, *numbers: int) -> np.random.Generator:
    """Purposes share no numbers, so genotypes and a phenotype from one seed are independent."""
    key = zlib.crc32(purpose.encode()), *numbers
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
