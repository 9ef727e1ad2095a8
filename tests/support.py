"""Run the program as users do, and make small filesets. Nothing here imports epiblock."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
PROGRAM = str(Path(sys.executable).with_name("epiblock"))
USER_ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE") and not name.startswith("SLURM")
}


def run(*arguments, stdin=None, code=0, env=None):
    """Run `epiblock`, and check its exit status."""
    result = subprocess.run(
        [PROGRAM, *map(str, arguments)],
        input=stdin or "",
        capture_output=True,
        text=True,
        env=USER_ENVIRONMENT | (env or {}),
    )
    assert result.returncode == code, result.stderr
    return result


def parse(text):
    names = ["CHR", "CHR1", "CHR2", "SNP", "SNP1", "SNP2", "FID", "IID"]
    return pd.read_csv(io.StringIO(text), sep="\t", dtype=dict.fromkeys(names, str))


def table(*arguments, **options):
    return parse(run(*arguments, **options).stdout)


def error(*arguments, code=1, **options):
    """The message of a run that must fail cleanly."""
    result = run(*arguments, "--quiet", code=code, **options)
    assert result.stdout == ""
    assert result.stderr.startswith("Error: ")
    assert len(result.stderr.splitlines()) <= 2
    return result.stderr


def shared(name, stem=None):
    """The prefix of a public validation fileset, which a plain checkout lacks."""
    if not (SHARED / name).is_dir():
        pytest.skip(f"needs the {name} data")
    return SHARED / name / (stem or name)


def plink(*arguments, program="plink1.9"):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    flags = (
        ["--allow-no-sex", "--memory", "1000"] if program == "plink1.9" else ["--memory", "1000"]
    )
    subprocess.run([program, *map(str, arguments), *flags], check=True, capture_output=True)


def random_genotypes(rng, variants, samples, missing=0.0, maf=(0.05, 0.5), linkage=0.0):
    """A1 counts of shape (variants, samples), -1 where missing.

    With probability `linkage`, a haplotype keeps the allele that it had at the previous variant.
    """
    haplotypes = rng.random((variants, 2, samples)) < rng.uniform(*maf, (variants, 1, 1))
    for k in range(1, variants if linkage else 0):
        haplotypes[k] = np.where(
            rng.random((2, samples)) < linkage, haplotypes[k - 1], haplotypes[k]
        )
    genotypes = haplotypes.sum(axis=1).astype(np.int8)
    genotypes[rng.random(genotypes.shape) < missing] = -1
    return genotypes


def write_fileset(prefix, genotypes, phenotype=None, chromosomes=None, positions=None, ids=None):
    """Write (variants, samples) A1 counts. Variant k is `vk`, and sample k is `fk sk`."""
    variants, samples = genotypes.shape
    codes = np.zeros((variants, -(-samples // 4) * 4), np.uint8)
    codes[:, :samples] = np.array([3, 2, 0, 1], np.uint8)[np.maximum(genotypes, -1)]
    packed = sum(codes[:, k::4] << 2 * k for k in range(4)).astype(np.uint8)
    Path(f"{prefix}.bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
    chromosomes = [1] * variants if chromosomes is None else chromosomes
    positions = range(1000, 1000 * variants + 1, 1000) if positions is None else positions
    ids = [f"v{k}" for k in range(variants)] if ids is None else ids
    Path(f"{prefix}.bim").write_text(
        "".join(f"{c}\t{i}\t0\t{p}\tA\tG\n" for c, i, p in zip(chromosomes, ids, positions))
    )
    phenotype = [-9] * samples if phenotype is None else phenotype
    Path(f"{prefix}.fam").write_text(
        "".join(f"f{k} s{k} 0 0 0 {value}\n" for k, value in enumerate(phenotype))
    )
    return prefix


def read_genotypes(prefix):
    """A1 counts of shape (variants, samples) in file order, -1 where missing."""
    samples = len(Path(f"{prefix}.fam").read_text().strip().splitlines())
    packed = np.fromfile(f"{prefix}.bed", np.uint8, offset=3).reshape(-1, -(-samples // 4))
    codes = (packed[:, :, None] >> np.array([0, 2, 4, 6], np.uint8) & 3).reshape(len(packed), -1)
    return np.array([2, -1, 1, 0], np.int8)[codes[:, :samples]]
