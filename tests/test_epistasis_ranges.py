"""`epistasis --by-range`."""

import numpy as np
import pandas as pd
import pytest
from support import parse, random_genotypes, run, table, write_fileset

from epiblock.methods.epistasis import resampling, tester
from epiblock.methods.epistasis.main_effects import null_risks
from epiblock.study.coding import Coding
from epiblock.study.pairs import Tile

TILES = [Tile(np.arange(6), np.arange(6, 11), np.zeros(6, np.int64))]


def bind(rng, coding, is_status, samples, missing):
    genotypes = random_genotypes(rng, 11, samples, missing, (0.15, 0.5), linkage=0.7)
    y = 0.8 * (genotypes[2] > 0) + rng.logistic(size=samples)
    y = 1.0 * (y > 1) if is_status else y
    return genotypes, tester.Tester(coding, y, is_status).bind_genotypes(genotypes)


@pytest.mark.parametrize(("samples", "missing"), [(150, 0), (2300, 0.05)])
@pytest.mark.parametrize("is_status", [True, False])
@pytest.mark.parametrize("coding", [Coding.genotypic, Coding.additive, Coding.recessive])
def test_each_draw_is_judged_as_a_full_test_of_it_would_be(coding, is_status, samples, missing):
    genotypes, bound = bind(np.random.default_rng(0), coding, is_status, samples, missing)
    sampler = resampling.Resampler(bound)
    draws = sampler._draw(np.uint64(7), null_risks(bound, TILES) if is_status else None)
    beaten = sampler._beaten(draws, sampler._blocks(TILES, None), np.log(0.008), 150)

    bits = np.unpackbits(draws.panel.bits.view(np.uint8), axis=2, bitorder="little")
    values = (bits.T.astype(float) @ 2.0 ** np.arange(len(bits)))[
        np.arange(512).reshape(64, 8).T.ravel()
    ]
    values = values[:, bound.tester.by_bit(np.ones(samples)) > 0]
    ordered = genotypes[:, np.concatenate(bound.tester.groups)]
    least = np.array(
        [
            np.nanmin(
                full.bind_genotypes(ordered).test(*TILES[0].listed()).results[:, tester.LOG_P]
            )
            for full in (tester.Tester(coding, y, is_status) for y in values[:150])
        ]
    )
    # With missing calls, a drawn trait's variance is that of all samples.
    slack = 0.15 if missing and not is_status else 1e-4
    assert 5 < len(beaten) < resampling.ENOUGH
    assert set(np.flatnonzero(least < np.log(0.008) - slack)) <= set(beaten)
    assert set(beaten) <= set(np.flatnonzero(least < np.log(0.008) + slack))


@pytest.mark.parametrize("is_status", [True, False])
def test_p_is_uniform_under_main_effects(is_status):
    rng = np.random.default_rng(1)
    bounds = (bind(rng, Coding.genotypic, is_status, 500, 0.02)[1] for _ in range(400))
    p = np.array([resampling.Resampler(b).test(TILES, 512, [k]).p for k, b in enumerate(bounds)])
    for level in (0.05, 0.2, 0.5):
        assert abs(np.mean(p <= level) - level) < 3.5 * np.sqrt(level * (1 - level) / len(p))


def test_main_effects_on_linked_ranges_are_no_interaction():
    """Two populations link the ranges, so pairs that only tag a causal variant seem to interact."""
    rng, p = np.random.default_rng(5), []
    for k in range(40):
        parts = [random_genotypes(rng, 11, 700, 0, maf) for maf in ((0.05, 0.15), (0.6, 0.8))]
        genotypes = np.hstack(parts)
        y = genotypes[2] + genotypes[8] + rng.normal(size=1400)
        bound = tester.Tester(Coding.genotypic, y, False).bind_genotypes(genotypes)
        found = resampling.Resampler(bound).test(TILES, 512, [k])
        p.append((np.exp(found.least_log_p) * found.tests, found.p))
    bonferroni, resampled = (np.array(p) <= 0.05).mean(axis=0)
    assert resampled < 0.2 < 0.8 < bonferroni


def test_the_command(tmp_path):
    rng = np.random.default_rng(2)
    genotypes = random_genotypes(rng, 60, 800, 0.01, (0.2, 0.4), linkage=0.5)
    status = 1 + (3 * (genotypes[3] > 0) * (genotypes[25] > 0) + rng.logistic(size=800) > 1)
    prefix = write_fileset(tmp_path / "s", genotypes, status)
    (tmp_path / "genes").write_text("".join(f"1 {k}0001 {k + 1}0000 G{k}\n" for k in range(6)))
    job = "epistasis", "--bfile", prefix, "--ranges", tmp_path / "genes"
    whole = run(*job, "--by-range", "--perm", 1999, "--adjust", "--threads", 2).stdout
    rows = parse(whole)
    assert " ".join(rows) == "RANGE1 RANGE2 TESTS SNP1 SNP2 MIN_P P P_BONF Q_BH"
    assert rows.iloc[0, :5].tolist() == ["G0", "G2", 100, "v3", "v25"]
    assert rows.iloc[0, 6:8].tolist() == [1 / 2000, 15 / 2000]
    pairs = table(*job)
    least = pairs.groupby([(pairs.BP1 - 1) // 10000, (pairs.BP2 - 1) // 10000]).P.min()
    pd.testing.assert_series_equal(
        rows.sort_values(["RANGE1", "RANGE2"]).MIN_P, least, check_index=False, check_names=False
    )

    for k in (1, 2, 3, 4):
        run(*job, "--by-range", "--perm", 1999, "--parallel", k, 4, "--out", tmp_path / f"part{k}")
    assert run("merge", *tmp_path.glob("part*"), "--adjust").stdout == whole
