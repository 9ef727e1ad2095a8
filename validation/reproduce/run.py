"""Rerun both papers' experiments, and write docs/reproduction.md.

`--resume` keeps the experiments that an earlier run finished.
"""

import re
import textwrap

import epitag_page
import epitag_runs
import svm_page
import svm_runs
from common import ROOT, measured

OPENING = """# The two papers, reproduced

`make reproduce` writes this page's figures, tables and verdicts from runs with fixed seeds. Nothing
is tuned to match. It needs no data beyond `sample_data/`, and took {minutes:.0f} minutes of CPU
time on one thread. `make reproduce RESUME=1` keeps the experiments that an earlier run left under
`build/`.

In short, neither paper's main claim holds up here. EpiTag as published has less power than testing
every pair, except on the smallest scenario. Our variant of it gains a little on the paper's
scenarios, and loses on real genes. The block-regularised SVM is not the most accurate of the six
classifiers, and most of the SNPs that it selects are not significant.

Published values are those that the papers give as numbers; where they give only a figure, we check
what their text says of it. A difference is in percentage points, ± its standard error. A claim that
one method is better *holds* if a paired t-test at 0.05 says so in every setting, and *fails* if it
says the opposite in any. Otherwise it holds *partly*, or is *not seen*.
"""


def wrapped(page):
    """Refill the prose, whose lines the numbers have left ragged."""
    parts = [part.strip() for part in re.split(r"\n\n+", page.strip())]
    options = {"width": 100, "break_on_hyphens": False, "break_long_words": False}
    return "\n\n".join(
        part if part[0] in "#|!" else textwrap.fill(" ".join(part.split()), **options)
        for part in parts
    )


if __name__ == "__main__":
    tagging = [measured(experiment) for experiment in epitag_runs.EXPERIMENTS]
    classifiers = [measured(svm_runs.classifiers, rate) for rate in svm_runs.RATES]
    sections = [
        OPENING.format(minutes=sum(seconds for _, seconds in tagging + classifiers) / 60),
        epitag_page.section(*(result for result, _ in tagging)),
        svm_page.section({rate: fits for rate, (fits, _) in zip(svm_runs.RATES, classifiers)}),
    ]
    (ROOT / "docs" / "reproduction.md").write_text(wrapped("\n\n".join(sections)) + "\n")
