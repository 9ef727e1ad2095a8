import shlex
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from ld_reference import carlson, genotype_r2, in_window, scattered_map
from support import error, parse, plink, random_genotypes, run, shared, table, write_fileset

from epiblock.methods import ld, tag
from epiblock.study.genotypes import Packed
from epiblock.study.ld_options import Measure, TagRules
from epiblock.study.options import Input
from epiblock.study.study import open_study


def pack(genotypes, sizes=None):
    sizes = sizes or [genotypes.shape[1]]
    packed = Packed.empty(len(genotypes), sizes)
    packed.fill(0, genotypes, sizes)
    return packed


def proxies(prefix, rules, **filters):
    """The r2 of each pair that passes, by the pair's rows in the .bim."""
    study = open_study(Input(bfile=prefix, **filters)).filtered()
    variants, selected = study.variants, study.selected
    bounds = ld.chromosome_bounds(variants.contig[selected])
    stops = ld.window_stops(bounds, variants.bp[selected], rules.window_kb)
    rows = variants.file_index[selected]
    return {
        (a, b): r2
        for _, parts in tag.scan_proxies(ld.reader(study, selected), stops, rules)
        for edges in parts
        for a, b, r2 in zip(rows[edges.earlier].tolist(), rows[edges.later].tolist(), edges.r2)
    }


def plink_r2(prefix, measure, least, *flags):
    mode = ["dprime"] if measure == "haplotype" else []
    limits = "--ld-window", 99999, "--ld-window-kb", 250, "--ld-window-r2", least
    plink("--bfile", prefix, "--r2", *mode, *limits, *flags, "--threads", 1, "--out", prefix)
    found = pd.read_csv(f"{prefix}.ld", sep=r"\s+")
    return {(int(a[1:]), int(b[1:])): r2 for a, b, r2 in zip(found.SNP_A, found.SNP_B, found.R2)}


def assert_same_pairs(ours, theirs, least):
    assert len(theirs) > 50
    for pair in ours.keys() | theirs.keys():
        assert ours.get(pair, least) == pytest.approx(theirs.get(pair, least), rel=2e-5), pair


@pytest.mark.parametrize("measure", Measure)
@pytest.mark.parametrize(
    ("samples", "missing", "least"),
    [(12, 0.1, 0.05), (90, 0, 0.01), (300, 0.1, 0.3), (2200, 0, 0.8), (2200, 0.02, 0.8)],
)
def test_r2_equals_plinks(tmp_path, measure, samples, missing, least):
    rng = np.random.default_rng(samples)
    genotypes = random_genotypes(rng, 560, samples, missing, maf=(0.02, 0.98), linkage=0.93)
    genotypes[::3] = np.where(genotypes[::3] < 0, -1, 2 - genotypes[::3])
    genotypes = genotypes[[len(set(row) - {-1}) > 1 for row in genotypes.tolist()]]
    prefix = write_fileset(tmp_path / "study", genotypes, positions=range(5000, 10**8, 5000))
    ours = proxies(prefix, TagRules(r2=least, ld=measure))
    assert_same_pairs(ours, plink_r2(prefix, measure, least), least)


@pytest.mark.parametrize("measure", Measure)
@pytest.mark.parametrize("samples", [30, 400])
def test_the_screen_loses_no_pair_of_odd_variants(tmp_path, measure, samples):
    """Far from Hardy-Weinberg, recoded, and missing just where the two variants disagree."""
    rng, rows = np.random.default_rng(samples), []
    recodings = np.array([[0, 1, 2], [2, 1, 0], [1, 2, 2], [0, 1, 1], [0, 2, 2], [1, 0, 0]])
    while len(rows) < 1000:
        base = rng.choice(3, samples, p=rng.dirichlet([0.5] * 3))
        for recoding in rng.choice(recodings, 5):
            row = recoding[base]
            changed = rng.random(samples) < rng.choice([0, 0.02, 0.1])
            row[changed] = rng.choice([-1, -1, 0, 1, 2])
            rows += [row] if len(set(row.tolist()) - {-1}) > 1 else []
    prefix = write_fileset(tmp_path / "study", np.array(rows), positions=range(9, 10**9, 50_000))
    for least in (0.5, 0.8, 0.95):
        ours = proxies(prefix, TagRules(r2=least, ld=measure))
        assert_same_pairs(ours, plink_r2(prefix, measure, least), least)


@pytest.mark.parametrize("measure", Measure)
def test_r2_equals_plinks_on_real_data(tmp_path, measure):
    source, prefix = shared("shapeit_chr20"), tmp_path / "part"
    plink("--bfile", source, "--chr", 20, "--to-bp", 1_400_000, "--make-bed", "--out", prefix)
    bim = pd.read_csv(f"{prefix}.bim", sep="\t", header=None)
    bim[1] = [f"v{k}" for k in bim.index]
    bim.to_csv(f"{prefix}.bim", sep="\t", header=False, index=False)
    ours = proxies(prefix, TagRules(r2=0.7, ld=measure))
    assert_same_pairs(ours, plink_r2(prefix, measure, 0.7), 0.7)


