"""The `epiblock` program."""

import importlib
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer

from epiblock import __version__
from epiblock.cli.command import as_command
from epiblock.runtime import log, process
from epiblock.runtime.errors import DataError

# Each is a module of `epiblock.cli` with a function of the same name, or with `SUBCOMMANDS`.
COMMANDS = ("tag", "epitag", "epistasis", "blocks", "brsvm", "simulate", "power", "merge")
HELP = """Find interactions between genetic variants in PLINK filesets."""
EXAMPLE = """epiblock epitag --bfile study --region1 7:87130000-87350000 --region2 15 \\
  | epiblock epistasis --bfile study --pairs - --adjust"""


def build(names: Iterable[str] = COMMANDS) -> Any:
    """The command tree, with only the named subcommands."""
    app = _new_app(HELP, EXAMPLE)
    app.callback()(_version_option)
    for name in names:
        module = importlib.import_module(f"epiblock.cli.{name}")
        if hasattr(module, "SUBCOMMANDS"):
            group = _new_app(module.HELP, module.EXAMPLE)
            for function, example in module.SUBCOMMANDS:
                _add_command(group, function, example)
            app.add_typer(group, name=name)
        else:
            _add_command(app, getattr(module, name), module.EXAMPLE)
    return typer.main.get_command(app)


def _add_command(app: typer.Typer, function: Callable[..., None], example: str) -> None:
    summary = str(function.__doc__).partition("\n")[0]  # Or the list of commands cuts it short.
    register = app.command(function.__name__, short_help=summary, epilog=_epilog(example))
    register(as_command(function))


def _new_app(help: str, example: str) -> typer.Typer:
    return typer.Typer(
        help=help,
        epilog=_epilog(example),
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def _epilog(example: str) -> str:
    return "\b\nExample:\n  " + example.replace("\n", "\n  ")  # \b keeps the line breaks.


def _print_version(asked: bool) -> None:
    if asked:
        print(f"epiblock {__version__}")
        raise typer.Exit


def _version_option(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def run(arguments: list[str]) -> int:
    """Run a command line, and return its exit status."""
    program = build(arguments[:1] if arguments[:1] and arguments[0] in COMMANDS else COMMANDS)
    try:
        try:
            with program.make_context("epiblock", arguments) as context:
                program.invoke(context)
        except typer.Exit:
            pass
        if sys.stdout:
            sys.stdout.flush()
    except BrokenPipeError:
        return process.closed_pipe()
    except typer.TyperException as error:
        message = error.format_message()
        log.say(message if message.startswith("Usage:") else f"Error: {message}")
        return 2
    except DataError as error:
        log.say(f"Error: {error}")
        return error.exit_code
    except MemoryError:
        log.say("Error: out of memory. Ask for more, or give --memory MB with the real limit.")
        return 1
    except OSError as error:
        log.say(f"Error: {error.filename or 'input or output'}: {error.strerror or error}.")
        return 1
    except Exception:
        sys.excepthook(*sys.exc_info())  # Our own fault: the report needs the traceback.
        return 70
    return 0
