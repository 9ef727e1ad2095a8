"""The sample and variant filters, against PLINK 1.9."""

from pathlib import Path

import numpy as np
import pytest
from support import plink, random_genotypes, shared, write_fileset

from epiblock.study.options import Input
from epiblock.study.study import open_study


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    """Uneven missing calls, departures from equilibrium, sex chromosomes and unknown statuses."""
    rng = np.random.default_rng(5)
    folder = tmp_path_factory.mktemp("filters")
    genotypes = random_genotypes(rng, 600, 200, maf=(0.005, 0.6))
    inbred = (genotypes == 1) & (rng.random(genotypes.shape) < rng.random((600, 1)) ** 3)
    genotypes[inbred] = 2 * rng.integers(2, size=inbred.sum())
    missing = rng.exponential(0.03, (600, 1)) + rng.exponential(0.02, 200)
    genotypes[rng.random(genotypes.shape) < missing] = -1
    chromosomes = np.repeat([1, 2, 7, 22, 23, 24, 25, 26], 75)
    prefix = write_fileset(folder / "messy", genotypes, chromosomes=chromosomes)
    sexes, statuses = rng.choice([1, 2, 0], 200, p=[0.45, 0.45, 0.1]), rng.choice([1, 2, -9], 200)
    Path(f"{prefix}.fam").write_text(
        "".join(f"f{k} s{k} 0 0 {sexes[k]} {statuses[k]}\n" for k in range(200))
    )
    for name, count in (("keep", 150), ("remove", 30)):
        (folder / name).write_text("".join(f"f{k} s{k}\n" for k in rng.permutation(200)[:count]))
    for name, count in (("extract", 400), ("exclude", 90)):
        (folder / name).write_text("".join(f"v{k}\n" for k in rng.permutation(620)[:count]))
    return prefix


def assert_same_as_plink(prefix, folder, **flags):
    words = [word for name, value in flags.items() for word in (f"--{name}", value)]
    words = [word.replace("_", "-") if str(word)[:2] == "--" else word for word in words]
    out = folder / "plink"
    plink("--bfile", prefix, *words, "--nonfounders", "--make-bed", "--out", out)
    expected = open_study(Input(out))
    varies = [len(set(row[row >= 0])) > 1 for row in expected.read(expected.selected)]
    kept_ids = [line.split()[1] for line in Path(f"{out}.bim").read_text().splitlines()]

    study = open_study(Input(prefix, **flags)).filtered()
    samples = study.fileset.samples
    assert [[samples.fid[k], samples.iid[k]] for k in study.samples] == [
        line.split()[:2] for line in Path(f"{out}.fam").read_text().splitlines()
    ]
    assert study.variants.bim_ids.take(study.selected).tolist() == list(np.array(kept_ids)[varies])
    assert study.selected.size * study.samples.size < len(study.variants) * len(samples)


@pytest.mark.parametrize(
    "flags",
    [
        {"maf": 0.1},
        {"maf": 0.25},
        {"geno": 0.05},
        {"mind": 0.06},
        {"hwe": 0.01},
        {"hwe": 1e-6},
        {"chr": "1,7-22,X"},
        {"chr": "2", "from_bp": 80_000, "to_bp": 120_000},
        {"chr": "7", "mind": 0.04},
        {"keep": "keep", "remove": "remove", "maf": 0.2},
        {"extract": "extract", "exclude": "exclude", "mind": 0.05},
        {"keep": "keep", "exclude": "exclude", "mind": 0.08, "geno": 0.05, "hwe": 0.05, "maf": 0.1},
    ],
    ids=lambda flags: "-".join(flags),
)
def test_each_filter_and_their_order(messy, tmp_path, flags):
    flags = {name: messy.parent / name if name == value else value for name, value in flags.items()}
    assert_same_as_plink(messy, tmp_path, **flags)


@pytest.mark.parametrize("name", ["asthma", "ra_gse39428", "hapmap3_thinned", "kg2504_common"])
def test_real_data(name, tmp_path):
    assert_same_as_plink(shared(name), tmp_path, mind=0.1, geno=0.03, hwe=0.01, maf=0.1)
