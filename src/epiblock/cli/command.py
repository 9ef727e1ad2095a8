"""What every command shares: option groups, resource flags and the checks on file names."""

import dataclasses
import inspect
import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from typer import Option
from typer.models import ArgumentInfo

from epiblock.runtime import log, process, resources
from epiblock.runtime.errors import UsageError
from epiblock.study.options import OutputFile, file_option, fileset_paths

Out = Annotated[OutputFile, file_option("Write here, not to stdout; .gz compresses.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="Seed of all random choices.")]


@dataclasses.dataclass(frozen=True)
class Resources:
    threads: Annotated[
        int | None,
        Option(min=1, max=1024, metavar="N", help="[default: the Slurm allocation, or at most 4]"),
    ] = None
    memory: Annotated[
        int | None,
        Option(min=1, metavar="MB", help="Cap on the working set. [default: fits the job's limit]"),
    ] = None
    quiet: Annotated[bool, Option("--quiet", help="Print only errors on stderr.")] = False


_context: Any = None


def current_context() -> Any:
    """The typer context of the running command."""
    return _context


def given(*names: str) -> list[str]:
    """Those of the named parameters that the user typed, spelt as flags."""
    typed = [name for name in names if _context.get_parameter_source(name).name != "DEFAULT"]
    return [_flag(name) for name in typed]


def refuse_flags(reason: str, *names: str) -> None:
    """Fail if any of these was typed: `refuse_flags("with --paper", "min_r2")`."""
    if flags := given(*names):
        raise UsageError(f"{flags[0]} has no effect {reason}.")


def field_names(group: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(group)]


def _flag(name: str) -> str:
    return f"--{name.rstrip('_').replace('_', '-')}"


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Give typer a flag for each field of each dataclass parameter, and add `Resources`."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    shared = inspect.Parameter("resources", inspect.Parameter.KEYWORD_ONLY, annotation=Resources)
    for parameter in [*inspect.signature(function).parameters.values(), shared]:
        if dataclasses.is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            flat += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            flat.append(parameter)

    def run(context: typer.Context, **values: Any) -> None:
        global _context
        _context = context
        for name, value in values.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise UsageError(f"{_flag(name)} must be a finite number.")
        outputs = _check_files(flat, values)
        built = {
            name: group(**{field: values.pop(field) for field in field_names(group)})
            for name, group in groups.items()
        }
        limits = built.pop("resources")
        log.quiet = limits.quiet
        resources.configure(limits.threads, limits.memory)
        from epiblock.output import files

        for path in outputs:
            files.stage(path)
        if "out" in values and str(values["out"] or "-") == "-":
            process.watch_stdout()
        function(**values, **built)
        files.publish()

    context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    parameters = [context, *(p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in flat)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__doc__ = function.__doc__
    return run


def _check_files(parameters: list[inspect.Parameter], values: dict[str, Any]) -> list[Path]:
    """Refuse two uses of one output or of a standard stream, and return the output files."""
    inputs: list[tuple[str, Path]] = []
    outputs: list[tuple[str, Path]] = []
    for parameter in parameters:
        flag, value = _flag(parameter.name), values[parameter.name]
        marks = [mark for mark in get_args(parameter.annotation) if isinstance(mark, str)]
        if any(isinstance(mark, ArgumentInfo) for mark in get_args(parameter.annotation)):
            flag = f"one of the {parameter.name}"
        if parameter.name == "out" and value is None:
            value = Path("-")
        if parameter.name.startswith("region") and value and value.startswith("@"):
            inputs.append((flag, Path(value[1:])))
        if value is not None and marks:
            paths = value if isinstance(value, list | tuple) else [value]
            paths = fileset_paths(value) if "fileset" in marks else paths
            (inputs if "input" in marks else outputs).extend((flag, Path(path)) for path in paths)
    for stream, users in (("stdin", inputs), ("stdout", outputs)):
        flags = [flag for flag, path in users if str(path) == "-"]
        if len(flags) > 1 and flags[0] == flags[1]:
            raise UsageError(f"only {flags[0]} can use {stream}.")
        if len(flags) > 1 and flags != ["--pheno", "--covar"]:
            raise UsageError(f"{flags[0]} and {flags[1]} cannot both use {stream}.")
    files = [(flag, path) for flag, path in outputs if str(path) != "-"]
    for k, (flag, path) in enumerate(files):
        for other_flag, other in inputs + files[:k]:
            if _same_file(path, other):
                raise UsageError(f"{flag} {path} would overwrite {other_flag}. Give another name.")
    return [path for _, path in files]


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.is_file() and first.samefile(second)
    return first.resolve() == second.resolve()
