"""`epiblock brsvm`, run as users run it."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from support import error, parse, plink, random_genotypes, run, shared, table, write_fileset

from epiblock.methods.brsvm.tuning import Point, is_past_best

SAMPLES, VARIANTS, CAUSAL = 900, 90, [10, 40, 70]
WEIGHT_COLUMNS = ["CHR", "BP", "SNP", "A1", "BLOCK", "WEIGHT", "P"]


def brsvm(prefix, *arguments, **options):
    """The weights, metrics and predictions of one run."""
    metrics, predictions = (prefix.with_name(name) for name in ("metrics.tsv", "predictions.tsv"))
    outputs = "--metrics", metrics, "--predictions", predictions, "--threads", 1
    weights = table("brsvm", "--bfile", prefix, *arguments, *outputs, **options)
    return weights, dict(parse(metrics.read_text()).to_numpy()), parse(predictions.read_text())


def write_columns(path, **columns):
    ids = {"FID": [f"f{k}" for k in range(SAMPLES)], "IID": [f"s{k}" for k in range(SAMPLES)]}
    pd.DataFrame(ids | columns).to_csv(path, sep="\t", index=False)
    return path


def rank_auc(rows):
    cases, controls = (rows.SCORE[code == rows.PHENO] for code in (2, 1))
    return stats.mannwhitneyu(cases, controls).statistic / (len(cases) * len(controls))


class Study:
    def __init__(self, folder):
        rng = np.random.default_rng(1)
        self.calls = random_genotypes(rng, VARIANTS, SAMPLES, 0.02, (0.2, 0.4), linkage=0.85)
        self.age, self.site = rng.normal(50, 10, SAMPLES), rng.choice(["a", "b", "c"], SAMPLES)
        self.trait = self.calls[CAUSAL].clip(0).T @ [1, -1, 1] + self.age / 20
        self.trait += (self.site == "b") + rng.normal(0, 0.7, SAMPLES)
        self.status = 1 + (self.trait > np.median(self.trait))
        self.prefix = write_fileset(folder / "study", self.calls, self.status)
        self.covar = write_columns(folder / "covar.tsv", age=self.age, site=self.site)
        self.model = folder / "model.json"

    def imputed(self, is_train):
        means = np.ma.masked_less(self.calls[:, is_train], 0).mean(axis=1)
        return np.where(self.calls < 0, means.data[:, None], self.calls)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("brsvm"))


@pytest.fixture(scope="module")
def default(study):
    return brsvm(study.prefix, "--save", study.model)


def rows_of(weights):
    return weights.SNP.str[1:].astype(int).to_numpy()


def test_default_run_agrees_with_its_own_outputs(study, default):
    weights, metrics, predictions = default
    assert list(weights) == WEIGHT_COLUMNS
    assert set(CAUSAL) <= set(rows_of(weights))
    is_train, test = (predictions.SET == "train").to_numpy(), predictions.query("SET == 'test'")
    assert test.PHENO.value_counts().tolist() == [90, 90]
    scores = metrics["intercept"] + weights.WEIGHT @ study.imputed(is_train)[rows_of(weights)]
    np.testing.assert_allclose(predictions.SCORE, scores, atol=1e-4)
    assert metrics["test_auc"] == pytest.approx(rank_auc(test), abs=1e-3)
    truth = predictions.assign(SCORE=study.calls[CAUSAL].clip(0).T @ [1, -1, 1])
    assert metrics["test_auc"] > rank_auc(truth[~is_train]) - 0.03
    assert metrics["test_accuracy"] == pytest.approx(np.mean((test.SCORE > 0) + 1 == test.PHENO))
    assert metrics["nonzero"] == len(weights)
    assert metrics["gap"] <= 1e-4
    for row, p in zip(rows_of(weights), weights.P):
        used = is_train & (study.calls[row] >= 0)
        expected = stats.linregress(study.calls[row, used], study.status[used]).pvalue
        assert p == pytest.approx(expected, rel=1e-4, abs=0)
    share = np.mean(weights.P < 0.05 / VARIANTS)
    assert metrics["significant_share"] == pytest.approx(share, rel=1e-5)


def test_test_samples_change_no_weight(study, default, tmp_path):
    calls, is_test = study.calls.copy(), (default[2].SET == "test").to_numpy()
    calls[:, is_test] = random_genotypes(np.random.default_rng(2), VARIANTS, 180, 0.6, (0, 0.1))
    changed = write_fileset(tmp_path / "changed", calls, study.status)
    flags = "--maf", 0.27, "--geno", 0.03, "--hwe", 0.01
    before, after = brsvm(study.prefix, *flags), brsvm(changed, *flags)
    pd.testing.assert_frame_equal(before[0], after[0])
    assert after[1]["test_auc"] < 0.65 < before[1]["test_auc"]


def test_random_labels_give_empty_models(study, tmp_path):
    sizes = []
    for seed in range(5):
        status = np.random.default_rng(seed).permutation(study.status)
        weights, metrics, _ = brsvm(write_fileset(tmp_path / "null", study.calls, status))
        assert list(weights) == WEIGHT_COLUMNS
        assert abs(metrics["test_auc"] - 0.5) < 0.13
        sizes.append(len(weights))
    assert sizes.count(0) >= 4


def test_few_cases_still_rank(study, tmp_path):
    status = 1 + (study.trait > np.quantile(study.trait, 0.9))
    _, metrics, _ = brsvm(write_fileset(tmp_path / "rare", study.calls, status))
    assert metrics["test_auc"] > 0.8
    assert metrics["test_balanced_accuracy"] > 0.7


def test_lambda_gives_the_unweighted_objective_on_given_blocks(study, tmp_path):
    status = 1 + (study.trait > np.quantile(study.trait, 0.7))
    prefix = write_fileset(tmp_path / "fewer", study.calls, status)
    ranges = "1 30500 50500 middle\n1 1 35500 first\n"  # They overlap, and leave 40 variants out.
    flags = "--lambda", 0.01, "--alpha", 0.3, "--test-fraction", 0, "--blocks", "-"
    weights, metrics, predictions = brsvm(prefix, *flags, stdin=ranges)
    theta = np.bincount(rows_of(weights), weights.WEIGHT, VARIANTS)
    blocks = np.split(theta, [30, *range(50, VARIANTS)])
    penalty = sum(0.7 * np.sqrt(len(b) * (b @ b)) + 0.3 * np.abs(b).sum() for b in blocks)
    loss = np.maximum(0, 1 - (2 * status - 3) * predictions.SCORE).mean()
    assert metrics["objective"] == pytest.approx(loss + 0.01 * penalty, rel=1e-5)
    named = weights.set_index("SNP").BLOCK.fillna("none")
    assert named[["v10", "v40", "v70"]].tolist() == ["first", "middle", "none"]
    assert np.isnan(metrics["test_auc"])


def test_default_blocks_are_those_of_the_blocks_command(study):
    flags = "brsvm", "--bfile", study.prefix, "--test-fraction", 0, "--lambda", 0.02
    blocks = run("blocks", "--bfile", study.prefix).stdout
    assert run(*flags, "--blocks", "-", stdin=blocks).stdout == run(*flags).stdout


def test_short_lists(study, default):
    assert 0 < len(brsvm(study.prefix, "--max-nonzero", 4, "--penalty", "l1")[0]) <= 4
    flags = "--bfile", study.prefix, "--max-nonzero", 4, "--penalty", "ubr", "--blocks", "-"
    result = run("brsvm", *flags, stdin="1 1 99000 all\n")
    assert "smallest model has 90 weights" in result.stderr
    assert parse(result.stdout).empty
    _, metrics, _ = brsvm(study.prefix, "--select", "1se")
    assert metrics["lambda"] > default[1]["lambda"]
    assert metrics["cv_auc"] >= default[1]["cv_auc"] - default[1]["cv_auc_se"]


def test_path_waits_out_a_few_strong_blocks():
    def ends(*steps, all_blocks=500, cost=0):
        """Each step is (weights, blocks, merit), with a standard error of 0.01."""
        errors = np.array([0.01])
        path = [Point(SimpleNamespace(rows=range(n)), *step, errors, cost) for n, *step in steps]
        return is_past_best(path, all_blocks)

    start = (0, 0, 0.5), (120, 1, 0.66)
    few = *start, (270, 3, 0.66), (480, 5, 0.65), (670, 8, 0.65)
    assert not ends(*few)
    assert ends(*few, all_blocks=16)
    assert ends(*few, cost=1e9)
    assert not ends(*start, (130, 2, 0.67), (140, 2, 0.68), (150, 2, 0.69), cost=1e9)
    assert ends(*start, (270, 9, 0.66), (480, 15, 0.6605), (670, 25, 0.66))
    assert not ends(*start, (270, 9, 0.66), (480, 15, 0.665), (670, 45, 0.66))
    assert ends(*start, (270, 9, 0.66), (480, 25, 0.65))
    assert not ends(*start, *[(1, 1, 0.6)] * 12)
    assert ends(*start, *[(150, 9, 0.6)] * 12)


def test_default_path_passes_2000_weights_in_large_blocks(tmp_path):
    rng = np.random.default_rng(3)
    causal = random_genotypes(rng, 12, 300, maf=(0.2, 0.5))
    calls = np.repeat(causal, 360, axis=0)
    calls = np.where(rng.random(calls.shape) < 0.1, rng.permuted(calls, axis=1), calls)
    genetic = causal.sum(axis=0) + rng.normal(0, 0.3, 300)
    prefix = write_fileset(tmp_path / "dense", calls, 1 + (genetic > np.median(genetic)))
    weights, metrics, _ = brsvm(prefix, "--folds", 2, "--gap", 0.01)
    assert len(weights) > 2400
    assert metrics["test_auc"] > 0.9


def test_threads_change_nothing(study, tmp_path):
    rng = np.random.default_rng(8)
    calls = random_genotypes(rng, 600, SAMPLES, 0.02, linkage=0.85)  # Enough to be given threads.
    prefix = write_fileset(tmp_path / "s", calls, 1 + (calls[50] + rng.normal(size=SAMPLES) > 1))
    flags = "brsvm", "--bfile", prefix, "--covar", study.covar, "--threads"
    weights = run(*flags, 1).stdout
    assert "\tv50\t" in weights
    assert run(*flags, 3).stdout == weights


def test_covariates_are_reported_and_applied(study, tmp_path):
    model = tmp_path / "model.json.gz"
    _, metrics, predictions = brsvm(study.prefix, "--covar", study.covar, "--save", model)
    x = np.column_stack([np.ones(SAMPLES), study.age, study.site == "b", study.site == "c"])
    is_train = (predictions.SET == "train").to_numpy()
    alone = sm.Logit(study.status[is_train] - 1, x[is_train]).fit(disp=0).predict(x)
    expected = rank_auc(predictions.assign(SCORE=alone)[~is_train])
    assert metrics["covariate_auc"] == pytest.approx(expected, abs=1e-3)
    assert metrics["test_auc"] > expected + 0.1
    flags = "brsvm", "--bfile", study.prefix, "--apply", model
    sites = np.where(np.arange(SAMPLES) == 3, "new", np.char.upper(study.site))
    applied = table(*flags, "--covar", write_columns(tmp_path / "c", site=sites, age=study.age))
    np.testing.assert_allclose(applied.SCORE.drop(3), predictions.SCORE.drop(3), atol=1e-5)
    assert np.isnan(applied.SCORE[3])
    assert "age, site" in error(*flags)
    assert "'site'" in error(*flags, "--covar", write_columns(tmp_path / "c", age=study.age))


def test_quantitative_trait(study, tmp_path):
    pheno = write_columns(tmp_path / "trait.tsv", height=1000 * study.trait)
    weights, metrics, _ = brsvm(study.prefix, "--pheno", pheno, "--covar", study.covar)
    assert metrics["test_r2"] > metrics["covariate_r2"] + 0.3
    assert metrics["weight:age"] == pytest.approx(50, rel=0.15)
    assert set(CAUSAL) <= set(rows_of(weights))
    assert "squared" in error("brsvm", "--bfile", study.prefix, "--pheno", pheno, "--loss", "hinge")


def test_weights_work_with_plink2_score(study, tmp_path):
    weights, out = tmp_path / "weights.tsv", tmp_path / "plink"
    flags = "--lambda", 0.01, "--test-fraction", 0
    found, metrics, predictions = brsvm(study.prefix, *flags)
    run("brsvm", "--bfile", study.prefix, *flags, "--out", weights)
    score = "--score", weights, 3, 4, 6, "header", "cols=scoresums"
    plink("--bfile", study.prefix, *score, "--out", out, program="plink2")
    sums = pd.read_csv(f"{out}.sscore", sep="\t").SCORE1_SUM
    assert len(found) > 3
    np.testing.assert_allclose(sums + metrics["intercept"], predictions.SCORE, atol=1e-4)


def rewrite_bim(prefix, alleles):
    path = Path(f"{prefix}.bim")
    lines = [line.split()[:4] + list(own) for line, own in zip(path.open(), alleles)]
    path.write_text("".join("\t".join(line) + "\n" for line in lines))


def test_apply_matches_swaps_flips_and_positions(study, default, tmp_path):
    kinds = np.arange(VARIANTS) % 4
    calls = np.where((kinds % 2 == 1)[:, None] & (study.calls >= 0), 2 - study.calls, study.calls)
    other = write_fileset(tmp_path / "other", calls, ids=["."] * VARIANTS)
    rewrite_bim(other, np.array(["AG", "GA", "TC", "CT"])[kinds])
    applied = table("brsvm", "--bfile", other, "--apply", study.model)
    np.testing.assert_allclose(applied.SCORE, default[2].SCORE, atol=1e-5)
    assert applied.PHENO.isna().all()


def test_apply_refuses_much_absent_weight_and_imputes_a_little(study, default, tmp_path):
    weights, _, predictions = default
    flags = "brsvm", "--bfile", study.prefix, "--apply", study.model, "--exclude", "-"
    assert "weight is absent" in error(*flags, stdin="v10 v40")
    weights = weights[weights.WEIGHT.abs() < 0.05 * weights.WEIGHT.abs().sum()]
    least = weights.loc[weights.WEIGHT.abs().idxmax()]
    counts = study.imputed((predictions.SET == "train").to_numpy())[int(least.SNP[1:])]
    expected = predictions.SCORE - least.WEIGHT * (
        counts - counts[predictions.SET == "train"].mean()
    )
    np.testing.assert_allclose(table(*flags, stdin=least.SNP).SCORE, expected, atol=1e-4)


VERSION_1 = """{"format": "epiblock brsvm model", "version": 1, "is_status": true, "loss": "hinge",
"penalty": "br", "strength": 0.01, "gap": 1e-05, "intercept": -1.0, "covariates": [], "variants": [
{"chr": "1", "bp": 1000, "id": "v0", "a1": "A", "a2": "G", "mean": 0.5, "weight": 2.0},
{"chr": "1", "bp": 2000, "id": "v1", "a1": "A", "a2": "T", "mean": 0.4, "weight": 1.0}]}"""


@pytest.mark.parametrize(
    ("alleles", "treatment"),
    [(["AG", "AT"], "as written"), (["TC", "TA"], "frequency"), (["TC", "AT"], "frequency")],
)
def test_version_1_model_and_ambiguous_strands(tmp_path, alleles, treatment):
    calls = np.tile(np.int8([[0, 1, 2, -1], [0, 0, 1, 0]]), 10)
    prefix = write_fileset(tmp_path / "small", calls)
    rewrite_bim(prefix, alleles)
    result = run("brsvm", "--bfile", prefix, "--apply", "-", stdin=VERSION_1)
    assert parse(result.stdout).SCORE[:4].tolist() == [-1, 1, 4, 0]
    assert "1 A/T or C/G variant" in result.stderr
    assert treatment in result.stderr


def test_bad_model_files(study):
    flags = "brsvm", "--bfile", study.prefix, "--apply", "-"
    assert "Upgrade" in error(*flags, stdin=json.dumps(json.loads(VERSION_1) | {"version": 2}))
    for text in (VERSION_1[:200], VERSION_1.replace("2.0", "NaN"), VERSION_1.replace('"v0"', "7")):
        assert "damaged" in error(*flags, stdin=text)


def test_compare_and_plot(study, default, tmp_path):
    plot, scores = tmp_path / "plot.svg", tmp_path / "scores.tsv"
    outputs = "--plot", plot, "--predictions", scores
    rows = table("brsvm", "--bfile", study.prefix, "--compare", *outputs).set_index("MODEL")
    assert rows.index.tolist() == ["BRLog", "UBRLog", "L1Log", "BRSVM", "UBRSVM", "L1SVM"]
    for column, value in rows.loc["BRSVM"].items():
        assert value == default[1][column.lower()]
    assert parse(scores.read_text()).MODEL.value_counts().tolist() == [SAMPLES] * 6
    assert f"L1SVM, AUC {rows.TEST_AUC['L1SVM']:.3f}" in plot.read_text()


@pytest.mark.parametrize(
    "flags",
    [
        "--lambda 0",
        "--lambda 0.1 --folds 3",
        "--penalty l1 --alpha 0.3",
        "--compare --loss hinge",
        "--apply - --penalty l1",
    ],
)
def test_flags_that_make_no_sense(study, flags):
    assert flags.split()[-2] in error("brsvm", "--bfile", study.prefix, *flags.split(), code=2)


def test_too_few_cases(study, tmp_path):
    prefix = write_fileset(tmp_path / "few", study.calls, [2] * 4 + [1] * (SAMPLES - 4))
    assert "3 cases would be left" in error("brsvm", "--bfile", prefix)


def test_real_study_with_missing_calls():
    rows = table("brsvm", "--bfile", shared("ra_gse39428"), "--lambda", 0.03)
    assert len(rows) > 0
    assert rows.P.between(0, 1).all()
