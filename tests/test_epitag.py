"""`epiblock epitag`, run as users run it."""

import gzip
from itertools import combinations

import epitag_reference as reference
import numpy as np
import pandas as pd
import pytest
from support import (
    error,
    parse,
    random_genotypes,
    read_genotypes,
    run,
    shared,
    table,
    write_fileset,
)

RANGES = {"a": range(12), "b": range(9, 20), "c": range(20, 21), "d": range(21, 36)}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("epitag")
    genotypes = random_genotypes(np.random.default_rng(5), 36, 300, missing=0.02, linkage=0.92)
    (folder / "ranges").write_text(
        "".join(
            f"1 {1000 * own[0] + 1000} {1000 * own[-1] + 1000} {k}\n" for k, own in RANGES.items()
        )
    )
    return genotypes, write_fileset(folder / "study", genotypes), folder / "ranges"


def numbers(names):
    return names.fillna("v-1").str[1:].astype(int).to_numpy()


@pytest.mark.parametrize("paper", [False, True])
def test_table_map_and_ids_over_overlapping_ranges(study, tmp_path, paper):
    genotypes, prefix, ranges = study
    (tmp_path / "forbid").write_text("v3\nv20\nv25\n")
    flags = ["epitag", "--bfile", prefix, "--ranges", ranges, "--forbid", tmp_path / "forbid"]
    flags += ["--paper"] * paper
    result = run(*flags, "--map", tmp_path / "map")
    tags, mapped = parse(result.stdout), parse((tmp_path / "map").read_text())
    jobs = combinations(RANGES.values(), 2)
    rows, pairs = reference.epitag(genotypes, jobs, paper=paper, forbidden=[3, 20, 25])

    assert " ".join(tags) == "CHR1 BP1 SNP1 CHR2 BP2 SNP2 SIZE MEAN_NMI"
    ours = np.column_stack([numbers(tags.SNP1), numbers(tags.SNP2), tags.SIZE, tags.MEAN_NMI])
    np.testing.assert_allclose(ours, rows, atol=1e-6)
    np.testing.assert_array_equal(tags.BP2, 1000 * rows[:, 1] + 1000)
    assert " ".join(mapped) == "SNP1 SNP2 TAG1 TAG2 NMI R2_1 R2_2"
    ours = np.column_stack([*(numbers(mapped[name]) for name in mapped.columns[:4]), mapped.NMI])
    np.testing.assert_allclose(ours, pairs, atol=1e-6)
    untagged = int(mapped.TAG1.isna().sum())
    assert untagged and f"leaves {untagged} pairs without a tag" in result.stderr
    assert f"All pairs would take {len(pairs)} pairs of 36 variants" in result.stderr
    assert run(*flags, "--ids").stdout.split() == [f"v{k:.0f}" for k in np.unique(rows[:, :2])]


def test_map_gives_the_r2_of_counterparts_either_way_round(tmp_path):
    genotypes = random_genotypes(np.random.default_rng(2), 12, 300, linkage=0.93)
    genotypes = genotypes[np.random.default_rng(2).permutation(12)]
    prefix = write_fileset(tmp_path / "study", genotypes)
    mapped = table("epitag", "--bfile", prefix, "--map", "-", "--out", tmp_path / "tags")
    r2, (a, b, c, d) = (
        reference.r2_matrix(genotypes),
        (numbers(mapped[k]) for k in mapped.columns[:4]),
    )
    straight, crossed = np.stack([r2[a, c], r2[b, d]]), np.stack([r2[a, d], r2[b, c]])
    is_crossed = crossed.min(axis=0) > straight.min(axis=0) + 1e-12
    assert is_crossed.any() and mapped[["R2_1", "R2_2"]].min(axis=None) >= 0.5
    expected = np.where(is_crossed, crossed, straight)
    np.testing.assert_allclose([mapped.R2_1, mapped.R2_2], expected, atol=1e-6)


