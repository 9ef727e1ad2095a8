"""The completion files are current, and Tab works in real shells."""

import os
import pty
import re
import select
import shutil
import subprocess
import sys

import pytest
from support import ROOT

FOLDER = ROOT / "completions"
SHELLS = {
    "bash": (["--norc", "-i"], f"source '{FOLDER}/epiblock.bash'"),
    "zsh": (["-f", "-i"], f"fpath+=('{FOLDER}'); autoload compinit; compinit -u -D"),
    "fish": (["--no-config", "-i"], f"source '{FOLDER}/epiblock.fish'"),
}
# What is typed, and the arguments that it becomes.
TYPED = {
    "epis\t": ["epistasis"],
    "simulate ph\t--prev\t": ["simulate", "phenotype", "--prevalence"],
    "epistasis --test rec\t--adj\t": ["epistasis", "--test", "recessive", "--adjust"],
    "tag --bfile st\t": ["tag", "--bfile", "study.v2"],
    "tag --bfile=st\t": ["tag", "--bfile=study.v2"],
    "tag --bfile da\tm\t": ["tag", "--bfile", "data/my cohort"],
    "tag --bfile data/my\\ c\t": ["tag", "--bfile", "data/my cohort"],
    "tag --bfile ~/st\t": ["tag", "--bfile", "HOME/study.v2"],
    "tag --keep sta\t": ["tag", "--keep", "status.txt"],
    "tag --maf sta\t": ["tag", "--maf", "sta"],
    "merge sta\t": ["merge", "status.txt"],
}


def test_the_files_are_current(tmp_path):
    subprocess.run([sys.executable, FOLDER / "generate.py", tmp_path], check=True)
    for name in ("epiblock.bash", "_epiblock", "epiblock.fish"):
        is_current = (tmp_path / name).read_text() == (FOLDER / name).read_text()
        assert is_current, "Run `make completions`."


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen)):
        assert select.select([terminal], [], [], 30)[0], seen
        seen += os.read(terminal, 4096).decode(errors="replace")
    return found


@pytest.mark.parametrize("name", SHELLS)
def test_tab(name, tmp_path):
    if not (program := shutil.which(name)):
        pytest.skip(f"needs {name}")
    for folder in ("data", "bin"):
        (tmp_path / folder).mkdir()
    for file in ("study.v2.bed", "study.v2.bim", "status.txt", "data/my cohort.bed", "data/my.txt"):
        (tmp_path / file).touch()
    # In the program's place, a script that shows its arguments.
    (tmp_path / "bin/epiblock").write_text('#!/bin/sh\nIFS="|"; echo "<<$*>>"\n')
    (tmp_path / "bin/epiblock").chmod(0o755)
    environment = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "HOME": str(tmp_path), "TERM": "dumb"}
    flags, setup = SHELLS[name]
    terminal, theirs = pty.openpty()
    shell = subprocess.Popen(
        [program, *flags], cwd=tmp_path, env=environment, preexec_fn=lambda: os.login_tty(theirs)
    )
    try:
        os.write(terminal, f"{setup}; epiblock ready\n".encode())
        read_until(terminal, "<<ready>>")
        for typed, expected in TYPED.items():
            os.write(terminal, f"epiblock {typed}\n".encode())
            words = read_until(terminal, "<<(.*)>>")[1].replace(str(tmp_path), "HOME")
            assert words.split("|") == expected
    finally:
        shell.kill()
        shell.wait()
        os.close(terminal)
        os.close(theirs)
