"""Bad input gets one line that names the cause, and no output."""

from pathlib import Path

import numpy as np
import pytest
from support import error, random_genotypes, write_fileset

GENOTYPES = random_genotypes(np.random.default_rng(0), 20, 40)


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_fileset("s", GENOTYPES, [1, 2] * 20)
    return "epistasis", "--bfile", "s"


def without_last_lines(count):
    return lambda data: b"".join(data.splitlines(True)[:-count])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("s.bed", lambda data: data[:-7], "It is cut off"),
        ("s.bed", lambda data: b"", "s.bed is not a PLINK .bed"),
        ("s.fam", without_last_lines(8), "s.fam has the wrong length"),
        ("s.fam", without_last_lines(1), "s.fam has the wrong length"),
        ("s.fam", lambda data: data + b"x x 0 0 0 1\n", "s.fam has the wrong length"),
        ("s.fam", lambda data: data.replace(b"s4 ", b"s 4 "), "s.fam, line 5: 7 fields"),
        ("s.bim", without_last_lines(1), "s.bim has the wrong length"),
        ("s.bim", lambda data: data.replace(b"\t3000\t", b"\t3e\t"), "s.bim, line 3"),
        ("s.fam", lambda data: data.replace(b" 1\n", b" 2\n"), "no controls"),
        ("s.fam", lambda data: data.replace(b" 2\n", b" -9\n"), "no cases"),
    ],
)
def test_bad_fileset(study, name, change, message):
    Path(name).write_bytes(change(Path(name).read_bytes()))
    line = error(*study)
    assert message in line
    assert line.count("\n") == 1


def test_a_huge_bim_is_refused_unread(study):
    with open("s.bim", "ab") as bim:
        bim.write(b"1 rs1 0 1 A G\n" * 100_000)
        bim.truncate(10**9)  # The rest is a hole, which takes no space.
        assert "reading s.bim needs about 5," in error(*study, "--memory", 2000)
        bim.truncate(10**10)
        assert "past the limit of 500,000,000 variants" in error(*study)


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--pheno", "strangers"], 1, "strangers matches nobody in s.fam"),
        (["--keep", "strangers"], 1, "strangers matches nobody in s.fam"),
        (["--pheno", "absent"], 1, "cannot read absent"),
        (["--pheno", "s.bed"], 1, "s.bed"),
        (["--region1", "1:5-9"], 1, "the region 1:5-9 is empty"),
        (["--region1", "ABCB1"], 1, "needs --ranges"),
        (["--chr", "9"], 1, "--chr 9 names no chromosome"),
        (["--extract", "strangers"], 1, "no variants are left"),
        (["--out", "nowhere/out.tsv"], 1, "cannot write nowhere/out.tsv"),
        (["--out", "s.bim"], 2, "would overwrite --bfile"),
        (["--region2", "1"], 2, "--region2 needs --region1"),
        (["--maf", "0.7"], 2, "--maf"),
        (["--keep", "-", "--extract", "-"], 2, "cannot both use stdin"),
    ],
)
def test_bad_flags(study, flags, code, message):
    Path("strangers").write_text("a b 1\nc d 2\n")
    line = error(*study, *flags, code=code)
    assert message in line
    assert line.count("\n") == 1
