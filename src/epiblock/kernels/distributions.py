"""Upper tails of chi-square and F, as natural logs so that none underflows."""

import math

from epiblock.runtime.jit import helper, kernel


@helper
def log_chi_square_tail(value: float, df: int) -> float:
    """For 1 to 4 degrees of freedom."""
    half = value / 2
    if df % 2 == 0:
        return -half + (math.log1p(half) if df == 4 else 0.0)
    root = math.sqrt(half)
    if half < 600:
        scaled_erfc = math.erfc(root) * math.exp(half)
    else:
        step = 1 / value
        scaled_erfc = (1 - step * (1 - 3 * step * (1 - 5 * step))) / (root * math.sqrt(math.pi))
    return math.log(scaled_erfc + (2 * root / math.sqrt(math.pi) if df == 3 else 0.0)) - half


@kernel
def chi_square_threshold(log_p: float, df: int) -> float:
    """A value just under the one whose upper tail is exp(log_p)."""
    low, high = 0.0, 100 - 3 * log_p
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if log_chi_square_tail(middle, df) > log_p else (low, middle)
    return low


@helper
def log_f_tail(value: float, df: float, residual_df: float) -> float:
    if value <= 0:
        return 0.0
    a, b = residual_df / 2, df / 2
    odds = df * value / residual_df
    log_x = -math.log1p(odds)
    if b == 1 or b == 2:
        return a * log_x + (math.log1p(a * odds / (1 + odds)) if b == 2 else 0.0)
    front = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    front += (a + b) * log_x + b * math.log(odds)
    if 1 / (1 + odds) < (a + 1) / (a + b + 2):
        return front + math.log(_beta_fraction(a, b, 1 / (1 + odds)) / a)
    return math.log1p(-math.exp(front) * _beta_fraction(b, a, odds / (1 + odds)) / b)


@helper
def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22)."""
    value = 1 / (1 - (a + b) * x / (a + 1))
    earlier_top = earlier_bottom = value
    for m in range(1, 10_000):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        top, bottom = value + even * earlier_top, 1 + even * earlier_bottom
        scale = 1 / (bottom + odd)
        previous, value = value, (top + odd * value) * scale
        earlier_top, earlier_bottom = top * scale, bottom * scale
        if abs(value - previous) < 1e-11 * value:
            break
    return value
