import numpy as np

from epiblock.output.columns import MISSING_INTEGER, LogP, Text, join, to_text


def test_floats_print_as_c_prints_them():
    rng = np.random.default_rng(0)
    values = rng.normal(size=20000) * 10.0 ** rng.integers(-12, 12, 20000)
    edges = [1, 0.1, 1e-4, 9.999996e-5, 999999.6, 1e5, 1e6, 120000, 1e-300, 5e-324, 1e308, -np.inf]
    values = np.concatenate([values, edges, 10.0 ** rng.uniform(-320, 308, 2000)])
    assert to_text(values).tolist() == [f"{value:.6g}" for value in values]
    assert to_text(np.array([np.nan, 0.0, -0.0])).tolist() == ["NA", "0", "0"]


def test_p_values_never_print_as_zero():
    logs = np.array([np.log(3.1) - 412 * np.log(10), -1000 * np.log(10), 0, np.log(0.05), np.nan])
    assert to_text(LogP(logs)).tolist() == ["3.1e-412", "1e-1000", "1", "0.05", "NA"]


def test_rows_join_every_kind_of_column():
    integers = np.array([0, -12, MISSING_INTEGER, 3_000_000_000])
    lines = join([integers, Text.of(["é", "", "b", "c"]), ["x", 0.5, None, 7]])
    assert lines.buffer.tobytes().decode() == "0\té\tx\n-12\t\t0.5\nNA\tb\tNA\n3000000000\tc\t7\n"


def test_index_in_finds_the_first_equal_key():
    keys = Text.of([f"rs{k % 5000}" for k in range(6000)])
    assert Text.of(["rs7", "rs", "rs4999", "rs70000"]).index_in(keys).tolist() == [7, -1, 4999, -1]
