"""Write the bash, zsh and fish completions from the CLI. `make completions` runs this."""

import enum
import re
import shlex
import sys
from pathlib import Path
from typing import Literal, NamedTuple, get_args, get_origin

from epiblock.cli.app import build

NOTICE = "# Written by `make completions`. Do not edit."


class Flag(NamedTuple):
    names: list[str]
    help: str
    takes: str  # "nothing", "prefix", "file", "choice" or "text".
    choices: list[str]
    count: int  # Of values.


class Command(NamedTuple):
    path: str  # Such as "epiblock simulate pairs".
    flags: list[Flag]
    children: dict[str, str]  # Each with its help.
    takes_files: bool


def commands(command=None, path="epiblock"):
    command = command or build()
    children = getattr(command, "commands", {})
    options = [option for option in command.params if option.opts[0].startswith("-")]
    flags = [describe(option) for option in options if not option.hidden]
    flags.append(Flag(["--help", "-h"], "Show the help", "nothing", [], 0))
    summaries = {name: summary(child.help) for name, child in children.items()}
    yield Command(path, flags, summaries, len(options) < len(command.params))
    for name, child in children.items():
        yield from commands(child, f"{path} {name}")


def describe(option):
    kind, choices = option.type_descriptor.annotation, []
    if get_origin(kind) is Literal:
        choices = list(map(str, get_args(kind)))
    elif isinstance(kind, enum.EnumType):
        choices = [str(member.value) for member in kind]
    if option.is_flag:
        takes = "nothing"
    elif kind is Path:
        marks = get_args(option.type_descriptor.validation_annotation)
        takes = "prefix" if "fileset" in marks and "input" in marks else "file"
    else:
        takes = "choice" if choices else "text"
    count = 0 if option.is_flag else option.nargs
    return Flag([*option.opts, *option.secondary_opts], summary(option.help), takes, choices, count)


def summary(text):
    first_line = (text or "").strip().partition("\n")[0]
    return re.sub(r"(?<=.)\s*\[default.*", "", first_line).strip("[].")


BASH = r"""
_epiblock() {
  local current=$2 previous=$3 command=epiblock word flags= children= files= takes= choices=
  # Bash makes the = of --flag=value a word of its own.
  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
  [[ $current == = ]] && current=
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    case "$command $word" in PATHS) command+=" $word" ;; esac
  done
  case $command in
CASES
  esac
  [[ -z $takes && $files && $current != -* ]] && takes=file
  COMPREPLY=()
  case $takes in
    text) ;;
    choice) COMPREPLY=($(compgen -W "$choices" -- "$current")) ;;
    file) compopt -o default 2>/dev/null ;;
    prefix)
      compopt -o filenames 2>/dev/null
      while IFS= read -r word; do
        if [[ $word == *.bed && ! -d $word ]]; then word=${word%.bed}; fi
        COMPREPLY+=("$word")
      done < <(compgen -d -- "$current"; compgen -f -X '!*.bed' -- "$current")
      ;;
    *)
      [[ $children && $current != -* ]] && flags=$children
      COMPREPLY=($(compgen -W "$flags" -- "$current"))
      ;;
  esac
  return 0
}
complete -F _epiblock epiblock
"""


def bash(tree):
    lines = []
    for command in tree:
        names = [name for flag in command.flags for name in flag.names if name.startswith("--")]
        lines += [
            f"    {shlex.quote(command.path)})",
            f"      flags={shlex.quote(' '.join(names))}",
        ]
        if command.children:
            lines.append(f"      children={shlex.quote(' '.join(command.children))}")
        if command.takes_files:
            lines.append("      files=yes")
        actions = {}
        for flag in (flag for flag in command.flags if flag.count):
            choices = f" choices={shlex.quote(' '.join(flag.choices))}" if flag.choices else ""
            actions.setdefault(f"takes={flag.takes}{choices}", []).extend(flag.names)
        if actions:
            arms = (f"        {'|'.join(names)}) {action} ;;" for action, names in actions.items())
            lines += ["      case $previous in", *arms, "      esac"]
        lines.append("      ;;")
    paths = "|".join(shlex.quote(command.path) for command in tree[1:])
    return NOTICE + BASH.replace("PATHS", paths).replace("CASES", "\n".join(lines))


ZSH_PREFIXES = r"""
_epiblock_prefixes() {
  local folder=${(M)${(Q)PREFIX}##*/} expl
  local -a beds=(${~${(b)folder}/#\\~/~}*.bed(N:t:r))
  _path_files -/
  compset -P '*/'
  _wanted prefixes expl fileset compadd -a beds
}
"""


def zsh(tree):
    def escaped(text):
        return re.sub(r"([][:\\])", r"\\\1", text)

    lines = ["#compdef epiblock", NOTICE, ZSH_PREFIXES]
    for command in tree:
        function, specs = "_" + command.path.replace(" ", "_"), []
        for flag in command.flags:
            actions = {"prefix": "_epiblock_prefixes", "file": "_files"}
            action = f"({' '.join(flag.choices)})" if flag.choices else actions.get(flag.takes, " ")
            values, equals = f":value:{action}" * flag.count, "=" * (flag.count == 1)
            specs += [f"{name}{equals}[{escaped(flag.help)}]{values}" for name in flag.names]
        if command.children:
            items = (f"{name}\\:{shlex.quote(text)}" for name, text in command.children.items())
            specs += [f"1:command:(({' '.join(items)}))", "*::argument:->child"]
        if command.takes_files:
            specs.append("*:file:_files")
        lines += [f"{function}() {{", "  local context state state_descr line; local -A opt_args"]
        lines.append(" \\\n    ".join(["  _arguments", *map(shlex.quote, specs)]) + " && return")
        if command.children:
            child = f"{function}_$words[1]"
            lines.append(f"  [[ $state == child ]] && (( $+functions[{child}] )) && {child}")
        lines.append("}\n")
    return "\n".join([*lines, '_epiblock "$@"\n'])


FISH = r"""
function __epiblock_in
    set -l command epiblock
    for word in (commandline -opc)[2..]
        contains -- "$command $word" PATHS; and set command "$command $word"
    end
    test "$command" = "$argv"
end

function __epiblock_prefixes
    set -l typed (commandline -ct | string replace -r -- '^--[^=]*=' '')
    complete -C "__epiblock_any_file $typed" |
        string match -er '/$|\.bed$' | string replace -r '\.bed$' ''
end

complete -c epiblock -f
"""


def fish(tree):
    def quoted(text):
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"

    lines = []
    for command in tree:
        start = f"complete -c epiblock -n '__epiblock_in {command.path}'"
        lines += [f"{start} -a {name} -d {quoted(text)}" for name, text in command.children.items()]
        if command.takes_files:
            lines.append(f"{start} -F")
        for flag in command.flags:
            names = (f"-l {n[2:]}" if n.startswith("--") else f"-s {n[1:]}" for n in flag.names)
            value = {
                "nothing": "",
                "prefix": " -x -a '(__epiblock_prefixes)'",
                "file": " -r -F",
                "choice": f" -x -a {quoted(' '.join(flag.choices))}",
                "text": " -x",
            }[flag.takes]
            lines.append(f"{start} {' '.join(names)}{value} -d {quoted(flag.help)}")
    paths = " ".join(quoted(command.path) for command in tree[1:])
    return NOTICE + FISH.replace("PATHS", paths) + "\n".join(lines) + "\n"


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    for name, shell in {"epiblock.bash": bash, "_epiblock": zsh, "epiblock.fish": fish}.items():
        (folder / name).write_text(shell(list(commands())))
