import numpy as np
import pytest
from scipy.special import expit
from support import error, parse, random_genotypes, read_genotypes, run, table, write_fileset

from epiblock.methods.simulate.disease import read_penetrance
from epiblock.runtime.errors import DataError

SAMPLES = 70_000  # More than one read.
EXPOSURES = {
    "dominant-dominant": [[0, 0, 0], [0, 1, 1], [0, 1, 1]],
    "recessive-recessive": [[0, 0, 0], [0, 0, 0], [0, 0, 1]],
    "dominant-recessive": [[0, 0, 0], [0, 0, 1], [0, 0, 1]],
    "multiplicative": [[0, 0, 0], [0, 1, 2], [0, 2, 4]],
    "xor": [[0, 1, 0], [1, 0, 1], [0, 1, 0]],
    "main-effects": [[0, 1, 2], [1, 2, 3], [2, 3, 4]],
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The prefix and the minor allele counts. A1 is the major allele of v1; v10 is monomorphic."""
    minor = random_genotypes(np.random.default_rng(1), 12, SAMPLES, maf=(0.3, 0.45))
    minor[10], minor[11, ::5] = 0, -1
    stored = minor.copy()
    stored[1] = 2 - stored[1]
    return write_fileset(tmp_path_factory.mktemp("phenotype") / "study", stored), minor


def simulate(prefix, folder, *flags, **options):
    flags = "--bfile", prefix, "--seed", 1, "--truth", folder / "truth.tsv", *flags
    rows = table("simulate", "phenotype", *flags, **options)
    return rows.PHENO.to_numpy() == 2, parse((folder / "truth.tsv").read_text())


def assert_cell_risks(is_case, first, second, risks):
    for a, b in np.ndindex(3, 3):
        cell, risk = is_case[(first == a) & (second == b)], risks[a][b]
        assert abs(cell.mean() - risk) <= 4.5 * np.sqrt(risk * (1 - risk) / len(cell))


@pytest.mark.parametrize("model", EXPOSURES)
def test_each_model_gives_its_risks_and_prevalence(study, tmp_path, model):
    prefix, minor = study
    flags = "--model", model, "--causal", "v3,v1", "--beta", 0.9, "--prevalence", 0.3
    is_case, truth = simulate(prefix, tmp_path, *flags)
    assert truth[["SNP", "ALLELE", "BETA"]].to_numpy().tolist() == [
        ["v3", "A", 0.9],
        ["v1", "G", 0.9],
    ]
    risks = expit(truth.INTERCEPT[0] + 0.9 * np.array(EXPOSURES[model]))
    assert risks[minor[3], minor[1]].mean() == pytest.approx(0.3, abs=1e-5)
    assert_cell_risks(is_case, minor[3], minor[1], risks)


def test_penetrance_table_typed_or_saved_with_labels(study, tmp_path):
    prefix, minor = study
    risks = [[0, 0.1, 0.2], [0.5, 0.3, 0.4], [0.9, 1, 0.6]]
    typed = ";".join(",".join(map(str, row)) for row in risks)
    is_case, _ = simulate(prefix, tmp_path, "--causal", "v1,v2", "--penetrance", typed)
    assert_cell_risks(is_case, minor[1], minor[2], risks)
    saved = ",BB,Bb,bb\nAA,0,0.1,0.2\nAa,0.5,0.3,0.4\naa,0.9,1,0.6\n"
    again, _ = simulate(prefix, tmp_path, "--causal", "v1,v2", "--penetrance", "-", stdin=saved)
    np.testing.assert_array_equal(again, is_case)


@pytest.mark.parametrize(
    "text",
    [
        "[[0, 0.1, 0.2], [0.5, 0.3, 0.4], [0.9, 1, 0.6]]",
        "0% 10% 20% / 50% 30% 40% / 90% 100% 60%",
        "Table 1\n\t0\t1\t2\n0\t0\t0.1\t0.2\n1\t0.5\t0.3\t0.4\n2\t0.9\t1\t0.6\n",
        '"","V1","V2","V3"\n"1",0,0.1,0.2\n"2",0.5,0.3,0.4\n"3",0.9,1,0.6\n',
        "0;0,1;0,2\r\n0,5;0,3;0,4\r\n0,9;1;0,6\r\n",
        "0\n.1\n.2\n.5\n.3\n.4\n.9\n1\n.6\n",
    ],
)
def test_ways_to_write_a_penetrance_table(tmp_path, text):
    (tmp_path / "risks").write_text(text)
    found = read_penetrance(str(tmp_path / "risks") if "\n" in text else text)
    np.testing.assert_allclose(found, [[0, 0.1, 0.2], [0.5, 0.3, 0.4], [0.9, 1, 0.6]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("AA .1 .1 .1\nAa .1 .2 .2\naa .1 .2 .2\nMean .1 .15 .15\n", "12 numbers"),
        (".1 .1 .1 .1\n.1 .2 .2 .15\n.1 .2 .2 .15\n", "12 numbers"),
        ("2 .1 .1 .1\n1 .1 .2 .2\n0 .1 .2 .2\n", "12 numbers"),
        (".1 .1 .1\n.1 NA .2\n.1 .2 .2\n", "8 numbers"),
        (".1 .1 .1\n.1 20 .2\n.1 .2 .2\n", "has 20,"),
    ],
)
def test_margins_and_gaps_in_a_penetrance_table_are_refused(tmp_path, text, message):
    (tmp_path / "risks").write_text(text)
    with pytest.raises(DataError, match=message):
        read_penetrance(str(tmp_path / "risks"))


def test_a_missing_causal_call_has_the_mean_risk(study, tmp_path):
    prefix, minor = study
    is_case, truth = simulate(prefix, tmp_path, "--causal", "v0,v11", "--beta", 3)
    carriers = (minor[11] > 0).sum() / (minor[11] >= 0).sum()
    expected = np.dot([1 - carriers, carriers], expit(truth.INTERCEPT[0] + np.array([0, 3])))
    cell = is_case[(minor[0] > 0) & (minor[11] < 0)]
    assert len(is_case) == SAMPLES
    assert cell.mean() == pytest.approx(expected, abs=4.5 * 0.5 / np.sqrt(len(cell)))
    assert is_case.mean() == pytest.approx(0.5, abs=4.5 * 0.5 / np.sqrt(SAMPLES))


def test_blocks_model_is_a_thresholded_sum_with_flipped_labels(study, tmp_path):
    prefix, minor = study
    blocks = "1 1000 4000 one\n1 5000 9000 two\n1 11000 11000 fixed\n"
    flags = "--blocks", "-", "--causal-blocks", 2, "--causal-snps", 3, "--prevalence", 0.4
    is_case, truth = simulate(prefix, tmp_path, *flags, stdin=blocks)
    assert truth.BLOCK.tolist() == ["one"] * 3 + ["two"] * 3
    score = truth.BETA.to_numpy() @ minor[truth.BP // 1000 - 1] + truth.INTERCEPT[0]
    assert ((score > 0) != is_case).sum() == SAMPLES // 10
    assert (score > 0).mean() == pytest.approx(0.4, abs=0.02)


def test_sampling_keeps_each_persons_status(study):
    flags = "simulate", "phenotype", "--bfile", study[0], "--seed", 3, "--remove", "-"
    everyone = table(*flags, stdin="f0 s0\n").set_index("IID")
    some = table(*flags, "--cases", 100, "--controls", 250, stdin="f0 s0\n").set_index("IID")
    assert some.PHENO.value_counts().to_dict() == {1: 250, 2: 100}
    assert everyone.index.tolist() == [f"s{k}" for k in range(1, SAMPLES)]
    assert some.equals(everyone.loc[some.index])


def test_output_pipes_into_epistasis_which_finds_the_truth(study, tmp_path):
    flags = "--bfile", study[0], "--seed", 5, "--truth", tmp_path / "truth.tsv"
    status = run("simulate", "phenotype", *flags).stdout
    hits = table("epistasis", "--bfile", study[0], "--pheno", "-", "--max-p", 1e-8, stdin=status)
    truth = parse((tmp_path / "truth.tsv").read_text())
    assert hits[["SNP1", "SNP2"]].to_numpy().tolist() == [truth.SNP.tolist()]


def test_one_seed_for_genotypes_and_a_null_phenotype_links_nothing(tmp_path):
    run("simulate", "pairs", "--samples", 5000, "--seed", 1, "--make-bed", tmp_path / "sim")
    is_case, _ = simulate(tmp_path / "sim", tmp_path, "--causal", "A1,B1", "--beta", 0)
    correlations = np.corrcoef(is_case, read_genotypes(tmp_path / "sim"))[0, 1:]
    assert np.abs(correlations).max() < 4.5 / np.sqrt(5000)


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--causal", "v1"], 2, "two different IDs"),
        (["--causal", "v1,rs5"], 1, "no variant rs5"),
        (["--causal", "v1,v10"], 1, "v10 is monomorphic"),
        (["--cases", 69_000], 1, "cannot be met"),
        (["--prevalence", 1], 2, "below 1"),
        (["--model", "blocks"], 2, "needs --blocks"),
        (["--model", "table"], 2, "needs --penetrance"),
        (["--penetrance", "0.1,0.2"], 2, "nine probabilities"),
        (["--penetrance", "0,0,0,0,1,1,0,1,1", "--beta", 1], 2, "--beta has no effect"),
        (["--causal-snps", 2], 2, "no effect without --model blocks"),
    ],
)
def test_refusals(study, flags, code, message):
    assert message in error("simulate", "phenotype", "--bfile", study[0], *flags, code=code)
