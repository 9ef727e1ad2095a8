from itertools import combinations, pairwise

import numpy as np
import pytest
from ld_reference import genotype_r2, in_window, scattered_map
from support import error, parse, random_genotypes, run, shared, table, write_fileset

from epiblock.methods import blocks, ld
from epiblock.plots import blocks as plot
from epiblock.runtime.errors import DataError
from epiblock.study.ld_options import BlockMethod, BlockRules
from epiblock.study.options import Input
from epiblock.study.ranges import read_ranges
from epiblock.study.study import open_study


def make(folder, seed, variants, chromosomes=1, samples=120, linkage=0.8):
    rng = np.random.default_rng(seed)
    genotypes = random_genotypes(rng, variants, samples, 0.05 * (seed % 2), (0.2, 0.5), linkage)
    names, positions = scattered_map(rng, variants, chromosomes)
    prefix = write_fileset(folder / "study", genotypes, None, names, positions)
    return prefix, genotype_r2(genotypes), names, positions


def counted(r2, names, positions, rules):
    inside = in_window(names, positions, rules.window_kb) & (r2 >= rules.noise_r2 - 1e-12)
    return np.triu(r2 * inside, 1)


def score(r2, bounds, cohesion):
    return sum(
        r2[a:b, a:b].sum() - cohesion * (b - a) * (b - a - 1) / 2 for a, b in pairwise(bounds)
    )


def solve(prefix, rules, r2):
    """The bounds, once the sums that come with them have been checked."""
    study = open_study(Input(bfile=prefix))
    bounds, inside, cut = blocks.joined(blocks.find_blocks(study, rules))
    np.testing.assert_allclose(
        inside, [r2[a:b, a:b].sum() for a, b in pairwise(bounds)], 1e-6, 1e-7
    )
    np.testing.assert_allclose(cut, [r2[a:b, b:].sum() for a, b in pairwise(bounds)], 1e-6, 1e-7)
    np.testing.assert_array_equal(blocks.block_bounds(study, rules), bounds)
    return bounds


@pytest.mark.parametrize("seed", range(40))
def test_optimal_equals_brute_force(tmp_path, seed):
    rng = np.random.default_rng(seed)
    count, low = int(rng.integers(0, 5)), int(rng.integers(1, 4))
    high = low + int(rng.integers(0, 8))
    rules = BlockRules(
        blocks=count or None, cohesion=0.3, min_size=low, max_size=high, window_kb=seed % 6
    )
    prefix, *data = make(tmp_path, seed, 11)
    r2, cohesion = counted(*data, rules), 0 if count else rules.cohesion
    scores = [
        score(r2, (0, *cuts, 11), cohesion)
        for size in ([count - 1] if count else range(11))
        for cuts in combinations(range(1, 11), size)
        if all(low <= b - a <= high for a, b in pairwise((0, *cuts, 11)))
    ]
    if not scores:
        with pytest.raises(DataError, match="chromosome 1 has 11 variants"):
            solve(prefix, rules, r2)
        return
    bounds = solve(prefix, rules, r2)
    assert low <= np.diff(bounds).min() and np.diff(bounds).max() <= high
    assert not count or len(bounds) == count + 1
    assert score(r2, bounds, cohesion) == pytest.approx(max(scores))


def cohesion_of(rules):
    """The variants of `make` are common."""
    return 0 if rules.blocks else rules.cohesion or 0.05


def best_score(r2, rules):
    """By the textbook recursion, over the whole matrix."""
    size = len(r2)
    total = np.pad(r2.cumsum(0).cumsum(1), (1, 0))
    lengths = np.arange(size + 1) - np.arange(size + 1)[:, None]
    gains = total.diagonal() - total - cohesion_of(rules) * lengths * (lengths - 1) / 2
    gains[(lengths < rules.min_size) | (lengths > rules.max_size)] = -np.inf
    best = np.r_[0, np.full(size, -np.inf)]
    for _ in range(rules.blocks or 0):
        best = (best[:, None] + gains).max(axis=0)
    for end in range(1, 0 if rules.blocks else size + 1):
        best[end] = (best + gains[:, end]).max()
    return best[-1]


