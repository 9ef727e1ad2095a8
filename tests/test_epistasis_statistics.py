"""The numbers that `epistasis` prints, against statsmodels, scipy and PLINK."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from epistasis_reference import designs, least_deviance, minor_counts, reference
from numba import njit
from scipy import stats
from support import plink, random_genotypes, read_genotypes, run, shared, table, write_fileset

from epiblock.kernels.distributions import log_chi_square_tail, log_f_tail
from epiblock.methods.epistasis import tester as epistasis
from epiblock.methods.epistasis.tester import LOG_P, STAT, fit_tables
from epiblock.study.coding import Coding

CODINGS = ["genotypic", "additive", "dominant", "recessive"]


def awkward_genotypes(rng, samples):
    """Common, rare, inbred, duplicated and flipped variants, some with missing calls."""
    genotypes = random_genotypes(rng, 8, samples, maf=(0.25, 0.5))
    genotypes[1] = random_genotypes(rng, 1, samples, maf=(0.04, 0.04))[0]
    genotypes[2] = 2 * (genotypes[2] > 0)
    genotypes[3] = genotypes[0]
    genotypes[4] = 2 - genotypes[4]
    genotypes[5:][rng.random((3, samples)) < 0.15] = -1
    return genotypes


@pytest.mark.parametrize("adjusted", ["", "covar", "by-snp"])
@pytest.mark.parametrize("is_status", [True, False])
@pytest.mark.parametrize("coding", CODINGS)
def test_every_test_equals_statsmodels(tmp_path, coding, is_status, adjusted):
    rng = np.random.default_rng(len(coding) + is_status)
    genotypes = awkward_genotypes(rng, 330)
    coded = minor_counts(genotypes)
    covariates = np.column_stack([rng.normal(50, 9, 330), rng.integers(2, size=330)]).round(3)
    y = 0.8 * (coded[0] > 0) * (coded[6] > 0) + covariates[:, 1] + rng.logistic(size=330)
    y = 1.0 * ((y > 1) & (coded[7] != 2)) if is_status else y.round(4) + 1000  # With separation.
    prefix = write_fileset(tmp_path / "study", genotypes, y + is_status)
    flags = ["--plain-p" if is_status else "--raw-trait", "--test", coding]
    if adjusted:
        frame = pd.DataFrame(covariates, [f"s{k}" for k in range(330)], ["age", "sex"])
        frame.assign(twice=2 * frame.age + frame.sex).to_csv(tmp_path / "covar", index_label="IID")
        flags += ["--covar", tmp_path / "covar", *["--covar-by-snp"] * (adjusted == "by-snp")]
    pairs = list(combinations(range(8), 2))[:: 2 if adjusted == "by-snp" else 1]
    listed = "".join(f"v{a} v{b}\n" for a, b in pairs)
    rows = table("epistasis", "--bfile", prefix, "--pairs", "-", *flags, stdin=listed)

    assert len(rows) == len(pairs)
    for (a, b), (_, row) in zip(pairs, rows.iterrows()):
        given = covariates if adjusted else None
        expected = reference(coded[a], coded[b], y, coding, is_status, given, adjusted == "by-snp")
        assert np.isnan(row.P) == ("P" not in expected)
        for name, value in expected.items():
            loose = name == "P" and expected["STAT"] < 1e-4
            assert row[name] == pytest.approx(value, rel=2e-5, abs=1e-2 if loose else 2e-6), name
        called = (coded[a] >= 0) & (coded[b] >= 0)
        assert pytest.approx(np.corrcoef(coded[[a, b]][:, called])[0, 1] ** 2, 1e-5) == row.R2


def test_sparse_and_separated_tables_converge():
    rng = np.random.default_rng(1)
    scale = 10 ** rng.uniform(-0.7, 1.5, (150, 1, 1, 1))
    tables = rng.poisson(rng.exponential(size=(150, 2, 3, 3)) * scale)
    tables *= rng.random(tables.shape) < 0.7
    for coding in (Coding.genotypic, Coding.additive):
        results = fit_tables(tables, coding)
        assert np.isfinite(results[:, STAT]).sum() > 90
        for counts, result in zip(tables, results):
            if np.isfinite(result[STAT]):
                y, first, second = np.repeat(
                    np.indices((2, 3, 3)).reshape(3, -1), counts.ravel(), 1
                )
                null, full = designs(first, second, coding, np.empty((len(y), 0)))
                expected = least_deviance(null, y) - least_deviance(full, y)
                assert result[STAT] == pytest.approx(expected, rel=1e-7, abs=1e-6)
        alone = np.vstack([fit_tables(tables[k : k + 1], coding) for k in range(len(tables))])
        np.testing.assert_array_equal(alone, results)


@pytest.mark.parametrize("coding", list(Coding))
def test_the_correction_only_raises_p_and_fades(coding):
    rng = np.random.default_rng(2)
    small = rng.poisson(rng.exponential(4, (2000, 2, 3, 3)))
    corrected, plain = fit_tables(small, coding), fit_tables(small, coding, corrected=False)
    np.testing.assert_array_equal(corrected[:, :LOG_P], plain[:, :LOG_P])
    assert np.nanmin(corrected[:, LOG_P] - plain[:, LOG_P]) >= 0
    assert np.nanmean(corrected[:, LOG_P] - plain[:, LOG_P]) > 0.01
    large = rng.poisson(1e5, (50, 2, 3, 3))
    np.testing.assert_allclose(fit_tables(large, coding), fit_tables(large, coding, False), 1e-4)


@pytest.mark.parametrize(
    ("coding", "maf"), [(Coding.genotypic, (0.2, 0.5)), (Coding.recessive, (0.05, 0.1))]
)
def test_small_studies_hold_the_nominal_level(coding, maf):
    rng, pairs = np.random.default_rng(3), 400_000
    f = rng.uniform(*maf, (2, pairs, 1))
    first, second = np.concatenate([(1 - f) ** 2, 2 * f * (1 - f), f**2], axis=2)
    cells = (first[:, :, None] * second[:, None, :]).reshape(pairs, 1, 9)
    tables = rng.multinomial(200, cells, size=(pairs, 2))
    plain, corrected = (
        np.mean(log_p[np.isfinite(log_p)] <= np.log(0.05)) / 0.05
        for log_p in (fit_tables(tables, coding, flag)[:, LOG_P] for flag in (False, True))
    )
    assert 0.7 < corrected < 1.15 < plain


@njit
def tails(value, df, residual_df):
    return log_chi_square_tail(value, df), log_f_tail(value, float(df), residual_df)


@pytest.mark.parametrize("df", [1, 2, 3, 4])
def test_tails_match_scipy(df):
    for value in [0, 1e-6, 0.3, 2, 9, 60, 250, 1300]:
        for residual_df in [1.0, 7.0, 395.0, 1e6]:
            chi_square, f = tails(float(value), df, residual_df)
            assert chi_square == pytest.approx(stats.chi2.logsf(value, df), 1e-9, 1e-9)
            if (expected := stats.f.sf(value, df, residual_df)) > 1e-290:
                assert f == pytest.approx(np.log(expected), 1e-8, 1e-8)


def test_a_huge_effect_keeps_a_p_value(tmp_path):
    genotypes = np.random.default_rng(3).integers(2, size=(2, 3000)).astype(np.int8)
    prefix = write_fileset(tmp_path / "xor", genotypes, 1 + (genotypes[0] ^ genotypes[1]))
    row = run("epistasis", "--bfile", prefix, "--plain-p").stdout.splitlines()[1].split("\t")
    mantissa, exponent = map(float, row[-1].split("e"))
    expected = (np.log(2) + stats.norm.logsf(float(row[-3]) ** 0.5)) / np.log(10)
    assert exponent < -800
    assert np.log10(mantissa) + exponent == pytest.approx(expected, abs=0.01)


def test_a_trait_is_rank_normalised(tmp_path):
    rng = np.random.default_rng(4)
    genotypes = random_genotypes(rng, 2, 200, maf=(0.3, 0.4))
    y = rng.lognormal(3, 1, 200).round()
    row = table("epistasis", "--bfile", write_fileset(tmp_path / "s", genotypes, y)).iloc[0]
    normal = stats.norm.ppf((stats.rankdata(y) - 0.5) / 200)
    assert pytest.approx(reference(*genotypes, normal, "genotypic", False)["P"], 1e-5) == row.P


def test_a_trait_is_rank_normalised_after_its_covariates(tmp_path):
    rng = np.random.default_rng(4)
    genotypes, baseline = random_genotypes(rng, 2, 200, maf=(0.3, 0.4)), rng.normal(size=200)
    y = 10 * baseline + rng.standard_cauchy(200)
    (tmp_path / "c").write_text("".join(f"f{k} s{k} {x}\n" for k, x in enumerate(baseline)))
    prefix = write_fileset(tmp_path / "s", genotypes, y)
    row = table("epistasis", "--bfile", prefix, "--covar", tmp_path / "c").iloc[0]
    y = stats.norm.ppf((stats.rankdata(y) - 0.5) / 200)
    residuals = y - np.polyval(np.polyfit(baseline, y, 1), baseline)
    normal = stats.norm.ppf((stats.rankdata(residuals) - 0.5) / 200)
    expected = reference(*genotypes, normal, "genotypic", False, baseline[:, None])
    assert pytest.approx(expected["P"], 1e-5) == row.P


def test_slopes_by_genotype_hold_the_nominal_level():
    rng, log_p = np.random.default_rng(6), []
    for _ in range(30):
        y, covariates = 1.0 * rng.integers(2, size=400), rng.normal(size=(400, 5))
        tester = epistasis.Tester(Coding.genotypic, y, True, True, covariates, by_snp=True)
        bound = tester.bind_genotypes(random_genotypes(rng, 200, 400, maf=(0.2, 0.5)))
        log_p += [*bound.test(np.arange(100), np.arange(100, 200)).results[:, LOG_P]]
    assert 0.4 < np.mean(np.array(log_p) <= np.log(0.05)) / 0.05 < 1.2


def with_plink(ours, path):
    theirs = pd.read_csv(path, sep=r"\s+")
    return ours.merge(theirs, on=["SNP1", "SNP2"], suffixes=("", "_PLINK"))


@pytest.mark.parametrize("name", ["simulated", "inbred", "asthma", "ra_gse39428"])
def test_stat_and_df_equal_boost(tmp_path, name):
    rng = np.random.default_rng(5)
    genotypes = random_genotypes(rng, 40, 900, missing=0.03, linkage=0.5)
    if name == "inbred":
        genotypes[genotypes == 1] = 2
    prefix = write_fileset(tmp_path / "s", genotypes, rng.integers(1, 3, 900))
    prefix = prefix if name in ("simulated", "inbred") else shared(name)
    plink("--bfile", prefix, "--fast-epistasis", "boost", "--epi1", 1, "--out", tmp_path / "p")
    both = with_plink(table("epistasis", "--bfile", prefix), tmp_path / "p.epi.cc").dropna()
    assert len(both) > 700
    assert (both.DF == both.DF_PLINK).mean() > 0.999
    # PLINK stops early, which can only overstate STAT.
    excess = both.STAT_PLINK - both.STAT
    assert excess.min() > -1e-3
    assert excess.median() < 1e-3
    assert excess[both.MIN_CELL >= 20].max() < 5e-3


@pytest.mark.parametrize("is_status", [True, False])
def test_additive_equals_plink(tmp_path, is_status):
    rng = np.random.default_rng(6)
    genotypes = random_genotypes(rng, 25, 800, missing=0.03, maf=(0.15, 0.85))
    y = rng.integers(1, 3, 800) if is_status else rng.normal(size=800).round(4)
    prefix = write_fileset(tmp_path / "s", genotypes, y)
    plink("--bfile", prefix, "--epistasis", "--epi1", 1, "--out", tmp_path / "p")
    flags = [] if is_status else ["--raw-trait"]
    ours = table("epistasis", "--bfile", prefix, "--test", "additive", *flags)
    both = with_plink(ours, tmp_path / f"p.epi.{'cc' if is_status else 'qt'}")
    assert len(both) == 300
    np.testing.assert_allclose(
        both.BETA, np.log(both.OR_INT) if is_status else both.BETA_INT, 0, 1e-4
    )
    np.testing.assert_allclose((both.BETA / both.SE) ** 2, both.STAT_PLINK, 5e-3, 1e-3)


def test_real_covariates_equal_statsmodels():
    prefix = shared("asthma")
    frame = pd.read_csv(f"{prefix}.covar", sep="\t").iloc[:, 2:]
    complete = frame.notna().all(axis=1).to_numpy()
    covariates = pd.get_dummies(frame[complete], drop_first=True).to_numpy(float)
    y = np.loadtxt(f"{prefix}.fam", usecols=5)[complete] - 1
    coded = minor_counts(read_genotypes(prefix)[:, complete])
    rows = table("epistasis", "--bfile", prefix, "--covar", f"{prefix}.covar")
    assert len(rows) == 51 * 50 / 2
    for second in range(1, 5):
        expected = reference(coded[0], coded[second], y, "genotypic", True, covariates)
        assert rows.STAT[second - 1] == pytest.approx(expected["STAT"], 1e-5)
