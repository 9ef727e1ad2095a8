import numpy as np
import pytest
from numba import njit
from support import random_genotypes

from epiblock.kernels.panel import count_tables, load_panel, new_panel, new_tables
from epiblock.kernels.planes import count_pair
from epiblock.study.genotypes import Packed


@njit
def call_count_tables(*arguments):
    count_tables(*arguments)


@njit
def call_count_pair(*arguments):
    count_pair(*arguments)


def expected_table(first, second, sizes):
    group = np.repeat(range(len(sizes)), sizes)
    bins = (range(len(sizes) + 1), np.arange(4) - 0.5, np.arange(4) - 0.5)
    return np.histogramdd((group, first, second), bins=bins)[0]


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("sizes", [[1], [63, 65], [64, 0, 500], [2048, 2049], [9000, 130]])
def test_tables_match_a_histogram(sizes, missing):
    rng = np.random.default_rng(sum(sizes))
    genotypes = random_genotypes(rng, 530, sum(sizes), missing, maf=(0, 1), linkage=0.3)
    genotypes[:4] = [[0], [1], [2], [-1 if missing else 2]]
    genotypes[4, : sum(sizes) // 2] = 1  # Whole chunks of carriers fill the counters.
    genotypes[4, sum(sizes) // 2 :] = 0
    packed = Packed.empty(len(genotypes), sizes)
    packed.fill(0, genotypes, sizes)
    coded = np.where(packed.flipped[:, None] & (genotypes >= 0), 2 - genotypes, genotypes)
    assert ((coded == 2).sum(axis=1) <= (coded == 0).sum(axis=1)).all()
    data = packed.planes, packed.margins, packed.group_words

    panel, tables = new_panel(packed.group_words), new_tables(packed.group_words)
    pair = np.empty((len(sizes), 3, 3), np.int32)
    for columns in (np.arange(512), np.array([529, 4, 1])):
        load_panel(packed.planes, packed.margins, columns, panel)
        for start in range(0, 12, len(tables)):
            rows = np.arange(start, min(12, start + len(tables)))
            call_count_tables(*data, rows, panel, tables)
            for k, row in enumerate(rows):
                for lane in {0, 1, 2, *rng.integers(len(columns), size=12)}:
                    expected = expected_table(coded[row], coded[columns[lane]], sizes)
                    np.testing.assert_array_equal(tables[k, :, :3, :3, lane], expected)
                    call_count_pair(*data, row, columns[lane], pair)
                    np.testing.assert_array_equal(pair, expected)
