"""--parallel K N, for the commands that split into shards."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from epiblock import __version__
from epiblock.cli.command import Resources, current_context, field_names
from epiblock.runtime.errors import UsageError

if TYPE_CHECKING:
    from epiblock.output.shards import Shard
    from epiblock.study.study import Study

MOST_PARTS = 1_000_000


def _check(parallel: tuple[int, int] | None) -> tuple[int, int] | None:
    if parallel and not 1 <= parallel[0] <= parallel[1] <= MOST_PARTS:
        raise UsageError(
            f"--parallel {parallel[0]} {parallel[1]}: K counts from 1 to N, and N is at most "
            f"{MOST_PARTS:,}. In Slurm, use --array=1-N."
        )
    return parallel


Parallel = Annotated[
    tuple[int, int] | None,
    Option(metavar="K N", callback=_check, help="Do part K of N, and write a shard for merge."),
]


def shard_of(
    parallel: tuple[int, int] | None,
    study: "Study | None",
    *inputs: Any,
    notes: dict[str, Any] | None = None,
) -> "Shard | None":
    """What `open_results` needs to write a shard, or None without --parallel.

    The running command's flags are recorded, except for files and resources. So give the `study`
    of the whole job, before it is narrowed to this part, and as `inputs` whatever was read from
    any other file: `Regions`, listed pairs, a design. `merge` gets the `notes` back.
    """
    if parallel is None:
        return None
    from epiblock.output.shards import Shard
    from epiblock.study.fingerprint import digest, fingerprint
    from epiblock.study.regions import Regions

    context = current_context()
    flags = {
        option.opts[0]: _without_path(context.params[option.name])
        for option in context.command.params
        if option.name not in ("parallel", *field_names(Resources))
        and not isinstance(context.params[option.name], Path)
        and context.params[option.name] not in (None, option.default)
    }
    unnamed = [
        dataclasses.replace(item, names=[*map(_without_path, item.names)])
        if isinstance(item, Regions)
        else item
        for item in inputs
    ]
    hashes = (fingerprint(study) if study else {}) | {"lists": digest(unnamed)}
    return Shard(context.info_name, *parallel, __version__, flags, hashes, notes or {})


def _without_path(value: Any) -> Any:
    return "@FILE" if isinstance(value, str) and value.startswith("@") else value
