"""A fitted model apart from its training set, and its file: versioned JSON."""

import json
import math
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from epiblock.output.files import open_output
from epiblock.runtime.errors import DataError
from epiblock.study.tables import describe, read_lines

FORMAT, VERSION = "epiblock brsvm model", 1


@dataclass(frozen=True)
class VariantWeight:
    chr: str
    bp: int
    id: str
    a1: str  # The counted allele.
    a2: str
    mean: float  # Of the training samples' counts. It stands in for a missing call.
    weight: float


@dataclass(frozen=True)
class CovariateWeight:
    name: str
    level: str | None  # Of a text covariate, each of whose levels is listed.
    weight: float


@dataclass(frozen=True)
class Model:
    """A sample's score is the intercept plus each weight times its count or value."""

    is_status: bool
    loss: str
    penalty: str
    strength: float
    gap: float
    intercept: float
    covariates: list[CovariateWeight]
    variants: list[VariantWeight]


def save_model(model: Model, path: Path) -> None:
    with open_output(path) as sink:
        content = {"format": FORMAT, "version": VERSION} | asdict(model)
        sink.write(json.dumps(content, indent=1).encode() + b"\n")


def load_model(path: Path) -> Model:
    try:
        content = json.loads("".join(line for _, line in read_lines(path)))
        if content["format"] != FORMAT:
            raise ValueError
        if content["version"] != VERSION:
            raise DataError(
                f"{describe(path)} is a model of format {content['version']}, and this release "
                f"reads format {VERSION}. Upgrade epiblock."
            )
        for name, kind in (("covariates", CovariateWeight), ("variants", VariantWeight)):
            content[name] = [_checked(kind, entry) for entry in content[name]]
        model: Model = _checked(Model, content)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise DataError(
            f"{describe(path)} is damaged, or is not a model. Write one with brsvm --save."
        ) from error
    return model


def _checked(kind: Any, content: dict[str, Any]) -> Any:
    for field in fields(kind):
        value = content[field.name]
        expected: Any = getattr(field.type, "__origin__", field.type)
        if not (math.isfinite(value) if expected is float else isinstance(value, expected)):
            raise ValueError
    return kind(*(content[field.name] for field in fields(kind)))
