"""The recipes of docs/cluster.md on a private one-node Slurm. Run by `make test-slurm`."""

import getpass
import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from support import PROGRAM, ROOT, USER_ENVIRONMENT, random_genotypes, run, write_fileset

SEARCH_PATH = os.pathsep.join([str(Path(PROGRAM).parent), os.environ["PATH"], "/usr/sbin"])
TASKS, CANCELLED = 4, 2
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MailProg=/bin/true
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=test Nodes=ALL Default=YES State=UP
"""


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


def listening_addresses(ports):
    tables = (path.read_text().splitlines()[1:] for path in Path("/proc/net").glob("tcp*"))
    rows = (line.split() for lines in tables for line in lines)
    ends = (row[1].split(":") for row in rows if row[3] == "0A")
    return [address for address, port in ends if int(port, 16) in ports]


@pytest.fixture(scope="module")
def shell():
    """Run shell text against our own Slurm. Every daemon and job is stopped afterwards."""
    if not all(shutil.which(name, path=SEARCH_PATH) for name in ("munged", "slurmctld", "slurmd")):
        pytest.fail("Install Slurm first: apt-get install slurm-wlm munge")
    with ExitStack() as stack:
        folder, ports = Path(stack.enter_context(TemporaryDirectory())), free_ports()
        folder.chmod(0o755)  # munged insists that all can reach its socket.
        settings = CONFIGURATION.format(folder=folder, ports=ports, user=getpass.getuser())
        (folder / "slurm.conf").write_text(settings)
        (folder / "munge.key").touch(mode=0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        environment = {k: v for k, v in USER_ENVIRONMENT.items() if not k.startswith("SBATCH")}
        environment |= {"PATH": SEARCH_PATH, "SLURM_CONF": str(folder / "slurm.conf")}

        def start(*command):
            daemon = subprocess.Popen(command, env=environment)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        def execute(text, code=0):
            result = subprocess.run(
                ["bash", "-c", text], env=environment, capture_output=True, text=True
            )
            assert result.returncode == code, result.stderr
            return result.stderr if code else result.stdout

        files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log"))
        start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists, 30)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "localhost")
        wait_until(lambda: len(listening_addresses(ports)) == 2, 30)
        assert set(listening_addresses(ports)) == {"0100007F"}  # 127.0.0.1
        wait_until(lambda: execute("sinfo --noheader --format %t") == "idle\n", 60)
        stack.callback(wait_until, lambda: not execute("squeue --noheader"))
        stack.callback(execute, "scancel --partition test")
        yield execute


@pytest.fixture
def recipes(tmp_path, monkeypatch):
    """The page's blocks of shell text, in a folder with a study of a few seconds a task."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    genotypes = random_genotypes(rng, 30_000, 1000, missing=0.01, maf=(0.02, 0.5))
    write_fileset("study", genotypes, rng.integers(1, 3, 1000))
    return re.findall(r"```bash\n(.*?)\n```", (ROOT / "docs/cluster.md").read_text(), re.DOTALL)


def cancel_rerun_merge(shell, submit, merge, partial_file):
    job = re.search(r"\d+", shell(submit))[0]
    wait_until(lambda: list(Path().glob(partial_file)))
    shell(f"scancel {job}_{CANCELLED}")
    wait_until(lambda: not shell("squeue --noheader"))
    assert not list(Path().glob(partial_file))

    array = re.search(r"--array=\S+", shell(merge, code=1))[0]
    assert array == f"--array={CANCELLED}"
    assert not Path("hits.tsv").exists()
    shell(re.sub(r"sbatch( --array=\S+)?", f"sbatch --wait {array}", submit))
    shell(merge)
    merged = Path("hits.tsv").read_text()
    assert merged.count("\n") > 10_000
    return merged


def test_the_script_of_a_dry_run(shell, recipes):
    plan, submit, merge = recipes[:3]
    shell(plan.replace("--dry-run", f"--dry-run --parallel 1 {TASKS} --threads 1"))
    merged = cancel_rerun_merge(shell, submit, merge, f"hits.tsv.shards/.{CANCELLED}.*")
    assert merged == run("epistasis", "--bfile", "study", "--maf", "0.05", "--adjust").stdout


def test_an_array_written_by_hand(shell, recipes):
    submit, merge = recipes[3].replace("100", str(TASKS)), recipes[4]
    merged = cancel_rerun_merge(shell, submit, merge, f".part.{CANCELLED}.*")
    assert merged == run("epistasis", "--bfile", "study", "--adjust").stdout
