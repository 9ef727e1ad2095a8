"""Which pairs `epistasis` tests and prints, and that no shortcut changes them."""

from itertools import combinations, pairwise, product

import numpy as np
import pandas as pd
import pytest
from epistasis_reference import minor_counts
from statsmodels.stats.multitest import multipletests
from support import error, parse, random_genotypes, run, table, write_fileset

from epiblock.methods.epistasis.screening import Screener
from epiblock.methods.epistasis.tester import LOG_P, Tester
from epiblock.study import pairs as pair_grid
from epiblock.study.coding import Coding
from epiblock.study.regions import Regions

Tester.__test__ = False


def pairs_of(rows):
    return [(int(a[1:]), int(b[1:])) for a, b in zip(rows.SNP1, rows.SNP2)]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """120 variants, 1 kb apart: 60 on chromosome 1, 50 on 2 and 10 on X. v5 is monomorphic."""
    rng = np.random.default_rng(0)
    genotypes = random_genotypes(rng, 120, 600, missing=0.01, maf=(0.2, 0.8))
    genotypes[5] = 0
    coded = minor_counts(genotypes)
    status = 1 + (2 * (coded[3] > 0) * (coded[70] > 0) + rng.logistic(size=600) > 1)
    folder = tmp_path_factory.mktemp("scan")
    rows = "".join(f"s{k} {rng.normal():.3f}\n" for k in range(600))
    (folder / "study.covar").write_text("IID age\n" + rows)
    (folder / "study.genes").write_text(
        "1 1000 12000 A\n1 9000 20000 B\n2 61000 80000 C\n9 1 2 D\n"
    )
    return write_fileset(folder / "study", genotypes, status, [1] * 60 + [2] * 50 + ["X"] * 10)


@pytest.mark.parametrize("is_status", [True, False])
@pytest.mark.parametrize("coding", list(Coding))
@pytest.mark.parametrize("seed", range(6))
def test_screening_never_loses_a_hit(coding, is_status, seed):
    rng = np.random.default_rng(seed)
    samples = [25, 120, 400, 1500, 7000, 300][seed]
    maf = [(0.1, 0.5), (0, 0.1), (0, 1), (0, 0.5), (0, 0.3), (0.2, 0.5)][seed]
    genotypes = random_genotypes(rng, 560, samples, [0, 0.2, 0.01][seed % 3], maf, 0.6 * (seed % 2))
    genotypes[::7][genotypes[::7] == 1] = 2
    y = 3.0 * (genotypes[1] > 0) + genotypes[2] * genotypes[530] + rng.logistic(size=samples)
    genotypes[3, y > np.median(y)] = -1  # Missing calls that depend on the phenotype.
    y = (
        1.0 * (y > np.quantile(y, [0.5, 0.9][seed % 2]))
        if is_status
        else np.exp(y * (0.1 + seed % 2))
    )
    bound = Tester(coding, y, is_status, corrected=False).bind_genotypes(genotypes)
    tile = pair_grid.Tile(np.arange(45), np.arange(560), np.arange(1, 46))
    first, second = tile.listed()
    log_p = bound.test(first, second).results[:, LOG_P]

    # Each threshold is exactly some pair's P, the hardest case for a bound.
    for threshold in np.nanquantile(log_p, [0, 0.001, 0.02], method="lower").clip(-600):
        marked = Screener(bound, np.exp(threshold)).screen(tile, np.zeros((45, 2), np.int64))
        survivors = [pair for some in marked.survivors(100) for pair in zip(*some)]
        hits = log_p <= threshold
        assert set(zip(first[hits], second[hits])) <= set(survivors)
        assert survivors == sorted(survivors)
        assert marked.testable + marked.untestable == len(first)
        assert marked.testable >= np.isfinite(log_p).sum() > marked.testable - 5
        if seed == 5 and threshold < -10 and is_status:
            assert len(survivors) < len(first) / 10


