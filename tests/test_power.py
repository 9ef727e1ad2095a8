import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binom, chi2, false_discovery_control, ncx2
from statsmodels.stats.proportion import proportion_confint
from support import error, parse, random_genotypes, run, table, write_fileset

from epiblock.methods.epistasis.resampling import Resampler
from epiblock.methods.epistasis.tester import LOG_P
from epiblock.methods.epistasis.tester import Tester as InteractionTest
from epiblock.methods.power.by_range import Decider, draws_for
from epiblock.methods.power.population import Population
from epiblock.methods.power.replicates import Analysis, Experiment, Studies
from epiblock.methods.power.strategies import Strategy
from epiblock.methods.simulate.disease import Disease
from epiblock.study.coding import Coding

REGIONS = "--region1", 1, "--region2", 2
A, B = np.divmod(np.arange(9), 3)
SCORES = {
    "additive": np.arange(3),
    "dominant": np.array([0, 1, 1]),
    "recessive": np.array([0, 0, 1]),
}


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    rng = np.random.default_rng(1)
    parts = [random_genotypes(rng, 8, 3000, 0.01, (0.2, 0.45), linkage=0.93) for _ in range(2)]
    prefix = tmp_path_factory.mktemp("power") / "panel"
    return write_fileset(prefix, np.vstack(parts), chromosomes=[1] * 8 + [2] * 8), np.vstack(parts)


@pytest.fixture(scope="module")
def one_pair(tmp_path_factory):
    genotypes = random_genotypes(np.random.default_rng(2), 2, 4000, maf=(0.35, 0.45))
    prefix = tmp_path_factory.mktemp("power") / "pair"
    shares = np.bincount(3 * genotypes[0] + genotypes[1]) / 4000
    return write_fileset(prefix, genotypes, chromosomes=[1, 2]), shares


def theory(shares, exposure, beta, cases, controls, test="genotypic"):
    """Power from the non-central chi-square: the statistic of the expected table is its shift."""
    intercept = brentq(lambda b: shares @ expit(b + beta * exposure) - 0.1, -9, 9)
    risk = expit(intercept + beta * exposure)
    counts = np.column_stack([cases * shares * risk / 0.1, controls * shares * (1 - risk) / 0.9])
    main, terms, df = [A == 1, A == 2, B == 1, B == 2], None, 4
    if test != "genotypic":
        main, df = [SCORES[test][A], SCORES[test][B]], 1
        terms = [main[0] * main[1]]

    def deviance(columns):
        design = np.column_stack([np.ones(9), *columns])
        return sm.GLM(counts, design, family=sm.families.Binomial()).fit().deviance

    return ncx2.sf(
        chi2.isf(0.05, df), df, deviance(main) - (deviance(main + terms) if terms else 0)
    )


@pytest.mark.filterwarnings("ignore:Perfect separation")
@pytest.mark.parametrize(
    ("test", "model", "exposure", "beta"),
    [
        ("genotypic", "dominant-dominant", (A > 0) & (B > 0), 0.5),
        ("genotypic", "xor", (A == 1) ^ (B == 1), 0.25),
        ("additive", "multiplicative", A * B, 0.2),
        ("dominant", "dominant-dominant", (A > 0) & (B > 0), 0.4),
        ("recessive", "recessive-recessive", (A == 2) & (B == 2), 0.7),
    ],
)
def test_one_pair_follows_the_noncentral_chi_square(one_pair, test, model, exposure, beta):
    prefix, shares = one_pair
    flags = "--test", test, "--model", model, "--beta", f"0,{beta}", "--strategies", "notag"
    rows = table(
        "power", "--bfile", prefix, *REGIONS, *flags, "--controls", 1500, "--replicates", 4000
    )
    expected = theory(shares, exposure, beta, 1000, 1500, test)
    assert 0.3 < expected < 0.8
    assert rows.POWER[0] == pytest.approx(0.05, abs=4 * np.sqrt(0.05 * 0.95 / 4000))
    assert rows.POWER[1] == pytest.approx(expected, abs=4 * np.sqrt(0.25 / 4000))
    interval = proportion_confint(round(rows.POWER[1] * 4000), 4000, method="wilson")
    assert (rows.CI_LOW[1], rows.CI_HIGH[1]) == pytest.approx(interval, rel=1e-5)


