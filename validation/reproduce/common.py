"""What both papers' sections share: folders, commands, figures and Markdown."""

import io
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from PIL import Image
from scipy.stats import t as student

ROOT = Path(__file__).parents[2]
WORK = ROOT / "build" / "reproduce"
FIGURES = ROOT / "docs" / "reproduction"
WORK.mkdir(parents=True, exist_ok=True)
FIGURES.mkdir(exist_ok=True)


def epiblock(*arguments):
    """Run a command, and return its table."""
    print("epiblock", *arguments, file=sys.stderr, flush=True)
    command = [sys.executable, "-m", "epiblock", *map(str, arguments), "--quiet", "--threads", "1"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return pd.read_csv(io.StringIO(printed), sep="\t") if printed else None


def measured(experiment, *arguments):
    """An experiment's result and CPU seconds. They are saved, for a run with `--resume`."""
    saved = WORK / f"{'_'.join([experiment.__name__, *arguments])}.pickle"
    if "--resume" not in sys.argv or not saved.exists():
        before = sum(os.times()[:4])
        result = experiment(*arguments)
        saved.write_bytes(pickle.dumps((result, sum(os.times()[:4]) - before)))
    return pickle.loads(saved.read_bytes())


def figure_link(figure, name, description):
    """Save a figure with few colours, which keeps it small, and return its Markdown."""
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png", dpi=100)
    image = Image.open(drawn).convert("RGB").quantize(96, Image.Quantize.FASTOCTREE)
    image.save(FIGURES / f"{name}.png", optimize=True)
    return f"![{description}]({FIGURES.name}/{name}.png)"


def markdown_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def verdict(holds):
    return "Holds" if holds else "**Fails**"


class Gain(NamedTuple):
    """The mean of paired differences between shares, in percentage points."""

    mean: float
    error: float
    replicates: int

    @classmethod
    def of(cls, differences):
        return cls(100 * differences.mean(), 100 * differences.sem(), len(differences))

    @property
    def sign(self):
        """0 unless Student's t-test finds a difference at 0.05."""
        margin = student.ppf(0.975, self.replicates - 1) * self.error
        return int(self.mean > margin) - int(self.mean < -margin)

    def __str__(self):
        return f"{self.mean:+.1f} ± {self.error:.1f}"


def gains_verdict(gains):
    """On a claim that all these gains are positive."""
    signs = {gain.sign for gain in gains}
    if signs == {0, 1}:
        return "Partly"
    return "**Not seen**" if signs == {0} else verdict(signs == {1})


def listed(values, style=""):
    return ", ".join(format(value, style) for value in values)
