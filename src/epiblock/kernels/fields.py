"""Read back the fields of lines that we wrote."""

import math

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.text import Bytes, Offsets
from epiblock.runtime.jit import kernel

_POWERS = np.array([float(f"1e{power}") for power in range(23)])  # Each is exact.
_TAB, _ZERO, _NINE, _POINT, _MINUS, _E, _I = b"\t09.-ei"


@kernel
def narrow_to_field(buffer: Bytes, before: int, after: int, starts: Offsets, ends: Offsets) -> None:
    """Shrink each line to the field with `before` tabs on its left and `after` on its right."""
    for k in range(starts.size):
        start, end = starts[k], ends[k]
        if before <= after:
            tabs = 0
            while tabs < before and start < end:
                tabs += buffer[np.uint64(start)] == _TAB
                start += 1
            stop = start
            while stop < end and buffer[np.uint64(stop)] != _TAB:
                stop += 1
            starts[k], ends[k] = start, stop
        else:
            tabs = 0
            while tabs < after and start < end:
                end -= 1
                tabs += buffer[np.uint64(end)] == _TAB
            stop = end
            while stop > start and buffer[np.uint64(stop - 1)] != _TAB:
                stop -= 1
            starts[k], ends[k] = stop, end


@kernel
def read_floats(
    buffer: Bytes, starts: Offsets, ends: Offsets, logarithms: bool, out: NDArray[np.float64]
) -> None:
    """The inverse of `write_floats` and `write_integers`. NA gives NaN."""
    for k in range(starts.size):
        at, end = starts[k], ends[k]
        sign = 1.0
        if at < end and buffer[at] == _MINUS:
            sign, at = -1.0, at + 1
        if at == end or not _ZERO <= buffer[at] <= _NINE:
            out[k] = sign * math.inf if at < end and buffer[at] == _I else math.nan
            continue
        digits, exponent, past_point = 0, 0, 0
        while at < end and buffer[np.uint64(at)] != _E:
            if buffer[np.uint64(at)] == _POINT:
                past_point = 1
            else:
                digits = 10 * digits + (int(buffer[np.uint64(at)]) - _ZERO)
                exponent -= past_point
            at += 1
        written = 0
        for place in range(at + 2, end):
            written = 10 * written + (int(buffer[place]) - _ZERO)
        exponent += -written if at + 1 < end and buffer[at + 1] == _MINUS else written
        if abs(exponent) < _POWERS.size:
            value = digits * _POWERS[exponent] if exponent > 0 else digits / _POWERS[-exponent]
            out[k] = math.log(sign * value) if logarithms else sign * value
        elif logarithms:
            out[k] = math.log(sign * digits) + exponent * math.log(10.0)
        else:
            half = exponent // 2  # One power of ten could be out of range when the value is not.
            out[k] = sign * digits * 10.0 ** float(half) * 10.0 ** float(exponent - half)


@kernel
def step_up(
    log_p: NDArray[np.float64], before: int, tests: int, ceiling: float, log_q: NDArray[np.float64]
) -> float:
    """Benjamini-Hochberg for a sorted stretch of p-values, which follows `before` smaller ones.

    `ceiling` is the log q of the next larger p-value. Returns that of this stretch's smallest.
    """
    for k in range(log_p.size - 1, -1, -1):
        if math.isnan(log_p[k]):
            log_q[k] = math.nan
        else:
            ceiling = min(ceiling, log_p[k] + math.log(tests / (before + k + 1)))
            log_q[k] = ceiling
    return ceiling
