"""Phenotypes, covariates, lists and ranges, however they were saved."""

import gzip

import numpy as np
import pytest
from support import random_genotypes, shared, write_fileset

from epiblock.runtime.errors import DataError
from epiblock.study.options import Input, Traits, WhichPairs
from epiblock.study.regions import choose_regions
from epiblock.study.study import open_study

SAMPLES = 40
STATUS = np.arange(SAMPLES) % 2
NAN = float("nan")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    genotypes = random_genotypes(np.random.default_rng(0), 12, SAMPLES)
    folder = tmp_path_factory.mktemp("tables")
    return write_fileset(folder / "s", genotypes, STATUS + 1, chromosomes=[1] * 6 + [2] * 6)


def saved(folder, text, name="table"):
    (folder / name).write_bytes(text.encode())
    return folder / name


def saved_somehow(rng, path, header, rows):
    """Write a table in a random one of the ways in which people save them."""
    separator = rng.choice(["\t", " ", "   ", ",", ", ", ";"])
    if header:
        header = [rng.choice([str, str.lower, str.upper])(name) for name in header]
    quote = rng.choice(["", '"'])
    table = [header, *rows] if header else rows
    lines = [separator.join(f"{quote}{cell}{quote}" for cell in row) for row in table]
    if header and not quote and rng.random() < 0.3:
        lines[0] = "#" + lines[0]
    for _ in range(rng.integers(3)):
        lines.insert(rng.integers(len(lines) + 1), "")
    ending = rng.choice(["\n", "\r\n", "\r"])
    text = ending.join(lines) + rng.choice(["", ending])
    data = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    path.write_bytes(gzip.compress(data) if rng.random() < 0.3 else data)
    return path


def sample_rows(rng, samples, *columns):
    """The ID columns and their header, either of which a user may leave out."""
    ids = slice(rng.integers(2), 2)
    rows = [[*[f"f{k}", f"s{k}"][ids], *(column[k] for column in columns)] for k in samples]
    return ["FID", "IID"][ids] if rng.random() < 0.7 else None, rows


@pytest.mark.parametrize("seed", range(60))
def test_sample_tables_in_any_dress(prefix, tmp_path, seed):
    rng = np.random.default_rng(seed)
    trait, age = rng.normal(size=SAMPLES + 3).round(3), rng.integers(0, 90, SAMPLES + 3)
    site = rng.permutation(np.resize(["north", "south", "west"], SAMPLES + 3))
    listed = rng.permutation(SAMPLES + 3)  # Three are not in the .fam.
    header, rows = sample_rows(rng, listed[2:], trait)
    pheno = saved_somehow(rng, tmp_path / "p", header and [*header, "trait"], rows)
    header, rows = sample_rows(rng, listed[::-1], age, site)
    covar = saved_somehow(rng, tmp_path / "c", header and [*header, "age", "site"], rows)
    keep = saved_somehow(rng, tmp_path / "k", *sample_rows(rng, listed[:-5]))

    study = open_study(Input(prefix, keep=keep), Traits(pheno=pheno, covar=covar))
    used = sorted(k for k in listed[2:-5] if k < SAMPLES)
    assert study.samples.tolist() == used
    assert study.y.tolist() == trait[used].tolist()
    expected = np.column_stack([age, site == "south", site == "west"])[used]
    np.testing.assert_array_equal(study.covariates.matrix, expected)


@pytest.mark.parametrize("seed", range(40))
def test_ranges_and_lists_in_any_dress(prefix, tmp_path, seed):
    rng = np.random.default_rng(seed)
    genes = {"A": [0, 1, 2], "B": [2, 3], "C": [6, 7, 8, 9]}
    if seed % 2:
        header = ["CHR", "START", "END", "NAME"]
        rows = [[1, 1000, 3000, "A"], ["chr1", 2001, 4999, "B"], [2, 0, "1e+04", "C"]]
    else:
        header, rows = ["GENE", "SNP"], [[gene, f"v{k}"] for gene in genes for k in genes[gene]]
    if named := rng.random() < 0.5:
        order = rng.permutation(len(header))
        header, *rows = ([row[k] for k in order] for row in (header, *rows))
    ranges = saved_somehow(rng, tmp_path / "r", named and header, rows)
    pairs = [["A", "C"], ["B", "C"], ["C", "A"]]
    range_pairs = saved_somehow(rng, tmp_path / "p", seed % 3 and ["GENE1", "GENE2"], pairs)
    exclude = saved_somehow(rng, tmp_path / "x", seed % 3 and ["SNP"], [["v1"], ["2:9000:G:A"]])

    study = open_study(Input(prefix, exclude=exclude))
    regions = choose_regions(study, WhichPairs(ranges=ranges, range_pairs=range_pairs))
    assert regions.names == list(genes)
    assert [members.tolist() for members in regions.members] == [[0, 2], [2, 3], [6, 7, 9]]
    assert list(regions.pairs()) == [(0, 2), (1, 2)]


@pytest.mark.parametrize(
    "text",
    [
        "1.0\t1000.0\t2000.0\tA\n2.0\t7000.0\t8000.0\tB\n",
        "1\t1,000\t2,000\tA\n2\t7,000\t8,000\tB\n",
        "gene;chr;start;end\nA;1;1 000;2 000\nB;2;7 000;8 000\n",
        "gene\tchr\tstart\tend\nA\t1\t1 000\t2 000\nB\t2\t7 000\t8 000\n",
        "1\t1\xa0000\t2\xa0000\tA\n2\t7\u202f000\t8\u202f000\tB\n",
        "Candidate genes\n\ngene,chr,start,end,,\nA,1,1000,2000,,\n,,,,,\nB,2,7000,8000,,\n",
    ],
)
def test_ranges_from_spreadsheets(prefix, tmp_path, text):
    regions = choose_regions(open_study(Input(prefix)), WhichPairs(ranges=saved(tmp_path, text)))
    assert regions.names == ["A", "B"]
    assert [members.tolist() for members in regions.members] == [[0, 1], [6, 7]]


