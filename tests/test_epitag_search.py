"""Merging, components, tiles, bounds and shards never change the answer."""

from itertools import combinations

import epitag_reference as reference
import numba
import numpy as np
import pytest
from support import random_genotypes

from epiblock.kernels.pair_nmi import ROUGH_ERROR, rough_n_log_n
from epiblock.kernels.simd import load, splat, store
from epiblock.methods.epitag import Rules, graph, jobs, tag_pairs, tiles
from epiblock.methods.epitag.jobs import Cut, Jobs
from epiblock.methods.epitag.search import Search
from epiblock.study.genotypes import Packed


def pack(genotypes):
    packed = Packed.empty(len(genotypes), [genotypes.shape[1]])
    packed.fill(0, genotypes, [genotypes.shape[1]])
    return packed


def linked_genotypes(rng, variants, samples, missing):
    """Strong LD, with twins, some with their alleles swapped, and gaps in only some variants."""
    genotypes = random_genotypes(rng, variants, samples, linkage=rng.choice([0.8, 0.93]))
    for k in rng.integers(2, variants, variants // 4):
        genotypes[k] = genotypes[k - rng.integers(1, 3)] if k % 2 else 2 - genotypes[k - 1]
    gaps = rng.random(genotypes.shape) < missing * (rng.random((variants, 1)) < 0.6)
    return np.where(gaps, -1, genotypes).astype(np.int8)


def search(genotypes, members, listed, rules, forbidden=(), chromosomes=None, parts=1):
    plan, rows = Jobs.of(members, listed), np.arange(len(genotypes))
    contig = np.zeros_like(rows) if chromosomes is None else chromosomes
    finder = Search(pack(genotypes), contig, plan, rules, np.isin(rows, forbidden))
    cuts = [plan.part(part, parts, rules.paper) for part in range(1, parts + 1)]
    assert (cuts[0][0], cuts[-1][1]) == (Cut(0), Cut(len(plan)))
    found = [band for start, stop in cuts if start < stop for band in finder.run(start, stop, True)]
    table = np.concatenate([np.column_stack(band.tags[1:]) for band in found])
    return table, np.concatenate([np.column_stack(band.map[1:6]) for band in found])


def layouts(rng):
    every = np.arange(18)
    yield [every], [(0, 0)]
    yield [every[:9], every[9:]], [(1, 0)]
    yield [every[:12], every[7:]], [(0, 1)]
    yield [every[4:], every[:8]], [(0, 1)]
    yield np.split(every, [3, 3, 4, 9, 13]), None
    scattered = [np.sort(rng.choice(every, rng.integers(1, 8), replace=False)) for _ in range(5)]
    yield scattered, None
    yield scattered, [(3, 1), (2, 2), (0, 4), (1, 1), (4, 2)]


@pytest.mark.parametrize("missing", [0, 0.01, 0.15])
@pytest.mark.parametrize("bounds", [0, np.inf])
@pytest.mark.parametrize("rules", [Rules(), Rules(paper=True), Rules(0.6, 0), Rules(0.5, 0.2)])
def test_equals_the_unpruned_computation(rules, bounds, missing, monkeypatch):
    rng = np.random.default_rng([int(missing * 100), int(rules.tau * 100), rules.paper, bounds > 0])
    monkeypatch.setattr(graph, "BOUNDS_SHARE", bounds)
    for members, listed in layouts(rng):
        monkeypatch.setattr(tiles, "COLUMN_LINKS", rng.choice([8, 4096]))
        monkeypatch.setattr(tiles, "TILE_LINKS", rng.choice([200, 1 << 20]))
        monkeypatch.setattr(jobs, "BAND_PAIRS", rng.choice([40, 1 << 20]))
        monkeypatch.setattr("epiblock.methods.epitag.search.PIECE_PAIRS", rng.choice([20, 1 << 21]))
        # Huge rows force cuts through components.
        monkeypatch.setattr(
            "epiblock.methods.epitag.search._BYTES_PER_ROW", rng.choice([90, 1 << 54])
        )
        genotypes = linked_genotypes(rng, 18, rng.choice([90, 256, 400]), missing)
        forbidden = rng.choice(18, rng.choice([0, 4]))
        chromosomes = (np.arange(18) >= rng.choice([6, 18])).astype(np.int64)
        places = listed or combinations(range(len(members)), 2)
        expected = reference.epitag(
            genotypes,
            [(members[a], members[b]) for a, b in places],
            **vars(rules),
            forbidden=forbidden,
            chromosomes=chromosomes,
        )
        for parts in (1, 5):
            found = search(genotypes, members, listed, rules, forbidden, chromosomes, parts)
            for ours, theirs in zip(found, expected):
                np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)