@pytest.mark.parametrize(
    ("chromosomes", "rules"),
    [
        (1, BlockRules(min_size=1, max_size=1000)),
        (1, BlockRules(min_size=3, max_size=700, cohesion=0.0005, window_kb=7, noise_r2=0)),
        (1, BlockRules(blocks=4, min_size=50, max_size=600, window_kb=30)),
        (3, BlockRules(blocks=12, min_size=5, max_size=90, noise_r2=0.1)),
        (20, BlockRules(min_size=2, max_size=9, window_kb=20)),
    ],
)
def test_optimal_across_panels_and_chromosomes(tmp_path, monkeypatch, chromosomes, rules):
    monkeypatch.setattr(blocks, "_VARIANTS_PER_STRETCH", 1000)
    prefix, r2, names, positions = make(tmp_path, chromosomes, 1400, chromosomes)
    r2 = counted(r2, names, positions, rules)
    bounds = solve(prefix, rules, r2)
    assert (names[bounds[:-1]] == names[bounds[1:] - 1]).all()
    assert not rules.blocks or len(bounds) == rules.blocks * chromosomes + 1
    best = sum(best_score(r2[np.ix_(names == k, names == k)], rules) for k in set(names))
    assert score(r2, bounds, cohesion_of(rules)) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(
    "rules",
    [
        BlockRules(max_size=40, window_kb=30),
        BlockRules(min_size=30, max_size=31, window_kb=5),
        BlockRules(cohesion=0.02, max_size=600, window_kb=300),
    ],
)
def test_blocks_given_up_early_are_those_of_the_whole(tmp_path, monkeypatch, rules):
    genotypes = random_genotypes(np.random.default_rng(1), 6000, 60, linkage=0.85)
    study = open_study(Input(bfile=write_fileset(tmp_path / "study", genotypes)))
    (whole,) = blocks.find_blocks(study, rules)
    monkeypatch.setattr(blocks, "_VARIANTS_PER_STRETCH", 600)
    parts = list(blocks.find_blocks(study, rules))
    assert len(parts) > 1
    for streamed, expected in zip(blocks.joined(parts), whole):
        np.testing.assert_array_equal(streamed, expected)


@pytest.mark.parametrize("count", [None, 9])
def test_reverse_delete_cuts_the_weakest_links(tmp_path, count):
    rules = BlockRules(BlockMethod.reverse_delete, count, tau=0.4, window_kb=6)
    prefix, r2, names, positions = make(tmp_path, 1, 1300, 3, linkage=0.5)
    links = (r2 * in_window(names, positions, 6)).diagonal(1)
    expected = {0}
    for name in set(names):
        own = np.flatnonzero(names == name)[:-1]
        weak = own[links[own] <= 0.6 * np.median(links[own])]
        weak = own[np.argsort(links[own], kind="stable")[:8]] if count else weak
        expected |= {*(weak + 1), own[-1] + 2}
    assert solve(prefix, rules, counted(r2, names, positions, rules)).tolist() == sorted(expected)


def test_the_check_values_on_chromosome_20():
    flags = "blocks", "--bfile", shared("shapeit_chr20")
    sizes = "--maf", 0.05, "--min-size", 20, "--max-size", 1000
    for count, cost in {10: 25260.70, 20: 25587.17, 50: 31046.95, 100: 48218.76}.items():
        result = run(*flags, *sizes, "--blocks", count)
        rows = parse(result.stdout)
        assert len(rows) == count and f"sums to {cost:.2f}" in result.stderr
        assert rows.CUT_R2.sum() == pytest.approx(cost, abs=0.1)
    assert len(table(*flags, "--method", "reverse-delete", "--tau", 0.99)) == 96


def test_the_defaults_recover_planted_blocks(tmp_path):
    rng, sizes = np.random.default_rng(1), [12, 1, 40, 5, 25, 3]
    parts = [random_genotypes(rng, size, 500, 0.02, linkage=0.95) for size in sizes]
    parts.insert(2, np.zeros((1, 500), np.int8))
    result = run("blocks", "--bfile", write_fileset(tmp_path / "study", np.concatenate(parts)))
    rows = parse(result.stdout)
    assert rows.NSNPS.tolist() == sizes and "1 variant: monomorphic" in result.stderr
    assert result.stdout.splitlines()[0] == "\t".join(
        ["CHR", "BP1", "BP2", "BLOCK", "NSNPS", "FIRST", "LAST", "MEAN_R2", "CUT_R2"]
    )
    assert result.stdout.splitlines()[2].startswith("1\t13000\t13000\tB2\t1\tv12\tv12\tNA\t")
    assert rows.MEAN_R2[0] == pytest.approx(
        genotype_r2(parts[0])[np.triu_indices(12, 1)].mean(), 1e-5
    )


@pytest.mark.parametrize("step", [0, 1])
def test_the_output_works_as_ranges(tmp_path, step):
    """Many variants share each position, or all positions are unknown; no variant has an ID."""
    genotypes = random_genotypes(np.random.default_rng(2), 1200, 100, linkage=0.7)
    places = np.arange(1200)
    prefix = write_fileset(
        tmp_path / "study", genotypes, None, places // 700, step * (places // 25), ["."] * 1200
    )
    text = run("blocks", "--bfile", prefix, "--threads", 1).stdout
    assert run("blocks", "--bfile", prefix, "--threads", 3).stdout == text
    (tmp_path / "blocks").write_text(text)
    ranges = read_ranges(tmp_path / "blocks", open_study(Input(bfile=prefix)).variants)
    assert len(ranges) > 50 and list(map(len, ranges.values())) == parse(text).NSNPS.tolist()
    np.testing.assert_array_equal(np.concatenate(list(ranges.values())), places)