def test_target_power_finds_the_size_that_theory_gives(one_pair, tmp_path):
    prefix, shares = one_pair
    flags = "--beta", "0,0.01,0.8", "--strategies", "notag", "--controls", 2000, "--max-cases", 3000
    plot = tmp_path / "sizes.png"
    rows = table(
        "power", "--bfile", prefix, *REGIONS, *flags, "--target-power", 0.8, "--plot", plot
    )
    needed = brentq(lambda n: theory(shares, (A > 0) & (B > 0), 0.8, n, 2 * n) - 0.8, 50, 5000)
    assert rows.CASES.isna().tolist() == [True, True, False]
    assert rows.CASES[2] == pytest.approx(needed, rel=0.12)
    assert rows.CONTROLS[2] == 2 * rows.CASES[2] and 0.8 <= rows.POWER[2] < 0.84
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("null", [("--beta", 0), ("--model", "main-effects", "--beta", 0.5)])
def test_null_rejections_stay_within_alpha(panel, null):
    rows = table("power", "--bfile", panel[0], *REGIONS, *null, "--replicates", 600)
    assert rows.STRATEGY.tolist() == ["notag", "tagger", "epitag", "epitag-paper", "by-range"]
    assert (binom.isf(1e-3, 600, 0.05) >= rows.POWER * 600).all()
    assert rows.POWER.iloc[-1] > 0.02


def test_strategies_test_what_tag_and_epitag_choose(panel, tmp_path):
    source, plot = ("--bfile", panel[0]), tmp_path / "power.svg"
    flags = "--replicates", 5, "--panel", "-", "--plot", plot, "--tau", 0.7, "--r2", 0.7
    rows = table("power", *source, *REGIONS, *flags, stdin="v0 v3 v9 v12 v15")
    sizes = rows.groupby("STRATEGY")[["SNPS", "TESTS"]].first()
    tags = table("tag", *source, "--r2", 0.7).groupby("CHR").TAG.nunique()
    assert sizes.loc["tagger"].tolist() == [tags.sum(), tags.prod()] and tags.prod() < 64
    for name, more in (("epitag", []), ("epitag-paper", ["--paper"])):
        pairs = table("epitag", *source, *REGIONS, "--tau", 0.7, *more)
        assert sizes.loc[name].tolist() == [len({*pairs.SNP1, *pairs.SNP2}), len(pairs)]
    assert sizes.loc[["notag", "by-range", "panel"]].to_numpy().tolist() == [
        [16, 64],
        [16, 1],
        [5, 6],
    ]
    assert b"<svg" in plot.read_bytes()


def test_a_panel_loses_power_as_its_proxies_weaken(panel):
    flags = "--causal", "v8,v0", "--beta", 1, "--strategies", "panel", "--panel", "-"
    power = [
        table("power", "--bfile", panel[0], *REGIONS, *flags, stdin=listed).POWER[0]
        for listed in ("v0 v8", "v1 v9 v7 v15", "v7 v15")
    ]
    assert power[0] > power[1] + 0.1 > power[2] + 0.2


def test_a_scenario_is_the_fileset_that_simulate_pairs_writes(tmp_path):
    run(
        "simulate",
        "pairs",
        "--snps",
        6,
        "--samples",
        5000,
        "--seed",
        7,
        "--make-bed",
        tmp_path / "s",
    )
    flags = "--seed", 7, "--replicates", 40, "--beta", 0.8
    own = run("power", "--scenario", 6, "--samples", 5000, *flags).stdout
    assert own == run("power", "--bfile", tmp_path / "s", *REGIONS, *flags).stdout


