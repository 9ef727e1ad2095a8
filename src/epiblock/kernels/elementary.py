"""exp and log of float64 vectors, accurate to a few units in the last place on every CPU."""

import math
from typing import Any

import numpy as np

from epiblock.kernels.simd import convert, fma, reinterpret
from epiblock.runtime.jit import inline

_LOG2_HIGH, _LOG2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # Adding this leaves the nearest integer in the low bits.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inline
def exp(x: Any) -> Any:
    """Arguments beyond +-300 are clamped, so that squares of the result stay finite."""
    x = min(max(x, -300.0), 300.0)
    shifted = fma(x, 1 / math.log(2.0), _ROUNDER)
    twos = shifted - _ROUNDER
    rest = fma(twos, -_LOG2_LOW, fma(twos, -_LOG2_HIGH, x))
    series = rest * 0.0
    for coefficient in _EXP_SERIES:
        series = fma(series, rest, coefficient)
    scaled = reinterpret(series, np.int64) + (reinterpret(shifted, np.int64) << 52)
    return reinterpret(scaled, np.float64)


@inline
def log(x: Any) -> Any:
    """For positive, normal arguments."""
    bits = reinterpret(x, np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = reinterpret(bits - (twos << 52), np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = square * 0.0
    for coefficient in _ATANH_SERIES:
        series = fma(series, square, coefficient)
    return fma(convert(convert(twos, np.int32), np.float64), math.log(2.0), series * ratio)
