"""The main job on the sample data finds the planted interaction."""

import pytest
from support import ROOT, run, table

DATA = ROOT / "sample_data"
STUDY = ("--bfile", DATA / "study")


@pytest.fixture(scope="module")
def tag_pairs():
    genes = ("--ranges", DATA / "genes.txt", "--region1", "ABCB1", "--region2", "CYP19A1")
    return run("epitag", *STUDY, *genes).stdout


@pytest.mark.parametrize("flags", [(), ("--covar", DATA / "covariates.tsv", "--screen", "0.01")])
def test_the_planted_pair_is_the_clear_top_hit(tag_pairs, flags):
    hits = table("epistasis", *STUDY, "--pairs", "-", "--adjust", *flags, stdin=tag_pairs)
    assert (hits.SNP1[0], hits.SNP2[0]) == ("rs4437575", "rs2470151")
    assert hits.P_BONF[0] < 1e-10
    assert hits.P[0] < 1e-6 * hits.P[1]


def test_the_sample_data_stays_small():
    assert sum(path.stat().st_size for path in DATA.iterdir()) < 3_000_000