@pytest.mark.parametrize(
    "flags",
    [
        ("--beta", "0.123456789,0.9", "--replicates", 31),
        ("--penetrance", ".1,.1,.1,.1,.2,.2,.1,.2,.2", "--replicates", 2),
        (
            "--target-power",
            0.5,
            "--beta",
            "0,2",
            "--replicates",
            20,
            "--strategies",
            "notag,epitag",
        ),
    ],
)
def test_shards_and_threads_change_nothing(panel, tmp_path, flags):
    command = "power", "--bfile", panel[0], "--region1", 1, *flags
    shards = [tmp_path / f"part{k}.tsv" for k in range(3)]
    for k, shard in enumerate(shards):
        run(*command, "--parallel", k + 1, 3, "--out", shard, "--threads", 1)
    whole = run(*command, "--threads", 3).stdout
    assert run("merge", *reversed(shards)).stdout == whole and len(parse(whole)) > 3


def draw_studies(genotypes, regions, betas, replicates):
    population = Population(None, np.arange(len(genotypes)), regions, genotypes)
    analysis = Analysis(Coding.genotypic, True, 0.05)
    experiment = Experiment(population, Disease("dominant-dominant", 0.1), None, analysis, 1)
    causal, sizes = experiment.causal_pairs(replicates), (330, 270)
    packed = experiment.draw(list(range(replicates)), causal, np.array(betas), sizes)
    bound = InteractionTest(Coding.genotypic, np.repeat([0.0, 1.0], sizes), True).bind(packed)
    return Studies(population, bound, analysis, np.repeat(population.find(causal), len(betas)))


def test_skipping_tests_gives_the_plain_benjamini_hochberg_decision(panel):
    studies = draw_studies(panel[1], [np.arange(8), np.arange(8, 16)], [0.7, 1.4], 150)
    tag_of = np.random.default_rng(3).choice([-1, *range(0, 64, 2)], 64)
    for strategy in (Strategy("notag", np.arange(64), 16), Strategy("some", tag_of, 16)):
        expected = []
        for k, tag in enumerate(strategy.tag_of[studies.causal]):
            first, second = studies.population.pairs[strategy.tested].T + 16 * k
            q = false_discovery_control(np.exp(studies.bound.test(first, second).results[:, LOG_P]))
            expected.append(tag >= 0 and q[list(strategy.tested).index(tag)] <= 0.05)
        assert studies.found(strategy).tolist() == expected and 20 < sum(expected) < 280


@pytest.mark.parametrize("regions", [[np.arange(100), np.arange(100, 200)], [np.arange(150)]])
def test_stopping_early_gives_the_decision_of_by_range(regions):
    genotypes = random_genotypes(np.random.default_rng(4), 200, 1000, 0, (0.2, 0.5), linkage=0.97)
    studies = draw_studies(genotypes, regions, [0, 1.2, 3], 8)
    resampler, decider, p = Resampler(studies.bound), Decider(studies.bound, 0.05), []
    for k in range(24):
        tiles = [
            t._replace(rows=t.rows + 200 * k, columns=t.columns + 200 * k)
            for t in studies.population.tiles
        ]
        p.append(resampler.test(tiles, draws_for(0.05), [k]).p)
        assert decider.rejects(tiles, [k]) == (p[-1] <= 0.05)
    assert min(p) <= 0.05 < max(p)


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ([], 2, "give one of"),
        (["--scenario", 3, "--maf", 0.1], 2, "--maf has no effect without --bfile"),
        (["--scenario", 3, "--beta", "0,x"], 2, "--beta takes numbers"),
        (["--scenario", 3, "--strategies", "notag", "--tau", 0.5], 2, "--tau has no effect"),
        (["--scenario", 3, "--strategies", "panel"], 2, "needs --panel"),
        (["--scenario", 3, "--causal", "A1,A2"], 1, "one variant of each region"),
        (["--scenario", 3, "--panel", "-"], 1, "no usable variant"),
        (["--scenario", 3, "--penetrance", "0,0,0,0,0,0,0,0,0"], 1, "no cases"),
        (["--scenario", 3, "--alpha", 1e-7], 2, "Leave it out"),
    ],
)
def test_refusals(flags, code, message):
    assert message in error("power", *flags, code=code, stdin="A1")
