"""Make and save figures, without pyplot, a display or TeX markup in users' text."""

import io
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from epiblock.output import files
from epiblock.runtime.errors import UsageError

FORMATS = ("png", "pdf", "svg", "jpg", "jpeg")

matplotlib.rcParams.update(
    {
        "text.parse_math": False,
        "text.usetex": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "font.size": 9,
        "svg.hashsalt": "epiblock",
    }
)


def check_figure_name(path: Path) -> None:
    """Call this before the work starts."""
    if path.suffix.lower().lstrip(".") not in FORMATS:
        raise UsageError(f"--plot {path} must end in .png, .pdf, .svg or .jpg.")


def new_figure(width: float, height: float) -> Figure:
    """A figure of this size in inches."""
    return Figure((width, height), dpi=130, layout="constrained")


def save_figure(figure: Figure, path: Path) -> None:
    kind = path.suffix.lower().lstrip(".")
    # Without a date, equal results give equal files.
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
    # Some image writers miss a short write, so they never get the file itself.
    image = io.BytesIO()
    figure.savefig(image, format=kind, metadata=undated)
    with files.open_output(path) as sink:
        sink.write(image.getvalue())