@pytest.mark.parametrize("seed", range(20))
def test_every_pair_is_in_one_tile_of_one_shard(monkeypatch, seed):
    monkeypatch.setattr(pair_grid, "TILE_SIDE", 4)
    rng = np.random.default_rng(seed)
    members = [np.unique(rng.integers(40, size=rng.integers(1, 25))) for _ in range(4)]
    listed = [None, [(0, 1)], [(2, 2)], [(0, 1), (2, 0), (1, 1), (3, 2)]][seed % 4]
    expected = {
        frozenset(pair)
        for a, b in listed or combinations(range(4), 2)
        for pair in product(members[a], members[b])
        if pair[0] != pair[1]
    }
    tiles = pair_grid.whole_tiles(Regions(list("abcd"), members, listed, True))

    def listing(start, stop):
        parts = pair_grid.grid_tiles(tiles, start, stop)
        return [pair for tile in parts for pair in zip(*tile.listed())]

    whole = listing(0, len(expected))
    assert sum(tile.pairs for tile in tiles) == len(whole) == len(expected)
    assert set(map(frozenset, whole)) == expected
    cuts = [len(whole) * k // 7 for k in range(8)]
    assert [pair for span in pairwise(cuts) for pair in listing(*span)] == whole


def test_all_pairs_skip_x_and_monomorphs_and_find_the_interaction(study):
    result = run("epistasis", "--bfile", study)
    rows = parse(result.stdout)
    assert " ".join(rows) == "CHR1 BP1 SNP1 CHR2 BP2 SNP2 N MIN_CELL R2 STAT DF P"
    assert pairs_of(rows) == list(combinations(sorted(set(range(110)) - {5}), 2))
    assert pairs_of(rows.nsmallest(1, "P")) == [(3, 70)]
    assert "10 variants on X" in result.stderr
    assert "1 variant: monomorphic" in result.stderr
    assert len(table("epistasis", "--bfile", study, "--chr", "X")) == 45


@pytest.mark.parametrize("flags", [[], ["--gap", 7.5], ["--test", "recessive"]])
def test_a_screened_scan_is_the_top_of_a_full_one(study, flags):
    everything = table("epistasis", "--bfile", study, "--adjust", *flags)
    np.testing.assert_allclose(
        everything.Q_BH, multipletests(everything.P, method="fdr_bh")[1], 1e-5
    )
    top = table("epistasis", "--bfile", study, "--adjust", "--epi1", 0.01, "--threads", 2, *flags)
    expected = everything[everything.P <= 0.01]
    pd.testing.assert_frame_equal(top.iloc[:, :-1], expected.iloc[:, :-1])
    assert (top.Q_BH >= expected.Q_BH).all()
    if "--gap" in flags:
        assert (everything.BP2 - everything.BP1)[everything.CHR1 == everything.CHR2].min() == 8000


def test_regions_and_ranges(study):
    def pairs(*flags, stdin=None):
        return sorted(pairs_of(table("epistasis", "--bfile", study, *flags, stdin=stdin)))

    genes = "--ranges", f"{study}.genes"
    a, b, c = set(range(12)) - {5}, set(range(8, 20)), set(range(60, 80))
    assert pairs("--region1", "chr1:1000-3000") == [(0, 1), (0, 2), (1, 2)]
    assert pairs("--region1", "@-", "--region2", "23", stdin="v7") == [
        (7, k) for k in range(110, 120)
    ]
    assert pairs(*genes, "--region1", "c", "--region2", "A") == sorted(product(c, a))
    overlapping = {tuple(sorted(pair)) for pair in product(a, b) if pair[0] != pair[1]}
    assert sorted(map(tuple, map(sorted, pairs(*genes)))) == sorted(
        overlapping | set(product(a | b, c))
    )
    assert pairs(*genes, "--range-pairs", "-", stdin="G1,G2\nA,C\nC,A\nD,A\n") == sorted(
        product(a, c)
    )


def test_listed_pairs_all_get_a_row(study):
    listed = "v70 v3\nv1 nobody\nv5 v1\nv2 v2\n2:71000:G:A v115\nv70 v3\n"
    result = run("epistasis", "--bfile", study, "--pairs", "-", "--test", "additive", stdin=listed)
    rows = parse(result.stdout)
    assert rows.SNP2.tolist() == ["v3", "nobody", "v1", "v2", "v115", "v3"]
    assert rows.P.isna().tolist() == [False, True, True, True, False, False]
    assert rows.loc[1, ["CHR2", "BP2", "N", "A1_2"]].isna().all()
    for reason in ("the .bim lacks", "monomorphic", "itself", "Made 3 tests"):
        assert reason in result.stderr
    assert table("epistasis", "--bfile", study, "--pairs", "-", stdin="SNP1\tSNP2\n").empty
    assert "empty" in error("epistasis", "--bfile", study, "--pairs", "-")


@pytest.mark.parametrize("adjusted", [False, True])
@pytest.mark.parametrize("is_status", [True, False])
def test_replication_keeps_the_counted_alleles(tmp_path, is_status, adjusted):
    rng = np.random.default_rng(1)
    genotypes = random_genotypes(rng, 2, 500, maf=(0.35, 0.4))
    y = rng.integers(1, 3, 500) if is_status else rng.normal(size=500)
    prefix = write_fileset(tmp_path / "s", genotypes, y)
    (tmp_path / "c").write_text("".join(f"f{k} s{k} {k % 7}\n" for k in range(500)))

    def test(coding, alleles):
        listed = "SNP1 SNP2 A1_1 A1_2\n" + "".join(f"v0 v1 {pair}\n" for pair in alleles)
        flags = [
            "--test",
            coding,
            "--adjust",
            "--n-tests",
            10,
            *["--covar", tmp_path / "c"] * adjusted,
        ]
        return table("epistasis", "--bfile", prefix, "--pairs", "-", *flags, stdin=listed)

    rows = test("additive", ["A A", "g A", "A AT"]).set_index(["A1_1", "A1_2"])
    assert rows.BETA["G", "A"] == pytest.approx(-rows.BETA["A", "A"])
    assert rows.P_BONF["A", "A"] == pytest.approx(min(1, 10 * rows.P["A", "A"]), 1e-5)
    assert np.isnan(rows.P["A", "AT"])
    # Carrying G is not being homozygous for A.
    assert test("dominant", ["G G"]).STAT[0] == pytest.approx(test("recessive", ["A A"]).STAT[0])


@pytest.mark.parametrize("stem", ["snp", "SNP"])
def test_variants_named_like_the_header_lose_no_row(tmp_path, stem):
    rng, ids = np.random.default_rng(1), [f"{stem}{k}" for k in range(4)]
    genotypes = random_genotypes(rng, 4, 200, maf=(0.3, 0.5))
    prefix = write_fileset(tmp_path / "s", genotypes, rng.integers(1, 3, 200), ids=ids)
    job = "epistasis", "--bfile", prefix, "--test", "additive"
    scanned = run(*job).stdout
    assert run(*job, "--pairs", "-", stdin=scanned).stdout == scanned
    bare = "".join(f"{a} {b}\n" for a, b in combinations(ids, 2))
    assert run(*job, "--pairs", "-", stdin=bare).stdout == scanned


def test_a_second_cohort_may_swap_alleles_and_strands(tmp_path):
    rng = np.random.default_rng(2)
    genotypes, status = random_genotypes(rng, 3, 300, maf=(0.3, 0.4)), rng.integers(1, 3, 300)
    job = "epistasis", "--bfile", tmp_path / "s", "--test", "dominant"
    bim = tmp_path / "s.bim"
    for ids, alleles in ((["."] * 3, "G\tA"), (None, "C\tT")):
        write_fileset(tmp_path / "s", genotypes, status, ids=ids)
        first = run(*job).stdout
        write_fileset(tmp_path / "s", 2 - genotypes, status, ids=ids)
        bim.write_text(bim.read_text().replace("A\tG", alleles))
        second = table(*job, "--pairs", "-", stdin=first)
        np.testing.assert_allclose(second.BETA, parse(first).BETA, 1e-5)


def test_listed_pairs_keep_their_rows_when_filters_drop_all(study):
    job = "epistasis", "--bfile", study, "--pairs", "-"
    assert table(*job, "--maf", 0.5, stdin="v1 v2\n").P.isna().tolist() == [True]
    row = table(*job, "--adjust", "--n-tests", "2e0", stdin="v1 v2\n").iloc[0]
    assert pytest.approx(min(1, 2 * row.P), 1e-5) == row.P_BONF
    assert "asked for" in error(*job[:3], "--adjust", "--n-tests", 5, code=2)


def test_tables_show_counts_and_rates(tmp_path):
    rng = np.random.default_rng(2)
    genotypes = random_genotypes(rng, 2, 400, missing=0.05, maf=(0.6, 0.7))
    first, second = minor_counts(genotypes)
    for y, level, flags in (
        (rng.integers(2, size=400), "RATE", []),
        (rng.normal(9, 1, 400), "MEAN", ["--raw-trait"]),
    ):
        prefix = write_fileset(tmp_path / "s", genotypes, y)
        row = table("epistasis", "--bfile", prefix, "--tables", *flags).iloc[0]
        assert (row.A1_1, row.A1_2) == ("G", "G")
        for a, b in product(range(3), repeat=2):
            inside = (first == a) & (second == b)
            assert row[f"N_{a}{b}"] == inside.sum() >= row.MIN_CELL
            assert row[f"{level}_{a}{b}"] == pytest.approx(y[inside].mean(), 1e-5)
        assert row.filter(regex=r"^N_").min() == row.MIN_CELL


def test_screen_refits_only_small_unadjusted_p(study):
    job = "epistasis", "--bfile", study, "--region1", 1
    adjusted = table(*job, "--covar", f"{study}.covar")
    screened = table(*job, "--covar", f"{study}.covar", "--screen", 0.02, "--adjust")
    expected = adjusted[table(*job).P <= 0.02].sort_values("P", ignore_index=True)
    pd.testing.assert_frame_equal(screened.iloc[:, :-2], expected)
    np.testing.assert_allclose(screened.P_BONF, np.minimum(1, screened.P * len(adjusted)), 1e-5)


def test_summary_and_plot_survive_sharding(study, tmp_path):
    job = "epistasis", "--bfile", study, "--max-p", 0.05

    def outputs(name):
        return "--adjust", "--summary", tmp_path / f"{name}.tsv", "--plot", tmp_path / f"{name}.png"

    whole = run(*job, *outputs("whole")).stdout
    for k in (1, 2, 3):
        run(*job, "--parallel", k, 3, "--out", tmp_path / f"part{k}")
    assert run("merge", *tmp_path.glob("part*"), *outputs("merged")).stdout == whole
    for suffix in ("tsv", "png"):
        assert (tmp_path / f"whole.{suffix}").read_bytes() == (
            tmp_path / f"merged.{suffix}"
        ).read_bytes()
    rows, summary = parse(whole), parse((tmp_path / "whole.tsv").read_text()).set_index("SNP")
    both = pd.concat(
        [rows, rows.rename(columns={"SNP1": "SNP2", "SNP2": "SNP1"})], ignore_index=True
    )
    best = both.loc[both.groupby("SNP1").P.idxmin()].set_index("SNP1")
    assert summary.HITS.to_dict() == both.SNP1.value_counts().to_dict()
    assert summary.BEST_SNP.to_dict() == best.SNP2.to_dict()
    assert summary.BEST_P.to_dict() == best.P.to_dict()


def test_memory_and_threads_change_nothing(tmp_path):
    rng = np.random.default_rng(3)
    genotypes = np.tile(random_genotypes(rng, 500, 8000), (13, 1))
    genotypes = np.vstack([rng.permutation(block, axis=1) for block in np.split(genotypes, 13)])
    genotypes[::50] = 0
    prefix = write_fileset(tmp_path / "s", genotypes, rng.integers(1, 3, 8000))
    job = "epistasis", "--bfile", prefix, "--max-p", 1e-5
    whole = run(*job, "--threads", 2)
    assert "130 monomorphic" in whole.stderr
    assert f"Made {6370 * 6369 // 2:,} tests" in whole.stderr
    needed = int(error(*job, "--threads", 1, "--memory", 100).split("about ")[1].split()[0])
    assert run(*job, "--threads", 1, "--memory", needed).stdout == whole.stdout


@pytest.mark.parametrize(
    "flags",
    [
        "--screen 0.1",
        "--perm 10",
        "--n-tests 5",
        "--raw-trait",
        "--max-p 0",
        "--by-range",
        "--pairs - --region1 1",
        "--region2 1",
        "--adjust --parallel 1 2",
        "--plot hits.txt",
    ],
)
def test_flags_without_effect_are_refused(study, flags):
    assert flags.split()[0] in error("epistasis", "--bfile", study, *flags.split(), code=2)
