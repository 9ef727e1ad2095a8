"""The compile cache, on a copy of the package that has one tiny kernel in two files."""

import ast
import os
import shutil
import stat
import subprocess
import sys

import pytest
from support import ROOT, USER_ENVIRONMENT, run

SOURCE = ROOT / "src" / "epiblock"
CALLEE = "from epiblock.runtime.jit import helper\n@helper\ndef inner():\n    return {}\n"
CALLER = """from epiblock.kernels.callee import inner
from epiblock.runtime.jit import kernel
@kernel
def outer():
    return inner()
"""
COMPILING = "Compiling for this CPU"


class Install:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "home" / ".cache" / "epiblock"
        shutil.copytree(SOURCE, folder / "epiblock")
        (folder / "epiblock/kernels/caller.py").write_text(CALLER)
        (folder / "tmp").mkdir()
        self.upgrade(1)

    def upgrade(self, answer):
        (self.folder / "epiblock/kernels/callee.py").write_text(CALLEE.format(answer))

    def start(self, first="", **changes):
        environment = {k: v for k, v in USER_ENVIRONMENT.items() if "CACHE" not in k}
        environment |= {"HOME": str(self.folder / "home"), "TMPDIR": str(self.folder / "tmp")}
        program = f"from epiblock.kernels.caller import outer\n{first}\nprint(outer())"
        return subprocess.Popen(
            [sys.executable, "-c", program],
            cwd=self.folder,
            env=environment | changes,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def call(self, first="", **changes):
        """The kernel's answer, and how often the run said that it was compiling."""
        out, messages = self.start(first, **changes).communicate()
        assert "Traceback" not in messages
        return int(out), messages.count(COMPILING)


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_a_changed_callee_in_another_file_is_noticed(install):
    assert [install.call(), install.call()] == [(1, 1), (1, 0)]
    install.upgrade(22)
    assert install.call() == (22, 1)


def test_an_upgrade_during_a_run_does_not_mislabel_old_code(install):
    upgrade = f"open('epiblock/kernels/callee.py', 'w').write({CALLEE.format(22)!r})"
    assert [install.call(upgrade), install.call()] == [(1, 1), (22, 1)]


def test_damaged_files_are_replaced(install):
    install.call()
    (path,) = install.cache.iterdir()
    whole = path.read_bytes()
    for damaged in (b"", whole[:500] + bytes([whole[500] ^ 1]) + whole[501:]):
        path.write_bytes(damaged)
        assert install.call() == (1, 1)
    assert install.call() == (1, 0)


def test_cpu_models_share_a_folder(install):
    calls = [install.call(**cpu) for cpu in ({}, {"NUMBA_CPU_NAME": "generic"}) * 2]
    assert calls == [(1, 1), (1, 1), (1, 0), (1, 0)]


def test_of_tasks_that_start_cold_together_one_compiles(install):
    misses = "outer(); print(len(outer.stats.cache_misses), end='')"
    tasks = [install.start(misses) for _ in range(6)]
    assert sorted(task.communicate()[0] for task in tasks) == ["01\n"] * 5 + ["11\n"]
    assert len(list(install.cache.iterdir())) == 1


def test_without_a_home_the_cache_is_private_in_tmp(install):
    (install.folder / "home").touch()  # Not even root can make a folder in a file.
    assert [install.call(), install.call()] == [(1, 1), (1, 0)]
    (private,) = (install.folder / "tmp").iterdir()
    assert private.name == f"epiblock-{os.getuid()}"
    assert stat.S_IMODE(private.stat().st_mode) == 0o700
    private.chmod(0o777)
    assert install.call() == (1, 1)  # With nowhere left to keep it, a run still works.


def test_code_that_others_could_have_written_is_not_run(install):
    install.call()
    next(install.cache.iterdir()).chmod(0o666)
    assert [install.call(), install.call()] == [(1, 1), (1, 0)]
    install.cache.chmod(0o1777)
    assert install.call() == (1, 1)
    assert install.start().communicate()[1].count("anyone can write to it") == 1


def test_a_cold_command_compiles_only_what_it_needs(tmp_path):
    shards = (ROOT / "tests" / "fixtures").glob("shard_format_1.*")
    result = run("merge", *shards, "--adjust", env={"EPIBLOCK_CACHE_DIR": str(tmp_path)})
    assert result.stderr.count(COMPILING) == 1
    compiled = {path.name.split("-")[0] for path in tmp_path.iterdir()}
    reading = {"narrow_to_field", "read_floats", "hash_strings"}
    assert compiled == reading | {"step_up", "write_floats", "place"}


def test_kernels_import_only_what_the_cache_follows():
    for path in SOURCE.rglob("*.py"):
        tree = ast.parse(path.read_text())
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        if path.parent.name != "kernels":
            assert all(node.module != "epiblock.runtime.jit" for node in imports), path
            continue
        assert "import epiblock" not in path.read_text()
        for node in imports:
            if node.level or node.module.startswith("epiblock"):
                assert node.module.startswith(("epiblock.kernels.", "epiblock.runtime.jit")), path
                assert node.col_offset == 0, path
