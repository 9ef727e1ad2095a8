"""Signals, full disks and closed pipes leave no partial file, and earlier output intact."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support import PROGRAM, USER_ENVIRONMENT, random_genotypes, run, write_fileset

SMALL = ("--to-bp", "30000")
ENDLESS = ("--max-p", "1")  # 200 million rows.
EARLIER = "an earlier result\n"
# Far less than the job would take, and far more than a busy machine needs.
PATIENCE = 20


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    genotypes = random_genotypes(np.random.default_rng(0), 20_000, 100)
    prefix = write_fileset(tmp_path_factory.mktemp("lost") / "s", genotypes, [1, 2] * 50)
    run("epistasis", "--bfile", prefix, *SMALL)
    return "epistasis", "--bfile", str(prefix), "--threads", "2"


@pytest.fixture
def start(tmp_path, monkeypatch, scan):
    monkeypatch.chdir(tmp_path)
    Path("out").write_text(EARLIER)
    started = []

    def launch(*flags, before=lambda: None, stdout=subprocess.PIPE, env=()):
        def prepare():
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
            signal.signal(signal.SIGHUP, signal.SIG_DFL)
            before()

        pipes = {"stdout": stdout, "stderr": subprocess.PIPE, "text": True}
        environment = USER_ENVIRONMENT | dict(env)
        command = [PROGRAM, *scan, *flags]
        started.append(subprocess.Popen(command, preexec_fn=prepare, env=environment, **pipes))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.wait()


def wait_for_rows(process):
    while not any(path.stat().st_size for path in Path().glob(".out.*")):
        assert process.poll() is None
        time.sleep(0.01)


def assert_untouched():
    assert os.listdir() == ["out"]
    assert Path("out").read_text() == EARLIER


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_leaves_nothing_behind(start, stop):
    process = start(*ENDLESS, "--out", "out", "--summary", "summary", "--quiet")
    wait_for_rows(process)
    process.send_signal(stop)
    assert process.communicate(timeout=PATIENCE) == ("", "")
    assert process.returncode == -stop
    assert_untouched()


def test_ctrl_c_while_compiling(start, tmp_path_factory):
    cold = {"EPIBLOCK_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}
    process = start(*ENDLESS, "--out", "out", env=cold)
    assert "Compiling" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == -signal.SIGINT
    assert_untouched()


def test_nohup_keeps_the_job_alive(start):
    process = start(*SMALL, before=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    process.stderr.readline()
    process.send_signal(signal.SIGHUP)
    assert process.communicate()[0].count("\n") == 1 + 30 * 29 // 2


def test_after_sigkill_nothing_looks_complete(start):
    process = start(*ENDLESS, "--parallel", "1", "2", "--out", "out")
    wait_for_rows(process)
    process.kill()
    process.wait()
    (partial,) = set(os.listdir()) - {"out"}
    assert partial.startswith(".out.") and partial.endswith(".partial")
    assert Path("out").read_text() == EARLIER
    assert "cut off" in run("merge", partial, code=1).stderr


@pytest.mark.parametrize(
    ("flags", "limit", "message"),
    [
        ((*ENDLESS, "--out", "out"), 100_000, "cannot write out"),
        (("--to-bp", "3000", "--out", "out"), 100, "cannot write out"),  # At the last flush.
        ((*SMALL, "--out", "out.gz"), 1000, "cannot write out.gz"),
        ((*ENDLESS, "--adjust", "--out", "out"), 100_000, "cannot write a temporary file"),
        *(
            (("--to-bp", "3000", "--out", "out", "--plot", name), 2000, f"cannot write {name}")
            for name in ("qq.png", "qq.jpg", "qq.pdf", "qq.svg")
        ),
    ],
)
def test_a_full_disk_is_an_error(start, flags, limit, message):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    process = start(*flags, "--quiet", before=fill_disk)
    error = process.communicate()[1].splitlines()[-1]
    assert process.returncode == 1
    assert error.startswith("Error: ") and message in error
    assert_untouched()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("flags", [SMALL, ("--to-bp", "2000", "--max-p", "1e-9"), ("--help",)])
def test_a_full_stdout_is_an_error(start, flags):
    with open("/dev/full", "w") as full:
        process = start(*flags, "--quiet", "--summary", "out", stdout=full)
    (error,) = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert "No space left" in error
    assert_untouched()


@pytest.mark.parametrize("flags", [ENDLESS, (*ENDLESS, "--adjust")])
def test_a_closed_pipe_is_silent_even_before_the_first_row(start, flags):
    process = start(*flags, "--quiet")
    if "--adjust" not in flags:
        assert process.stdout.readline().startswith("CHR1")
    process.stdout.close()
    assert process.wait(PATIENCE) == 141
    assert process.stderr.read() == ""


def test_a_file_lost_to_a_closed_pipe_is_mentioned(start):
    process = start(*ENDLESS, "--summary", "out")
    process.stdout.close()
    assert process.wait(PATIENCE) == 141
    assert "other output files were not written" in process.stderr.read()
    assert_untouched()


def test_a_closed_stderr_does_not_cost_the_result(start):
    process = start(*SMALL, "--out", "out", before=lambda: os.close(2))
    assert process.wait() == 0
    assert len(Path("out").read_text().splitlines()) == 1 + 30 * 29 // 2


def test_out_on_a_descriptor_appends_to_its_file(start):
    with open("out", "a") as log:
        assert start(*SMALL, "--out", "/dev/stdout", stdout=log).wait() == 0
    assert Path("out").read_text().startswith(EARLIER + "CHR1")
