"""`brsvm`'s solver beside adelie, skglm, liblinear and Clarabel, and whole runs of the command."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, epiblock, report
from support import USER_ENVIRONMENT, read_genotypes

HERE = Path(__file__).parent
PEERS = DATA / "brsvm_peers"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
PATH = np.geomspace(1, 0.05, 30)
GAPS = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
SAME_OBJECTIVE = 1e-8  # Clarabel's own tolerance.
COPIES = 25


def study(samples, snps):
    """Coalescent genotypes, the paper's blocks, and a status set by SNPs in five of them."""
    prefix = DATA / f"brsvm_{samples}x{snps}"
    if not Path(f"{prefix}.bim").exists():
        size = "--samples", samples, "--snps", snps
        epiblock("simulate", "coalescent", *size, "--seed", 1, "--make-bed", prefix, repeats=1)
    blocks, pheno = f"{prefix}.blocks", f"{prefix}.pheno"
    epiblock("blocks", "--bfile", prefix, "--method", "reverse-delete", "--out", blocks, repeats=1)
    flags = "--bfile", prefix, "--blocks", blocks, "--seed", 1, "--out", pheno
    epiblock("simulate", "phenotype", *flags, repeats=1)
    return prefix


def widened(prefix):
    """Copies of a fileset as further chromosomes, unlinked by rotating the samples."""
    wide = Path(f"{prefix}_wide")
    if Path(f"{wide}.fam").exists():
        return wide
    lines = [line.split() for line in Path(f"{prefix}.bim").read_text().splitlines()]
    rows = np.fromfile(f"{prefix}.bed", np.uint8, offset=3).reshape(len(lines), -1)
    with open(f"{wide}.bed", "wb") as bed, open(f"{wide}.bim", "w") as bim:
        bed.write(b"\x6c\x1b\x01")
        for copy in range(COPIES):
            bed.write(np.roll(rows, copy, axis=1).tobytes())
            bim.writelines(f"c{copy} {copy}_{' '.join(cells[1:])}\n" for cells in lines)
    Path(f"{wide}.fam").write_bytes(Path(f"{prefix}.fam").read_bytes())
    return wide


def write_problem(prefix, loss, alpha, shares_of_top):
    """λ is given as shares of the largest gradient of a block or SNP, per SNP, at zero weights."""
    x = read_genotypes(prefix).T
    y = 2.0 * pd.read_csv(f"{prefix}.pheno", sep="\t").PHENO.to_numpy() - 3
    sizes = pd.read_csv(f"{prefix}.blocks", sep="\t").NSNPS.to_numpy()
    starts = np.arange(x.shape[1] + 1) if alpha == 1 else np.append(0, np.cumsum(sizes))
    gradient = np.einsum("i,ij", y - y.mean(), x) / len(y) / (2 if loss == "logistic" else 1)
    top = np.sqrt(np.add.reduceat(gradient**2, starts[:-1]) / np.diff(starts)).max()
    path, strengths = DATA / "brsvm_problem.npz", top * np.asarray(shares_of_top)
    np.savez(
        path,
        prefix=str(prefix),
        x=x,
        y=y,
        starts=starts,
        loss=loss,
        alpha=alpha,
        strengths=strengths,
    )
    return path


def peers_python():
    """The interpreter that has the peers, or None if they cannot be installed here."""
    python = PEERS / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
    install = [python, "-m", "pip", "install", "--quiet", "-r", HERE / "brsvm_peers.txt"]
    return None if subprocess.run(install, capture_output=True).returncode else python


def solve(python, *arguments):
    command = [python, HERE / "brsvm_solvers.py", *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, env=USER_ENVIRONMENT | ONE_THREAD
    )
    if result.returncode:
        raise RuntimeError(f"{command} failed:\n{result.stderr}")
    return [float(word) for word in result.stdout.split()]


def race(job, problem, python, targets):
    """Tighten our gap until our objective is no worse than the peer's, and compare those times."""
    ours = {}
    for peer, target in targets.items():
        if not python:
            report(f"{job}, beside {peer}", "skipped", f"{target}x", "it could not be installed")
            continue
        seconds, objective, _ = solve(python, peer, problem)
        for gap in GAPS:
            ours[gap] = ours.get(gap) or solve(sys.executable, "epiblock", problem, gap)
            excess = ours[gap][1] / objective - 1
            if excess <= SAME_OBJECTIVE:
                break
        report(
            f"{job}, beside {peer}",
            f"{seconds / ours[gap][0]:.1f}x",
            f"{target}x",
            f"{ours[gap][0]:.3f} s against {seconds:.2f} s, objective {excess:+.0e} at gap "
            f"{gap:g}; {ours[GAPS[0]][0]:.3f} s at the default gap; {ours[gap][2]:.0f} weights",
        )


def whole_run(job, prefix, pheno, env, target=""):
    metrics = DATA / "brsvm_metrics.tsv"
    flags = "--bfile", prefix, "--pheno", pheno, "--metrics", metrics
    timing = epiblock("brsvm", *flags, repeats=1, env=env)
    found = pd.read_csv(metrics, sep="\t", index_col=0).VALUE
    detail = (
        f"{found['nonzero']:.0f} weights, test AUC {found['test_auc']:.3f}; CPU {timing.cpu:.1f} s"
    )
    report(f"Default run, {job}", f"{timing.wall:.1f} s, {timing.megabytes:.0f} MB", target, detail)


def main():
    large, small, python = study(10_000, 8000), study(2000, 1000), peers_python()
    problem = write_problem(large, "logistic", 1, PATH)
    race("L1 logistic, 30 λ", problem, python, {"adelie": 2, "skglm": 10, "liblinear": 100})
    problem = write_problem(large, "logistic", 0, PATH)
    race("Group logistic, 30 λ", problem, python, {"adelie": 2, "skglm": 10})
    problem = write_problem(small, "hinge", 0.5, PATH[-1:])
    race("Hinge br, one λ, 2,000 x 1,000", problem, sys.executable, {"clarabel": 500})

    with tempfile.TemporaryDirectory() as cache:
        env = {"EPIBLOCK_CACHE_DIR": cache}
        whole_run("2,000 x 1,000, first ever (compiling)", small, f"{small}.pheno", env)
        whole_run("2,000 x 1,000", small, f"{small}.pheno", env)
        whole_run("10,000 x 8,000", large, f"{large}.pheno", env)
        whole_run("10,000 x 200,000", widened(large), f"{large}.pheno", env, "under 1,500 MB")