@pytest.mark.parametrize("measure", Measure)
def test_males_are_haploid_as_in_plink(tmp_path, measure):
    rng = np.random.default_rng(5)
    genotypes = random_genotypes(rng, 160, 301, 0.03, maf=(0.1, 0.9), linkage=0.9)
    prefix = write_fileset(
        tmp_path / "study", genotypes, chromosomes=np.repeat([1, 23, 24, 26], 40)
    )
    (tmp_path / "study.fam").write_text("".join(f"f s{k} 0 0 {k % 3} -9\n" for k in range(301)))
    rows = table("tag", "--bfile", prefix, "--ld", measure, "--r2", 0.5)
    rows = rows[rows.SNP != rows.TAG]
    assert rows.CHR.value_counts().min() > 10 and rows.CHR.nunique() == 4
    theirs = {}
    for chromosome in (1, 23, 24, 26):  # PLINK's `dprime` on X changes if a chromosome follows.
        theirs |= plink_r2(prefix, measure, 0.4, "--chr", chromosome)
    for variant, own_tag, r2 in zip(rows.SNP, rows.TAG, rows.R2):
        pair = tuple(sorted([int(variant[1:]), int(own_tag[1:])]))
        assert r2 == pytest.approx(theirs[pair], rel=2e-5), pair


@pytest.mark.parametrize("seed", range(4))
def test_streamed_bins_equal_carlsons(seed, monkeypatch):
    monkeypatch.setattr(tag, "_BACKLOG", 1)
    rng = np.random.default_rng(seed)
    variants, least, window = 1300, [0.5, 0.8, 0.3, 1][seed], [3, 40, 900, 10][seed]
    genotypes = random_genotypes(rng, variants, 150, 0.05 * (seed % 2), linkage=0.96)
    genotypes[[7, 511, 512]] = [[0], [1], [2]]
    chromosomes, positions = scattered_map(rng, variants, [1, 2, 1, 9][seed])
    r2 = genotype_r2(genotypes) * in_window(chromosomes, positions, window)
    np.fill_diagonal(r2, 1)
    rules = TagRules(least, window, Measure.genotype)
    found = tag.tagger_tags(pack(genotypes, [70, 80]), chromosomes, positions, rules)
    np.testing.assert_array_equal(found, carlson(r2, least))
    assert len(set(found)) < 0.99 * variants


def test_tags_in_memory_take_any_order_and_a_ban():
    genotypes = random_genotypes(np.random.default_rng(1), 2, 200)[[0, 1, 0, 1, 0]]
    places = np.array([2, 1, 2, 1, 2]), np.array([900_000, 5, 2000, 4, 1000])
    assert tag.tagger_tags(pack(genotypes), *places).tolist() == [0, 3, 4, 3, 4]
    forbidden = np.array([True, False, False, False, True])
    assert tag.tagger_tags(pack(genotypes), *places, forbidden=forbidden).tolist() == [
        -1,
        3,
        2,
        3,
        2,
    ]


@pytest.fixture
def linked(tmp_path):
    genotypes = random_genotypes(np.random.default_rng(3), 1200, 200, 0.02, linkage=0.93)
    genotypes[[20, 21]] = [[0], [1]]
    return write_fileset(tmp_path / "study", genotypes), genotype_r2(genotypes)


def test_table_ids_and_log(linked):
    prefix, r2 = linked
    flags = "tag", "--bfile", prefix, "--ld", "genotype"
    result = run(*flags, "--threads", 1)
    rows = parse(result.stdout)
    assert list(rows) == ["CHR", "BP", "SNP", "TAG", "R2"]
    own, tags = (column.str[1:].astype(int) for column in (rows.SNP, rows.TAG))
    assert own.tolist() == [k for k in range(1200) if k not in (20, 21)]
    np.testing.assert_allclose(rows.R2, r2[own, tags], rtol=1e-5)
    assert "Dropped 2 variants: monomorphic" in result.stderr
    assert f"Chose {tags.nunique()} tags, covering 1,198 of 1,198 variants (100%)" in result.stderr
    assert f"mean r2 {rows.R2.mean():.4f}" in result.stderr
    assert run(*flags, "--threads", 3).stdout == result.stdout
    assert run(*flags, "--ids").stdout.split() == [f"v{k}" for k in sorted(set(tags))]


