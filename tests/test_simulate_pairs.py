import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import chisquare, entropy
from support import error, plink, read_genotypes, run, table

from epiblock.methods.simulate.design import read_design
from epiblock.methods.simulate.network import correlated, solve_design
from epiblock.methods.simulate.polytope import NmiRange
from epiblock.runtime.errors import DataError

# Designs of this version must open in every later release.
VERSION_1 = """
version = 1
maf = 0.3

[start]
maf = { B1 = 0.35, B2 = 0.35, B3 = 0.35 }
r2 = [0.7, 0.6]
nmi = [0.6, "max"]

[[add]]
from = "A2"
r2 = 0.5
maf = 0.25
count = 2

[[add]]
from = ["A3", "B3"]
r2 = { A3-A6 = 0.6, B3-B4 = 0.55 }
nmi = 0.55
"""


def plain_nmi(first, second):
    joint = pd.crosstab(first, second).to_numpy()
    one, two = entropy(joint.sum(axis=1)), entropy(joint.sum(axis=0))
    return (one + two - entropy(joint.ravel())) / np.sqrt(one * two)


def simulate(folder, *flags, **options):
    rows = table("simulate", "pairs", "--make-bed", folder / "sim", "--seed", 1, *flags, **options)
    names = [line.split()[1] for line in (folder / "sim.bim").read_text().splitlines()]
    return rows.set_index(["MEASURE", "SNPS"]), dict(zip(names, read_genotypes(folder / "sim")))


def assert_fileset_meets_targets(rows, snps, samples):
    """Tolerances are five standard errors."""
    for (measure, name), (target, achieved) in rows.iterrows():
        own = [snps[snp] for snp in name.replace("-", ",").split(",")]
        if measure == "MAF":
            assert own[0].mean() / 2 == pytest.approx(achieved, rel=1e-5)
            assert abs(achieved - target) < 5 * np.sqrt(target * (1 - target) / (2 * samples))
            shares = np.array([(1 - target) ** 2, 2 * target * (1 - target), target**2])
            assert chisquare(np.bincount(own[0]), shares * samples).pvalue > 1e-6
        elif measure == "R2":
            # No correlation of binary variables this common varies more than one of zero.
            for r in (abs(np.corrcoef(*own)[0, 1]), np.sqrt(achieved)):
                assert abs(r - np.sqrt(target)) < 5 / np.sqrt(samples)
        else:
            assert abs(achieved - target) < 5 / np.sqrt(samples)
        if measure == "GENOTYPE_NMI":
            found = plain_nmi(3 * own[0] + own[1], 3 * own[2] + own[3])
            assert found == pytest.approx(achieved, rel=1e-5)


def test_default_is_the_papers_scenario(tmp_path):
    rows, snps = simulate(tmp_path, "--snps", 5, "--samples", 50_001)
    assert list(snps) == [f"{region}{k}" for region in "AB" for k in range(1, 6)]
    target = rows.TARGET
    assert (target["MAF"] == 0.4).all()
    assert target["R2"][["A1,A2", "A2,A3", "B1,B3", "A1,A5", "A2,B3"]].tolist() == [
        *(0.8, 0.8, 0.8, 0.7, 0)
    ]
    assert target["NMI"].round(2).tolist() == [0.7, 0.85]
    assert_fileset_meets_targets(rows, snps, 50_001)


def test_version_1_design(tmp_path):
    rows, snps = simulate(tmp_path, "--design", "-", "--samples", 40_000, stdin=VERSION_1)
    assert len(snps) == 10
    target = rows.TARGET
    assert target["MAF"][["A1", "B2", "A5", "B4"]].tolist() == [0.3, 0.35, 0.25, 0.3]
    links = ["A1,A3", "B2,B3", "A2,A5", "A3,A6", "B3,B4"]
    assert target["R2"][links].tolist() == [0.7, 0.6, 0.5, 0.6, 0.55]
    assert target["NMI"][["A1-B1,A2-B2", "A3-B3,A6-B4"]].tolist() == [0.6, 0.55]
    assert_fileset_meets_targets(rows, snps, 40_000)


def test_pairs_added_to_linked_regions_meet_their_targets(tmp_path):
    across = ", ".join(f"A{a}-B{b} = 0.05" for a in (1, 2, 3) for b in (1, 2, 3))
    design = f"start = {{ r2 = {{ {across} }}, nmi = 'min' }}\n" + "".join(
        f"[[add]]\nfrom = {parents}\n" for parents in (["A2", "B3"], "'A4'", ["A5", "B4"])
    )
    rows, snps = simulate(tmp_path, "--design", "-", "--samples", 60_000, stdin=design)
    assert rows.TARGET["R2", "A4,B4"] == pytest.approx(0.05 * 0.7 * 0.7)
    assert_fileset_meets_targets(rows, snps, 60_000)


