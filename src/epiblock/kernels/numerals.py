"""Numbers as text. Number k is written at `out[k * SLOT:]`, and ends at `ends[k]`."""

import math

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.text import Bytes, Offsets
from epiblock.runtime.jit import helper, inline, kernel

SLOT = 24
MISSING_INTEGER = np.iinfo(np.int64).min

_POWERS = np.array([float(f"1e{power}") for power in range(309)])
_ZERO, _POINT, _MINUS, _PLUS, _E = b"0.-+e"
_NA = tuple(b"NA")
_INF = tuple(b"inf")


@inline
def _write_na(out: Bytes, at: int) -> int:
    out[at], out[at + 1] = _NA
    return at + 2


@inline
def _write_digits(value: int, digits: int, out: Bytes, at: int) -> int:
    rest = np.uint64(value)
    for place in range(at + digits - 1, at - 1, -1):
        out[np.uint64(place)] = np.uint64(_ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return at + digits


@inline
def _write_integer(value: int, fewest_digits: int, out: Bytes, at: int) -> int:
    digits, limit = 1, 10
    while digits < 19 and value >= limit:
        digits += 1
        limit *= 10
    return _write_digits(value, max(digits, fewest_digits), out, at)


@kernel
def write_integers(values: NDArray[np.int64], out: Bytes, ends: Offsets) -> None:
    for k in range(values.size):
        at = k * SLOT
        if values[k] == MISSING_INTEGER:
            ends[k] = _write_na(out, at)
        else:
            out[at] = _MINUS
            ends[k] = _write_integer(abs(values[k]), 1, out, at + (values[k] < 0))


@helper
def _write_significant(scaled: float, exponent: int, out: Bytes, at: int) -> int:
    """Write `scaled` x 10^(exponent - 5), with `scaled` in 1e5..1e6, as C's %g does."""
    mantissa = int(np.rint(scaled))
    if mantissa >= 1_000_000:
        mantissa, exponent = 100_000, exponent + 1
    plain = -4 <= exponent < 6
    before_point = exponent + 1 if plain else 1
    if before_point <= 0:
        out[at], out[at + 1] = _ZERO, _POINT
        at = _write_digits(mantissa, 6 - before_point, out, at + 2)
    else:
        _write_digits(mantissa, 6, out, at + 1)
        for place in range(at, at + before_point):
            out[place] = out[place + 1]
        out[at + before_point] = _POINT
        at += 7
    while out[at - 1] == _ZERO:
        at -= 1
    if out[at - 1] == _POINT:
        at -= 1
    if plain:
        return at
    out[at], out[at + 1] = _E, _MINUS if exponent < 0 else _PLUS
    return _write_integer(abs(exponent), 2, out, at + 2)


@inline
def _scale(value: float, power: int) -> float:
    if power > 308:
        return value * 1e100 * _POWERS[power - 100]
    return value * _POWERS[power] if power >= 0 else value / _POWERS[-power]


@kernel
def write_floats(values: NDArray[np.float64], logarithms: bool, out: Bytes, ends: Offsets) -> None:
    """Write six significant digits; with `logarithms`, of exp(value), however small that is."""
    for k in range(values.size):
        at, value = k * SLOT, values[k]
        if logarithms and -1e15 < value < -700:
            decimal = value / math.log(10.0)
            exponent = math.floor(decimal)
            ends[k] = _write_significant(10.0 ** (decimal - exponent + 5), exponent, out, at)
            continue
        if logarithms:
            value = math.exp(value)
        if value < 0:
            out[at] = _MINUS
            at, value = at + 1, -value
        if math.isnan(value):
            ends[k] = _write_na(out, at)
        elif value == 0:
            ends[k] = _write_digits(0, 1, out, at)
        elif math.isinf(value):
            out[at], out[at + 1], out[at + 2] = _INF
            ends[k] = at + 3
        else:
            # The binary exponent gives the decimal one, or one less, without a logarithm.
            exponent = math.floor((math.frexp(value)[1] - 1) * math.log10(2.0))
            if _scale(value, 5 - exponent) >= 1e6:
                exponent += 1
            ends[k] = _write_significant(_scale(value, 5 - exponent), exponent, out, at)
