import numpy as np
import pandas as pd
import pytest
from support import error, read_genotypes, run, table


def simulate(prefix, *flags):
    return table("simulate", "coalescent", "--make-bed", prefix, "--seed", 1, *flags)


@pytest.mark.parametrize("recombination", [0, 2e-8, 3e-6])
def test_exactly_the_snps_and_samples_asked_for(tmp_path, recombination):
    flags = "--samples", 51, "--snps", 161, "--chromosomes", 2, "--maf", 0.05
    rows = simulate(tmp_path / "sim", *flags, "--recombination", recombination)
    genotypes = read_genotypes(tmp_path / "sim")
    bim = pd.read_csv(tmp_path / "sim.bim", sep="\t", header=None)
    maf = genotypes.mean(axis=1) / 2
    assert genotypes.shape == (161, 51) and maf.min() >= 0.05 and maf.max() <= 0.5
    assert rows.SNPS.tolist() == bim.groupby(0).size().tolist() == [81, 80]
    assert bim[1].is_unique and (bim.groupby(0)[3].diff().dropna() > 0).all()
    assert rows.BP2.tolist() == bim.groupby(0)[3].max().tolist()
    assert rows.MEAN_MAF[0] == pytest.approx(maf[:81].mean(), rel=1e-5)
    assert (rows.PIECES > 1).all() == (recombination == 3e-6)


def test_density_and_frequencies_follow_neutral_theory(tmp_path):
    flags = "--samples", 10, "--snps", 4000, "--maf", 0, "--recombination", 2e-7
    rows = simulate(tmp_path / "sim", *flags)
    copies = np.arange(1, 20)
    # Each SNP is linked to only a few others at this rate, so errors are about 2 / sqrt(4000).
    assert 4000 / rows.BP2[0] == pytest.approx(4e4 * 2e-8 * (1 / copies).sum(), rel=0.12)
    folded = np.bincount(np.minimum(copies, 20 - copies), 1 / copies) / (1 / copies).sum()
    found = np.bincount(read_genotypes(tmp_path / "sim").sum(axis=1)) / 4000
    np.testing.assert_allclose(found, folded, atol=0.05)


def test_ld_falls_with_recombination_and_threads_change_nothing(tmp_path):
    adjacent = []
    for rate in (2e-8, 2e-7, 2e-6):
        flags = "--samples", 100, "--snps", 200, "--maf", 0.1, "--recombination", rate
        simulate(tmp_path / "sim", *flags, "--threads", 1)
        adjacent.append((np.corrcoef(read_genotypes(tmp_path / "sim")).diagonal(1) ** 2).mean())
    assert adjacent[0] > 1.3 * adjacent[1] > 1.3**2 * adjacent[2]
    run("simulate", "coalescent", *flags, "--seed", 1, "--threads", 3, "--make-bed", tmp_path / "x")
    assert (tmp_path / "x.bed").read_bytes() == (tmp_path / "sim.bed").read_bytes()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--recombination", 0.1], "would take days"),
        (["--mutation", 0], "above 0"),
        (["--mutation", 1e-14], "PLINK's limit"),
        (["--snps", 3, "--chromosomes", 4], "at most --snps"),
    ],
)
def test_hopeless_requests_are_refused(tmp_path, flags, message):
    assert message in error("simulate", "coalescent", "--make-bed", tmp_path / "s", *flags, code=2)
    assert not list(tmp_path.iterdir())