@pytest.mark.parametrize("minimal", [[], ["--minimal"]])
def test_forced_and_forbidden_tags(linked, tmp_path, minimal):
    prefix, r2 = linked
    banned = np.arange(1200) % 3 == 0
    forced = ["v1", "v2", "v20", "v601", "v1199"]
    (tmp_path / "forced").write_text("\n".join(forced))
    flags = "--ld", "genotype", "--include", tmp_path / "forced", "--forbid", "-", *minimal
    stdin = "\n".join(f"v{k}" for k in np.flatnonzero(banned))
    result = run("tag", "--bfile", prefix, *flags, stdin=stdin)
    rows = parse(result.stdout)
    tags = set(rows.TAG.dropna())
    assert set(forced) - tags == {"v20"} and "1 variant of --include" in result.stderr
    assert tags.isdisjoint(stdin.split())
    reachable = (r2[:, ~banned] >= 0.8).any(axis=1)[rows.SNP.str[1:].astype(int)]
    assert not reachable.all() and f"no allowed proxy for {(~reachable).sum()} " in result.stderr
    np.testing.assert_array_equal(rows.TAG.notna(), reachable)
    np.testing.assert_array_equal(rows.R2 >= 0.8, reachable)
    assert (rows.set_index("SNP").TAG[list(tags)] == list(tags)).all()


def test_minimal_equals_brute_force():
    beaten = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        genotypes = random_genotypes(rng, 13, 40, linkage=0.7)
        reaches = genotype_r2(genotypes) >= 0.25
        special = rng.permutation(13)
        forced, forbidden = special[: seed % 2], np.sort(special[1 : 1 + seed % 5])
        allowed = [k for k in range(13) if k not in forbidden]
        needed = reaches[allowed].any(axis=0)
        fewest = next(
            size
            for size in range(1, 14)
            for tags in combinations(allowed, size)
            if set(forced) <= set(tags) and reaches[list(tags)].any(axis=0)[needed].all()
        )
        counts = []
        for seconds in (None, 10):
            choice = tag.Choice(forced, forbidden, seconds)
            rules = TagRules(r2=0.25, ld=Measure.genotype)
            read = lambda part, all=genotypes: pack(all[part])  # noqa: E731
            (found,) = tag.stream_tags(read, np.full(13, 13), rules, choice)
            np.testing.assert_array_equal(found.tag >= 0, needed)
            assert reaches[found.tag, range(13)][needed].all() and not choice.unproven
            counts.append(len(set(found.tag[needed])))
        assert counts[1] == fewest
        beaten += counts[0] > fewest
    assert beaten > 5


def test_minimal_says_whether_it_is_proven(linked):
    flags = "tag", "--bfile", linked[0], "--r2", 0.5, "--minimal"
    proven, hurried = run(*flags), run(*flags, "--time-limit", 0)
    assert "proven to be the fewest" in proven.stderr and "unproven" in hurried.stderr
    assert parse(proven.stdout).TAG.nunique() < parse(hurried.stdout).TAG.nunique()
    assert parse(hurried.stdout).R2.min() >= 0.5


def test_refusals(linked, tmp_path):
    flags = "tag", "--bfile", linked[0]
    (tmp_path / "list").write_text("v5\n")
    lists = "--include", tmp_path / "list", "--forbid", tmp_path / "list"
    assert "v5 is in both" in error(*flags, *lists)
    assert "--r2 must be above 0" in error(*flags, "--r2", 0, code=2)
    assert "without --minimal" in error(*flags, "--time-limit", 5, code=2)
    assert "monomorphic" in error(*flags, "--from-bp", 21000, "--to-bp", 22000)
    assert "--window-kb" in error(*flags, "--memory", 100)


def test_a_running_count_of_memory_is_called_a_lower_bound(linked):
    flags = "--r2", 1e-6, "--window-kb", 2000, "--memory", 220, "--threads", 1
    assert "linked pairs needs more than" in error("tag", "--bfile", linked[0], *flags)


@pytest.mark.parametrize("command", ["tag", "epitag"])
def test_ids_that_plink_would_skip_come_with_a_remedy_that_works(tmp_path, command):
    genotypes = random_genotypes(np.random.default_rng(0), 5, 200)
    prefix = write_fileset(tmp_path / "study", genotypes, ids=["a", ".", "b", "b", "c"])
    result = run(command, "--bfile", prefix, "--ids")
    assert "gives 3 variants as CHR:BP:A2:A1" in result.stderr
    assert "Warning" not in run(command, "--bfile", prefix).stderr

    named, recipe = tmp_path / "named", shlex.split(result.stderr.split("plink2")[1].strip(".\n"))
    plink("--bfile", prefix, *recipe, "--out", named, program="plink2")
    result = run(command, "--bfile", named, "--ids", "--out", tmp_path / "ids")
    assert "Warning" not in result.stderr
    plink("--bfile", named, "--extract", tmp_path / "ids", "--write-snplist", "--out", named)
    kept = (tmp_path / "named.snplist").read_text().split()
    assert kept == [f"1:{k}000:G:A" for k in range(1, 6)]


@pytest.mark.parametrize(
    ("status", "used"),
    [(None, "90 samples: all."), ([1, 2, 2] * 30, "30 samples: the controls of the .fam.")],
)
def test_the_log_says_which_samples_hwe_used(tmp_path, status, used):
    genotypes = random_genotypes(np.random.default_rng(0), 5, 90)
    prefix = write_fileset(tmp_path / "study", genotypes, status)
    assert f"--hwe uses {used}" in run("tag", "--bfile", prefix, "--hwe", 1e-6).stderr
