"""Default threads and memory follow Slurm, control groups and ulimit."""

import os
import resource

import numpy as np
import pytest
from support import error, random_genotypes, write_fileset

from epiblock.runtime import allocation

MB = 1 << 20


@pytest.fixture
def limits(tmp_path, monkeypatch):
    """The defaults on a node of 64 CPUs, 48 of them ours, and 100,000 MB."""
    monkeypatch.setattr(allocation, "ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(48), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 100_000, "SC_PAGE_SIZE": MB}.get)

    def find(slurm=(), files=(), address_space=resource.RLIM_INFINITY):
        environment = {f"SLURM_{name}": str(value) for name, value in dict(slurm).items()}
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment)
            patch.setattr(resource, "getrlimit", lambda _: (address_space, address_space))
            threads = allocation.default_threads()
            return threads, round(allocation.default_memory(threads) / MB)

    return find


@pytest.mark.parametrize(
    ("slurm", "expected"),
    [
        ({}, (4, 50_000)),
        ({"JOB_ID": 7, "CPUS_PER_TASK": 16, "MEM_PER_NODE": 80_000}, (16, 72_000)),
        ({"CPUS_ON_NODE": 1, "MEM_PER_CPU": 2000}, (1, 1800)),
        ({"CPUS_ON_NODE": 8, "CPUS_PER_TASK": 2, "MEM_PER_CPU": 2000}, (2, 3600)),
        ({"CPUS_ON_NODE": 8, "STEP_TASKS_PER_NODE": "4(x2)", "MEM_PER_NODE": 4000}, (2, 900)),
        ({"CPUS_ON_NODE": 64, "MEM_PER_NODE": 0}, (48, 50_000)),
        ({"CPUS_PER_TASK": "", "MEM_PER_NODE": "lots"}, (4, 50_000)),
    ],
)
def test_slurm(limits, slurm, expected):
    assert limits(slurm) == expected


def test_cgroup_2_limits_on_a_parent(limits):
    files = {
        "proc/self/cgroup": "0::/user.slice/session",
        "sys/fs/cgroup/user.slice/session/memory.max": "max",
        "sys/fs/cgroup/user.slice/session/cpu.max": "max 100000",
        "sys/fs/cgroup/user.slice/memory.max": str(2000 * MB),
        "sys/fs/cgroup/user.slice/cpu.max": "150000 100000",
    }
    assert limits({"CPUS_PER_TASK": 8, "MEM_PER_NODE": 9000}, files) == (2, 1800)


def test_cgroup_1_in_a_container(limits):
    files = {
        "proc/self/cgroup": "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": str(1000 * MB),
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "300000",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
    }
    assert limits(files=files) == (3, 900)
    files["sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us"] = "-1"
    files["sys/fs/cgroup/memory/memory.limit_in_bytes"] = "9223372036854771712"
    assert limits(files=files) == (4, 50_000)


def test_ulimit(limits):
    assert 3000 < limits(address_space=4000 * MB)[1] < 3700


def test_a_job_too_large_for_its_allocation_is_refused(tmp_path):
    genotypes = random_genotypes(np.random.default_rng(0), 20, 40)
    prefix = write_fileset(tmp_path / "s", genotypes, [1, 2] * 20)
    assert "limit is 90 MB" in error(
        "epistasis", "--bfile", prefix, env={"SLURM_MEM_PER_NODE": "100"}
    )