def test_thousands_points_beside_decimal_commas_are_refused(prefix, tmp_path):
    rows = "".join(f"s{k};0,{k // 3 + 1};{k // 3 + 1}.500\n" for k in range(SAMPLES))
    with pytest.raises(DataError, match="in income could have a decimal point or a thousands"):
        open_study(Input(prefix), Traits(covar=saved(tmp_path, "IID;PC1;income\n" + rows)))


def test_plink_sets(prefix, tmp_path):
    sets = saved(tmp_path, "A\nv0\nv2\nunknown\nEND\n\nB v7 v6 END\n")
    regions = choose_regions(open_study(Input(prefix)), WhichPairs(ranges=sets))
    assert [members.tolist() for members in regions.members] == [[0, 2], [6, 7]]


def phenotype(prefix, folder, values, **options):
    text = "".join(f"f{k} s{k} {values[k % len(values)]}\n" for k in range(SAMPLES))
    return open_study(Input(prefix), Traits(pheno=saved(folder, text), **options)).phenotype


@pytest.mark.parametrize(
    ("cells", "expected", "is_status"),
    [
        (["1", "2", "0", "-9", "NA"], [0, 1, NAN, NAN, NAN], True),
        (["0", "1", "-9", "NA"], [0, 1, NAN, NAN], True),
        (["1.0", "2.0"], [0, 1], True),
        (["Control", "case", "NA"], [0, 1, NAN], True),
        (["0", "1", "2", "3", "-9"], [0, 1, 2, 3, NAN], False),
        (["-1.5e1", "0,25"], [-15, 0.25], False),
    ],
)
def test_codings(prefix, tmp_path, cells, expected, is_status):
    read = phenotype(prefix, tmp_path, cells)
    assert read.is_status == is_status
    np.testing.assert_array_equal(read.values, np.resize(expected, SAMPLES))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*"12" * 10, "3", *"12" * 10], "line 21: '3'"),
        ([*"01" * 10, "2", *"01" * 100], "line 21: '2'"),
        (["0", "1", "0", "9"], "line 4: '9'"),
        (["1", "2", "-1"], "line 3: '-1'"),
        (["1.5", "2.5", "high"], "line 3: 'high'"),
        (["1,234", "2,345"], "decimal comma or a thousands separator"),
    ],
)
def test_doubtful_values_are_refused(prefix, tmp_path, cells, message):
    with pytest.raises(DataError, match=message):
        phenotype(prefix, tmp_path, cells)


def test_spellings_of_one_category_are_one(prefix, tmp_path):
    sites = ["North Sea", "north  sea.", "A+", "A-"]
    table = saved(
        tmp_path, "IID,site\n" + "".join(f"s{k},{sites[k // 2 % 4]}\n" for k in range(SAMPLES))
    )
    study = open_study(Input(prefix), Traits(covar=table))
    assert study.covariates.names == ["site=a-", "site=north sea"]


def test_columns_by_number(prefix, tmp_path):
    rows = (f"f{k} s{k} {k % 3} {STATUS[k]} {k % 5} {k % 7}\n" for k in range(SAMPLES))
    table = saved(tmp_path, "".join(rows))
    study = open_study(Input(prefix), Traits(table, mpheno=2, covar=table, covar_number="1,3-4"))
    np.testing.assert_array_equal(study.y, STATUS)
    assert study.covariates.matrix[6].tolist() == [0, 1, 6]
    with pytest.raises(DataError, match="has 4 columns after the IDs"):
        open_study(Input(prefix), Traits(table, mpheno=5))


def test_the_phenotype_is_never_a_covariate(prefix, tmp_path):
    rows = (f"s{k} {STATUS[k]} {k // 3 if k else 'NA'} {7 * STATUS[k]}\n" for k in range(SAMPLES))
    table = saved(tmp_path, "IID ill age dose\n" + "".join(rows))
    study = open_study(Input(prefix), Traits(pheno=table, covar=table, covar_name="age"))
    assert study.covariates.names == ["age"]
    assert study.samples.tolist() == list(range(1, SAMPLES))
    with pytest.raises(DataError, match="dose determines the phenotype"):
        open_study(Input(prefix), Traits(pheno=table, covar=table))


def test_a_sample_with_two_values_is_refused(prefix, tmp_path):
    table = saved(tmp_path, "f0 s0 1\nf1 s1 2\nf0 s0 2\n")
    with pytest.raises(DataError, match="line 3: sample s0 is also on line 1"):
        open_study(Input(prefix), Traits(pheno=table))


def test_public_tables():
    heart = shared("penncath_lite")
    plain = open_study(Input(heart), Traits(pheno=heart.with_suffix(".pheno")))
    clinical = Traits(pheno=heart.with_name("penncath_clinical.csv"), pheno_name="CAD")
    assert (plain.y.sum(), len(plain.y)) == (933, 1401)
    np.testing.assert_array_equal(open_study(Input(heart), clinical).y, plain.y)
    for name, genes in (("kg2504_common", 55), ("ra_gse39428", 17)):
        which = WhichPairs(ranges=shared(name).with_suffix(".genes.tsv"))
        regions = choose_regions(open_study(Input(shared(name))), which)
        assert sum(members.size > 0 for members in regions.members) == genes
