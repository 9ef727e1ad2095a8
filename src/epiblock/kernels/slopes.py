"""P-values of simple regressions."""

from epiblock.kernels.distributions import log_f_tail
from epiblock.kernels.products import Floats
from epiblock.runtime.jit import kernel


@kernel
def slope_log_p(r2: Floats, samples: Floats, out: Floats) -> None:
    """The two-sided t-test of each slope, from its squared correlation; NaN stays NaN."""
    for k in range(r2.size):
        df = samples[k] - 2
        out[k] = log_f_tail(df * r2[k] / (1 - r2[k]), 1.0, df) if r2[k] >= 0 else r2[k]
