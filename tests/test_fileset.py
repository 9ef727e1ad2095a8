"""Reading a .bed, .bim and .fam, including the ordinary files that other parsers misread."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import random_genotypes, read_genotypes, shared, write_fileset

from epiblock.runtime.errors import DataError
from epiblock.study.fileset import open_fileset
from epiblock.study.options import Input
from epiblock.study.study import open_study

GENOTYPES = random_genotypes(np.random.default_rng(0), 5, 7, missing=0.1, maf=(0.4, 0.5))
POSITIONS = [100_000, 123_456_789, 123_456_790, 200_000_001, 3_000_000_000]


@pytest.fixture
def prefix(tmp_path):
    return write_fileset(tmp_path / "s", GENOTYPES, [1, 2, 1, 2, 1, 2, 1], positions=POSITIONS)


def rewrite(prefix, suffix, change):
    path = Path(f"{prefix}.{suffix}")
    path.write_bytes(change(path.read_bytes()))


def everything(fileset):
    variants = np.arange(len(fileset.variants))
    return np.maximum(fileset.read(np.arange(len(fileset.samples)), variants), -1)


RESAVED = {
    "no final newline": bytes.rstrip,
    "trailing blank lines": lambda text: text + b"\n \n",
    "blank lines between": lambda text: text.replace(b"\n", b"\n\n"),
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "CR": lambda text: text.replace(b"\n", b"\r"),
    "BOM": lambda text: b"\xef\xbb\xbf" + text,
    "spaces": lambda text: re.sub(rb"[ \t]", b" ", text),
    "double tabs": lambda text: re.sub(rb"[ \t]", b"\t\t", text),
    "aligned": lambda text: b"  " + text.replace(b"\n", b" \n  "),
    "scientific position": lambda text: text.replace(b"\t100000\t", b"\t1e+05\t"),
    "sex NA": lambda text: text.replace(b" 0 0 0 ", b" 0 0 NA "),
    "chr prefix": lambda text: re.sub(rb"(?m)^1\t", b"chr1\t", text),
    "no centimorgans": lambda text: text.replace(b"\t0\t", b"\t"),
}


@pytest.mark.parametrize("change", RESAVED.values(), ids=RESAVED)
def test_resaved_files_read_the_same(prefix, change):
    rewrite(prefix, "bim", change)
    rewrite(prefix, "fam", change)
    fileset = open_fileset(prefix)
    assert fileset.samples.fid == [f"f{k}" for k in range(7)]
    assert fileset.samples.phenotype == list("1212121")
    assert fileset.variants.contigs == ["1"]
    assert fileset.variants.bp.tolist() == POSITIONS
    assert fileset.variants.ids.tolist() == [f"v{k}" for k in range(5)]
    assert fileset.variants.a2.take(np.arange(5)).tolist() == ["G"] * 5
    np.testing.assert_array_equal(everything(fileset), GENOTYPES)


@pytest.mark.parametrize("name", [b"a#b", b"#a", "é".encode(), b"\xe9", b"\xc3\xa0", b"a\xc2\xa0b"])
def test_ids_keep_their_bytes(prefix, name):
    rewrite(prefix, "bim", lambda text: text.replace(b"v1", name))
    rewrite(prefix, "fam", lambda text: text.replace(b"s1", name))
    fileset = open_fileset(prefix)
    assert fileset.variants.ids[1].encode(errors="surrogateescape") == name
    assert fileset.samples.iid[1].encode(errors="surrogateescape") == name
    assert fileset.samples.phenotype == list("1212121")


def test_sample_major_bed(prefix, tmp_path):
    transposed = Path(f"{write_fileset(tmp_path / 't', GENOTYPES.T)}.bed").read_bytes()
    rewrite(prefix, "bed", lambda _: b"\x6c\x1b\x00" + transposed[3:])
    np.testing.assert_array_equal(everything(open_fileset(prefix)), GENOTYPES)


def test_too_many_samples(prefix, monkeypatch):
    monkeypatch.setattr("epiblock.study.fileset.MOST_SAMPLES", 6)
    with pytest.raises(DataError, match="past the limit of 6 samples"):
        open_fileset(prefix)


def test_prefix_with_dots_or_a_suffix(tmp_path):
    prefix = write_fileset(tmp_path / "study.v1.2", GENOTYPES)
    for path in (prefix, Path(f"{prefix}.bed")):
        np.testing.assert_array_equal(everything(open_fileset(path)), GENOTYPES)


def test_unnamed_repeated_and_unplaced_variants(tmp_path):
    ids, positions = [".", "rs1", "rs1", "rs2", "rs3"], [5, 7, 9, -1, 0]
    study = open_study(Input(write_fileset(tmp_path / "s", GENOTYPES, None, None, positions, ids)))
    names = ["rs3", "1:5:G:A", "1:7:G:A", "1:9:G:A"]
    assert study.variants.ids.take(study.selected).tolist() == names
    assert study.variants.find([*names[:3], "chr1:9:G:A"]).tolist() == study.selected.tolist()


@pytest.mark.parametrize("seed", range(20))
def test_any_bim_is_sorted_and_keeps_its_genotypes(tmp_path, seed):
    rng = np.random.default_rng(seed)
    count, samples = rng.integers(1, 60), rng.integers(1, 40)
    genotypes = random_genotypes(rng, count, samples, missing=0.1)
    spellings = {
        "2": "2",
        "chr2": "2",
        "10": "10",
        "01": "1",
        "chrX": "X",
        "scaffold_9": "scaffold_9",
    }
    chromosomes = rng.choice(list(spellings), count)
    positions = rng.integers(0, [5, 10**10][seed % 2], count)
    ids = rng.choice([".", *(f"rs{k}" for k in range(2 * count))], count)
    fileset = open_fileset(
        write_fileset(tmp_path / "s", genotypes, None, chromosomes, positions, ids)
    )

    ranks = ["1", "2", "10", "X", "scaffold_9"]
    order = sorted(
        range(count), key=lambda k: (ranks.index(spellings[chromosomes[k]]), positions[k])
    )
    variants = fileset.variants
    assert variants.chromosomes(np.arange(count)).tolist() == [
        spellings[c] for c in chromosomes[order]
    ]
    assert variants.bp.tolist() == positions[order].tolist()
    np.testing.assert_array_equal(everything(fileset), genotypes[order])
    assert variants.find(variants.ids.tolist()).tolist() == list(range(count))


@pytest.mark.parametrize("seed", range(5))
def test_damaged_text_is_read_or_refused_but_never_a_crash(prefix, seed):
    rng = np.random.default_rng(seed)
    originals = {suffix: Path(f"{prefix}.{suffix}").read_bytes() for suffix in ("bim", "fam")}
    refused = 0
    for suffix in rng.choice(list(originals), 100):
        text = bytearray(originals[suffix])
        for at in rng.integers(len(text), size=2):
            text[at : at + rng.integers(4)] = rng.choice(
                [b"", b"\n", b" ", b"-", b"e9", b"\xff", b"."]
            )
        rewrite(prefix, suffix, lambda _, text=text: text)
        try:
            assert len(open_fileset(prefix).variants) == 5
        except DataError as error:
            refused += 1
            assert f"s.{suffix}" in str(error) or "s.bed" in str(error)
        rewrite(prefix, suffix, lambda _, suffix=suffix: originals[suffix])
    assert 0 < refused < 100


@pytest.mark.parametrize(
    ("name", "stem", "samples", "variants"),
    [
        ("kg2504_common", None, 2504, 9045),
        ("shapeit_chr20", None, 503, 24990),
        ("asthma", None, 1578, 51),
        ("ra_gse39428", None, 429, 312),
        ("penncath_lite", None, 1401, 4367),
        ("hapmap3_thinned", None, 957, 14389),
        ("rice", None, 395, 1311),
        ("anolis", None, 46, 3249),
        ("epitag_authors", "chr15", 100, 20),
        ("epitag_authors", "haplotypes", 1000, 10),
    ],
)
def test_public_filesets_open(name, stem, samples, variants):
    prefix = shared(name, stem)
    fileset = open_fileset(prefix)
    assert (len(fileset.samples), len(set(fileset.variants.ids.tolist()))) == (samples, variants)
    expected = read_genotypes(prefix)[fileset.variants.file_index]
    np.testing.assert_array_equal(everything(fileset), expected)