def test_log_compares_with_the_tags_of_each_region(study):
    _, prefix, _ = study
    first, second = (
        len(run("tag", "--bfile", prefix, "--chr", 1, flag, bp, "--ids").stdout.split())
        for flag, bp in (("--to-bp", 18000), ("--from-bp", 19000))
    )
    log = run("epitag", "--bfile", prefix, "--region1", "1:1-18000", "--region2", "1:19000-36000")
    assert first + second < 36
    assert f"would take {first * second} pairs of {first + second} variants" in log.stderr


@pytest.mark.parametrize("method", [[], ["--paper"]])
def test_merged_shards_and_threads_change_no_byte(study, tmp_path, method):
    _, prefix, ranges = study
    flags = ["epitag", "--bfile", prefix, "--ranges", ranges, "--maf", 0.22, *method]
    whole = run(*flags, "--map", tmp_path / "map", "--threads", 3).stdout
    for k in (1, 2, 3):
        outputs = "--out", tmp_path / f"tags.{k}", "--map", tmp_path / f"map.{k}"
        run(*flags, "--parallel", k, 3, "--threads", 1, *outputs)
    assert run("merge", *tmp_path.glob("tags.*")).stdout == whole
    assert run("merge", *tmp_path.glob("map.*")).stdout == (tmp_path / "map").read_text()


def test_a_shard_reads_only_its_variants_and_may_lose_them_all(tmp_path):
    genotypes = random_genotypes(np.random.default_rng(1), 8, 100)
    genotypes[4:] = 0
    prefix = write_fileset(tmp_path / "study", genotypes, chromosomes=np.arange(8) // 2 + 1)
    (tmp_path / "ranges").write_text("".join(f"{k} 1 9000 g{k}\n" for k in range(1, 5)))
    (tmp_path / "pairs").write_text("g1 g2\ng3 g4\n")
    flags = ["epitag", "--bfile", prefix, "--ranges", tmp_path / "ranges"]
    flags += ["--range-pairs", tmp_path / "pairs"]
    logs = [run(*flags, "--parallel", k, 2, "--out", tmp_path / f"part.{k}").stderr for k in (1, 2)]
    assert "of 4 variants, at NMI" in logs[0] and "monomorphic" not in logs[0]
    assert run("merge", *tmp_path.glob("part.*")).stdout == run(*flags).stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--paper", "--min-r2", 0.3], "--min-r2 has no effect with --paper"),
        (["--tau", 0], "--tau must be above 0"),
        (["--ids", "--parallel", 1, 2], "--ids cannot be merged"),
    ],
)
def test_refuses_flags_that_make_no_sense(study, flags, message):
    assert message in error("epitag", "--bfile", study[1], *flags, code=2)


def near_copies(count):
    genotypes = random_genotypes(np.random.default_rng(1), 1, 500, maf=(0.4, 0.5)).repeat(count, 0)
    genotypes[np.arange(count), np.arange(count) % 500] ^= 1
    return np.minimum(genotypes, 2)


def test_a_late_job_too_large_for_memory_is_refused_first_by_name(tmp_path):
    """The first pair of ranges has most pairs, and the last has most links."""
    unlinked = random_genotypes(np.random.default_rng(2), 2200, 500)
    prefix = write_fileset(tmp_path / "study", np.concatenate([unlinked, near_copies(300)]))
    ends = {"a": (1, 1100), "b": (1101, 2200), "c": (2201, 2350), "d": (2351, 2500)}
    (tmp_path / "ranges").write_text(
        "".join(f"1 {a}000 {b}000 {k}\n" for k, (a, b) in ends.items())
    )
    flags = "--ranges", tmp_path / "ranges", "--memory", 500, "--threads", 1
    assert "between c and d, a cluster of" in error("epitag", "--bfile", prefix, *flags)


def test_tau_is_no_remedy_where_the_pairs_alone_do_not_fit(tmp_path):
    genotypes = random_genotypes(np.random.default_rng(1), 1000, 100)
    prefix = write_fileset(tmp_path / "study", genotypes)
    message = error("epitag", "--bfile", prefix, "--paper", "--memory", 300, "--threads", 1)
    assert "needs more than" in message and "leave out --paper" in message
    assert "--tau" not in message and "--min-r2" not in message