@pytest.mark.parametrize("missing", [0, 0.002, 0.05])
@pytest.mark.parametrize("listed", [(0, 1), (2, 2)])
def test_bounds_lose_nothing_over_many_panels(listed, missing, monkeypatch):
    rng = np.random.default_rng(7)
    genotypes = linked_genotypes(rng, 70, 700, missing)
    genotypes[::9] = random_genotypes(rng, 8, 700, missing, maf=(0.005, 0.03))
    members, results = [np.arange(30), np.arange(30, 70), np.arange(45)], []
    for share in (0, np.inf):
        monkeypatch.setattr(graph, "BOUNDS_SHARE", share)
        results.append(search(genotypes, members, [listed], Rules(0.65, paper=True)))
    for unpruned, pruned in zip(*results):
        np.testing.assert_array_equal(pruned, unpruned)


@pytest.mark.parametrize("missing", [0, 0.03])
def test_tag_pairs_of_rows_in_a_large_population(missing):
    genotypes = linked_genotypes(np.random.default_rng(3), 14, 13_000, missing)
    first, second = np.array([9, 8, 11, 12, 13]), np.arange(1, 6)
    found = tag_pairs(pack(genotypes), first, second)
    table, mapped = reference.epitag(genotypes, [(first, second)])
    assert 1 < len(found.tags) < 25
    np.testing.assert_array_equal(found.tags, table[:, :2])
    np.testing.assert_array_equal(found.pairs, mapped[:, :2])
    np.testing.assert_array_equal(found.tags[found.tag_of], mapped[:, 2:4])
    np.testing.assert_allclose(found.nmi, mapped[:, 4], rtol=0, atol=1e-9)


def test_parts_have_equal_pairs_however_uneven_the_ranges():
    members = np.split(np.arange(3000), [5, 1500, 1503, 1600, 2900])
    for plan in (Jobs.of(members, None), Jobs.of(members, [(1, 1), (0, 2), (4, 1)])):
        loads = []
        for part in range(1, 21):
            pairs = 0
            for band in plan.bands(*plan.part(part, 20, whole_jobs=False)):
                for a, b in zip(*plan.ranges(band.start, band.stop)):
                    rows = members[a][(members[a] >= band.low) & (members[a] < band.high)]
                    pairs += (
                        (members[b][-1] - rows).sum() if a == b else rows.size * members[b].size
                    )
            loads.append(pairs)
        assert sum(loads) == plan.count_pairs(Cut(0), Cut(len(plan)))
        assert max(loads) < 1.05 * min(loads)


def test_rough_logarithm_keeps_within_its_stated_error():
    @numba.njit
    def rough(counts, out):
        for at in range(0, counts.size, 16):
            store(out, at, rough_n_log_n(load(counts, at, 16), splat(np.float32(0), 16)))

    counts = np.arange(1 << 22, dtype=np.int32)
    found = np.empty(counts.size, np.float32)
    rough(counts, found)
    exact = counts * np.log2(np.maximum(counts, 1))
    assert (abs(found - exact) <= 0.7 * ROUGH_ERROR * counts).all()


def test_the_heaviest_jobs_are_those_of_a_full_list():
    weights = np.random.default_rng(0).random(12)
    plan = Jobs.of([np.array([k]) for k in range(12)], None)
    products = np.array([a * b for a, b in combinations(weights, 2)])
    expected = 7 + np.argsort(-products[7:50])
    assert plan.heaviest(Cut(7), Cut(50), weights, 5) == expected[:5].tolist()
    assert plan.heaviest(Cut(7), Cut(50), weights, 5, products[expected[1]]) == list(expected[:2])


def test_bands_shrink_to_fit_memory(monkeypatch):
    monkeypatch.setattr("epiblock.runtime.resources.spare_bytes", lambda: 14_400_000)
    genotypes = random_genotypes(np.random.default_rng(0), 400, 100)
    plan = Jobs.of(np.split(np.arange(400), 40), None)
    searching = Search(pack(genotypes), np.zeros(400, int), plan, Rules(), np.zeros(400, bool))
    rows = [len(found.map.job) for found in searching.run(Cut(0), Cut(len(plan)), with_map=True)]
    assert sum(rows) == 78_000 and max(rows) <= 20_000