@pytest.mark.parametrize("seed", range(4))
def test_no_distribution_lies_outside_the_nmi_range(seed):
    rng = np.random.default_rng(seed)
    r = dict.fromkeys(itertools.combinations(range(4), 2), 0.0)
    r[0, 2], r[1, 3] = rng.uniform(0.3, 0.75, 2)
    polytope = correlated(rng.uniform(0.3, 0.4, 4), r, range(4))
    span, found = NmiRange(polytope), []

    def nmi(q, sign=1):
        joint = np.maximum(q, 1e-300).reshape(4, 4)
        one, two = entropy(joint.sum(axis=0)), entropy(joint.sum(axis=1))
        return sign * (one + two - entropy(joint.ravel())) / np.sqrt(one * two)

    basis = np.linalg.svd(polytope.rows)[2][11:].T
    inside = {"type": "ineq", "fun": lambda x: polytope.centre + basis @ x}
    for sign in (1, -1, -1, -1):
        start = rng.normal(0, 0.002, 5)
        best = minimize(
            lambda x, sign=sign: nmi(polytope.centre + basis @ x, sign), start, constraints=inside
        )
        found.append(sign * best.fun)
    assert found[0] == pytest.approx(span.least, abs=1e-4)
    assert span.least < max(found) <= span.greatest + 1e-4
    for target in np.linspace(span.least, span.greatest, 4):
        q = span.solutions(target, 1)[0]
        assert q.min() >= 0 and nmi(q) == pytest.approx(target, abs=1e-7)
        np.testing.assert_allclose(polytope.rows @ q, polytope.values, atol=1e-8)


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ("start.nmi = [0.7, 0.9]", "NMI 0.9 for A1-B1,A3-B3 .* 0.7037 to 0.8527"),
        # The largest r2 between frequencies p < q is p (1 - q) / (q (1 - p)).
        ("[[add]]\nfrom = 'A1'\nmaf = 0.1", r"\[\[add\]\] 1: r2 0.7 for A1,A4 .* 0.0000 to 0.1667"),
        ("start.r2 = { A2-A3 = 0.2 }", "r2 0.2 for A2,A3 .* 0.6223 to"),
        ("[[add]]\nfrom = 'A4'", "among A1-A3 and B1-B3"),
        ("[[add]]\nfrom = ['A1', 'A2']", "one of each region"),
        ("[[add]]\nfrom = 'A1'\nnmi = 0.5", "nmi needs a pair"),
        ("[[add]]\nfrom = 'A1'\ncount = 1e9", "count must be"),
        ("[add]\nfrom = 'A1'", "two brackets"),
        ("start.r2 = { A1-A9 = 0.2 }", "no link 'A1-A9'"),
        ("start.r2 = 80", "from 0 to 1"),
        ("maf = nan", "maf = nan"),
        ("mafs = 0.3", "unknown key 'mafs'"),
        ("version = 2", "version 1 only"),
        ("\n\nmaf = ", "not TOML.*line 3"),
    ],
)
def test_bad_designs_are_refused(tmp_path, design, message):
    (tmp_path / "design.toml").write_text(design + "\n")
    with pytest.raises(DataError, match=message):
        solve_design(read_design(tmp_path / "design.toml"))


def test_a_refused_design_leaves_no_files(tmp_path):
    flags = "--design", "-", "--make-bed", tmp_path / "sim"
    assert "0.7037 to 0.8527" in error("simulate", "pairs", *flags, stdin="start.nmi = 0.5")
    assert not list(tmp_path.iterdir())


def test_the_logged_seed_repeats_the_run_on_any_threads(tmp_path):
    flags = "simulate", "pairs", "--samples", 40_003, "--make-bed"
    first = run(*flags, tmp_path / "one", "--threads", 1)
    seed = first.stderr.split("--seed ")[1].split(".")[0]
    again = run(*flags, tmp_path / "two", "--threads", 3, "--seed", seed)
    assert first.stdout == again.stdout != run(*flags[:-1]).stdout
    assert (tmp_path / "one.bed").read_bytes() == (tmp_path / "two.bed").read_bytes()


@pytest.mark.parametrize("program", ["plink1.9", "plink2"])
@pytest.mark.parametrize("command", ["pairs", "coalescent"])
def test_plink_reads_the_filesets(tmp_path, program, command):
    prefix = tmp_path / "sim"
    run("simulate", command, "--samples", 103, "--snps", 8, "--seed", 2, "--make-bed", prefix)
    export = (
        ["--recode", "A", "--keep-allele-order"] if program == "plink1.9" else ["--export", "A"]
    )
    plink("--bfile", prefix, *export, "--out", prefix, program=program)
    counts = pd.read_csv(Path(f"{prefix}.raw"), sep=r"\s+").iloc[:, 6:].to_numpy().T
    np.testing.assert_array_equal(
        counts if program == "plink1.9" else 2 - counts, read_genotypes(prefix)
    )