def test_the_comparison_with_tagger_cannot_cost_the_result(tmp_path):
    """Twins are one variant to epitag, but two million linked pairs to Tagger."""
    genotypes = random_genotypes(np.random.default_rng(1), 2, 100).repeat([2000, 1], axis=0)
    prefix = write_fileset(tmp_path / "study", genotypes, None, [1] * 2000 + [2], range(1, 2002))
    flags = "--region1", 1, "--region2", 2, "--memory", 250, "--threads", 1
    result = run("epitag", "--bfile", prefix, *flags)
    assert parse(result.stdout).SIZE.tolist() == [2000]
    assert "Left out the comparison with Tagger" in result.stderr


@pytest.mark.parametrize("left", [0, 2])
def test_shards_that_all_lose_their_pairs_do_not_merge(tmp_path, left):
    genotypes = random_genotypes(np.random.default_rng(1), 4, 100)
    genotypes[left:] = 0
    prefix = write_fileset(tmp_path / "study", genotypes, chromosomes=[1, 1, 2, 2])
    flags = "epitag", "--bfile", prefix, "--region1", 1, "--region2", 2
    error(*flags)
    for k in (1, 2):
        log = run(*flags, "--parallel", k, 2, "--out", tmp_path / f"part.{k}").stderr
        assert "This part has no pairs: " in log
    assert "no shard holds a pair" in error("merge", *tmp_path.glob("part.*"))


def test_shards_with_pairs_but_no_allowed_tag_do_merge(study, tmp_path):
    (tmp_path / "forbid").write_text("".join(f"v{k}\n" for k in range(36)))
    flags = "epitag", "--bfile", study[1], "--forbid", tmp_path / "forbid"
    run(*flags, "--parallel", 1, 1, "--out", tmp_path / "part")
    merged = run("merge", tmp_path / "part")
    assert merged.stdout == run(*flags).stdout and "0 rows, for 630 pairs" in merged.stderr


@pytest.mark.parametrize("flags", [[], ["--paper"]])
def test_refuses_a_job_too_large_for_memory(tmp_path, flags):
    prefix = write_fileset(tmp_path / "study", near_copies(300))
    message = error("epitag", "--bfile", prefix, "--memory", 500, "--threads", 1, *flags)
    assert "235 x 235 linked variants" in message and "Raise --memory, or" in message


@pytest.mark.parametrize("tau", [0.6, 0.75])
def test_paper_gives_the_authors_tags(tau):
    prefix = shared("epitag_authors", "chr15")
    theirs = pd.read_csv(f"{prefix}.tags.tsv", sep="\t").query("TAU == @tau")
    expected = theirs[["SNP1", "SNP2", "SIZE"]].to_numpy()
    if tau == 0.6:  # V9 is V11 with its alleles swapped, and rounding noise broke their tie.
        expected[0, 0] = "V9"
    ours = table("epitag", "--bfile", prefix, "--paper", "--tau", tau)
    np.testing.assert_array_equal(ours[["SNP1", "SNP2", "SIZE"]], expected)


def test_reference_gives_the_authors_nmi():
    prefix = shared("epitag_authors", "chr15")
    with gzip.open(f"{prefix}.nmi.tsv.gz") as file:
        theirs = pd.read_csv(file, sep="\t")
    pairs = np.array(list(combinations(range(20), 2)))
    place = np.zeros((21, 21), int)
    place[pairs[:, 0] + 1, pairs[:, 1] + 1] = np.arange(len(pairs))
    a, b, c, d = (numbers(theirs[f"SNP{k}"]) for k in range(1, 5))
    nmi = reference.nmi_matrix(read_genotypes(prefix), pairs)
    np.testing.assert_allclose(nmi[place[a, b], place[c, d]], theirs.NMI, atol=1e-9)


def test_paper_gives_the_authors_tag_between_two_regions():
    prefix = shared("epitag_authors", "haplotypes")
    flags = "--region1", 1, "--region2", 2, "--paper", "--tau", 0.81
    ours = table("epitag", "--bfile", prefix, *flags)
    assert ours[["SNP1", "SNP2", "SIZE"]].to_numpy().tolist() == [["SNPA.4", "SNPB.3", 25]]
