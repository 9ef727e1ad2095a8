"""--adjust, its sort, and the columns that are read back from rendered rows."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests

from epiblock.output import adjust, files
from epiblock.output.columns import LogP, Text, join
from epiblock.output.lines import Lines
from epiblock.output.results import open_results
from epiblock.output.sorting import RowSorter
from epiblock.runtime.errors import DataError, UsageError


def adjusted(path, log_p, tests, block=1000, **options):
    with open_results(path, ["ROW", "P", "NOTE"], adjust=True, **options) as results:
        for start in range(0, len(log_p), block):
            rows = np.arange(start, min(start + block, len(log_p)))
            results.write({"ROW": rows, "P": LogP(log_p[rows]), "NOTE": ["x"] * len(rows)})
        results.tests = tests
    files.publish()
    return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)


@pytest.mark.parametrize("run_bytes", [20_000, 1 << 24])
@pytest.mark.parametrize("unprinted", [0, 50_000])
def test_matches_statsmodels(tmp_path, monkeypatch, run_bytes, unprinted):
    monkeypatch.setattr(adjust, "_run_bytes", lambda: run_bytes)
    rng = np.random.default_rng(1)
    p = np.concatenate([rng.random(4000), rng.random(1000) ** 9, rng.choice([1, 0.25, 1e-4], 3000)])
    p = rng.permutation(np.append(p, [np.nan] * 700))
    table = adjusted(tmp_path / "out", np.log(p), 8000 + unprinted)

    printed = np.array([float(f"{value:.6g}") for value in p])
    assert table.ROW.astype(int).tolist() == np.argsort(printed, kind="stable").tolist()
    assert (table[["P", "P_BONF", "Q_BH"]][8000:] == "NA").all(axis=None)
    every_test = np.append(table.P[:8000].astype(float), np.ones(unprinted))
    for column, method in (("P_BONF", "bonferroni"), ("Q_BH", "fdr_bh")):
        expected = multipletests(every_test, method=method)[1][:8000]
        np.testing.assert_allclose(table[column][:8000].astype(float), expected, rtol=5.1e-6)


def test_spilling_changes_no_byte(tmp_path, monkeypatch):
    log_p = -np.random.default_rng(2).exponential(3, 20_000).round(2)
    adjusted(tmp_path / "memory", log_p, 30_000)
    monkeypatch.setattr(adjust, "_run_bytes", lambda: 30_000)
    adjusted(tmp_path / "disk", log_p, 30_000, block=7777)
    assert (tmp_path / "memory").read_bytes() == (tmp_path / "disk").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["disk", "memory"]


def test_p_below_the_smallest_float(tmp_path):
    log_p = np.array([float(Decimal(text).ln()) for text in ("2e-400", "0.5", "3.1e-412")])
    table = adjusted(tmp_path / "out", log_p, 3, n_tests=1000)
    assert table[["P", "P_BONF", "Q_BH"]].values.tolist() == [
        ["3.1e-412", "3.1e-409", "3.1e-409"],
        ["2e-400", "2e-397", "1e-397"],
        ["0.5", "1", "1"],
    ]


def test_no_rows_gives_the_header(tmp_path):
    assert list(adjusted(tmp_path / "out", np.empty(0), 0)) == [
        "ROW",
        "P",
        "NOTE",
        "P_BONF",
        "Q_BH",
    ]


def test_n_tests_cannot_be_too_few(tmp_path):
    with pytest.raises(UsageError, match="--n-tests 2 is less than the 3 tests"):
        adjusted(tmp_path / "out", np.zeros(3), 3, n_tests=2)
    files.discard()


@pytest.mark.parametrize("seed", range(12))
def test_sorter_is_stable_and_its_stretches_stay_small(tmp_path, seed):
    rng = np.random.default_rng(seed)
    keys = rng.integers(0, [1, 3, 100, 10**6][seed % 4], 6000).astype(float)
    keys[rng.random(len(keys)) < [0, 0.1, 0.9][seed % 3]] = np.nan
    if seed >= 8:
        keys = np.sort(keys)[::-1].copy()
    sorter = RowSorter(20_000, tmp_path)
    for rows in np.split(np.arange(len(keys)), np.sort(rng.integers(0, len(keys), 20))):
        sorter.add(keys[rows], join([rows]))
    stretches = [rows.tolist() for _, rows in sorter.sorted_rows()]
    order = [int(row) for rows in stretches for row in rows]
    assert order == np.argsort(keys, kind="stable").tolist()
    assert max(map(len, stretches)) < 3 * 20_000 / 50


def test_a_folder_that_cannot_hold_the_spill_is_named(tmp_path):
    with pytest.raises(DataError, match=r"temporary file in .*absent .*TMPDIR"):
        RowSorter(100, tmp_path / "absent").add(np.zeros(50), join([np.arange(50)]))


def test_columns_read_back_as_printed():
    rng = np.random.default_rng(3)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-300, 300, 3000)
    values[:1000] = rng.normal(size=1000) * 10.0 ** rng.integers(-7, 9, 1000)
    values[:5] = np.nan, 0, np.inf, -np.inf, 1
    whole = rng.integers(-(10**12), 10**12, 3000)
    words = [f"w{k}" * (k % 3) for k in range(3000)]
    columns = {"A": values, "B": Text.of(words), "C": whole, "D": Text.of(words), "E": values}
    lines = Lines(list(columns), join(columns.values()))
    assert lines.text("B").tolist() == lines.text("D").tolist() == words
    assert lines.floats("C").tolist() == whole.tolist()
    printed = np.array([float(f"{value:.6g}") for value in values])
    np.testing.assert_array_equal(lines.floats("A")[:1000], printed[:1000])
    np.testing.assert_allclose(lines.floats("E"), printed, rtol=1e-14)
    positive = printed > 0
    np.testing.assert_allclose(lines.log_p("E")[positive], np.log(printed[positive]), rtol=1e-14)