def test_limits_follow_the_chromosome(tmp_path):
    genotypes = random_genotypes(np.random.default_rng(1), 2403, 50, linkage=0.5)
    prefix = write_fileset(tmp_path / "study", genotypes, None, [1] * 2400 + [2] * 3)
    sizes = table("blocks", "--bfile", prefix, "--chr", 1, "--blocks", 2).NSNPS
    assert sizes.sum() == 2400 and sizes.min() >= 300
    sizes = table("blocks", "--bfile", prefix, "--min-size", 1100, "--max-size", 10**30).NSNPS
    assert sizes.tolist()[2:] == [3] and sizes[:2].min() >= 1100


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("--min-size 9 --max-size 8", 2, "--min-size 9 is above --max-size 8"),
        ("--blocks 3 --max-size 8", 1, "Raise --blocks to 4, or --max-size to 9"),
        ("--blocks 3 --min-size 9", 1, "25 variants, too few for 3 blocks of at least 9"),
        ("--blocks 26 --method reverse-delete", 1, "too few for 26 blocks"),
        ("--min-size 10 --max-size 12", 1, "Raise --max-size to 13"),
        ("--min-size 26", 1, "too few for a block of 26"),
        ("--tau 0.9", 2, "--tau has no effect"),
        ("--blocks 2 --cohesion 0.1", 2, "--cohesion has no effect"),
        ("--method reverse-delete --max-size 5", 2, "--max-size has no effect"),
        ("--memory 100", 1, "Raise --memory"),
    ],
)
def test_refusals(tmp_path, flags, code, message):
    assert message in error(
        "blocks", "--bfile", make(tmp_path, 0, 25)[0], *flags.split(), code=code
    )


@pytest.mark.parametrize("step", [1, 7])
def test_the_plotted_grid_holds_mean_r2(tmp_path, step):
    prefix, r2, names, positions = make(tmp_path, 1, 600, 2)
    study = open_study(Input(bfile=prefix))
    stops = ld.window_stops(ld.chromosome_bounds(names), positions, 20)
    grid = ld.mean_r2_grid(ld.reader(study, study.selected), stops, step, 5)
    r2, expected = r2 * in_window(names, positions, 20), np.full(grid.shape, np.nan)
    for cell, apart in np.ndindex(grid.shape):
        own = r2[cell * step :, (cell + apart) * step :][:step, :step]
        own = own if apart else own[np.triu_indices(len(own), 1)]
        expected[cell, apart] = own.mean() if own.size else np.nan
    np.testing.assert_allclose(grid, expected, atol=1e-8)


@pytest.mark.parametrize("variants", [1, 800])
def test_plot(tmp_path, variants):
    flags = "blocks", "--bfile", make(tmp_path, 0, variants, 3)[0]
    rows = table(*flags, "--plot", tmp_path / "blocks.svg")
    assert f"{len(rows)} block" in (tmp_path / "blocks.svg").read_text()


def test_the_plot_is_counted_against_memory_before_the_work(tmp_path):
    flags = "blocks", "--bfile", make(tmp_path, 0, 600)[0], "--memory", 230, "--threads", 1
    assert len(table(*flags))
    assert "or leave out --plot" in error(*flags, "--plot", tmp_path / "blocks.png")


def test_a_pair_is_painted_below_its_midpoint():
    grid = np.zeros((10, 10))
    grid[2, 5] = 1  # Variants 2 and 7: centred 5 of 10 along, and 2.5 of 5 down.
    pixels = plot._paint(grid, 0, 10, 700, plot.ScalarMappable(plot.PowerNorm(1, 0, 1), "Reds"))
    rows, columns = np.nonzero((pixels[..., 3] > 0) & (pixels[..., 1] < 100))
    assert (rows.mean(), columns.mean()) == pytest.approx((350, 700), abs=2)
    assert len(rows) == pytest.approx(140 * 140 / 2, rel=0.03)


def test_rare_variants_do_not_break_the_default_blocks(tmp_path):
    """Two blocks in which every fifth variant is common, and the rest are singletons."""
    rng = np.random.default_rng(1)
    genotypes = np.zeros((202, 500), np.int8)
    genotypes[np.arange(202), np.arange(202)] = 1
    for start in (0, 101):
        genotypes[start : start + 101 : 5] = random_genotypes(rng, 1, 500, maf=(0.3, 0.5))
    flags = "blocks", "--bfile", write_fileset(tmp_path / "study", genotypes), "--noise-r2", 0.05
    result = run(*flags)
    assert parse(result.stdout).NSNPS.tolist() == [101, 101]
    assert "a cohesion of 0.01." in result.stderr
    assert len(table(*flags, "--cohesion", 0.05)) > 20
    assert "cohesion" not in run(*flags, "--maf", 0.05).stderr
