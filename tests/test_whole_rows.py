from dataclasses import astuple, replace

import numpy as np
import pytest
from support import random_genotypes, write_fileset

from epiblock.runtime.errors import DataError
from epiblock.study.options import Input
from epiblock.study.study import open_study
from epiblock.study.whole_rows import read_run


def assert_same_as_bed_reader(study, variants):
    for ours, theirs in zip(astuple(read_run(study, variants)), astuple(study.packed(variants))):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("samples", [1, 3, 63, 64, 65, 256, 257, 70_001])
def test_the_shortcut_reads_what_bed_reader_does(tmp_path, samples):
    rng = np.random.default_rng(samples)
    genotypes = random_genotypes(rng, 90, samples, 0.1, maf=(0, 1))
    genotypes[:4] = [[0], [1], [2], [-1]]
    prefix = write_fileset(tmp_path / "study", genotypes, positions=rng.permutation(90) + 1)
    study = open_study(Input(bfile=prefix))
    for variants in (np.arange(90), np.arange(3, 90, 7), np.array([0, 89])):
        assert_same_as_bed_reader(study, variants)
    assert_same_as_bed_reader(replace(study, samples=study.samples[::2]), np.arange(90))


def test_a_sample_major_bed(tmp_path):
    genotypes = random_genotypes(np.random.default_rng(1), 40, 24, 0.1)
    turned = write_fileset(tmp_path / "turned", genotypes.T).with_suffix(".bed").read_bytes()
    prefix = write_fileset(tmp_path / "study", genotypes)
    expected = read_run(open_study(Input(bfile=prefix)), np.arange(40)).planes
    prefix.with_suffix(".bed").write_bytes(b"\x6c\x1b\x00" + turned[3:])
    found = read_run(open_study(Input(bfile=prefix)), np.arange(40)).planes
    np.testing.assert_array_equal(found, expected)


def test_a_bed_cut_off_during_the_run(tmp_path):
    prefix = write_fileset(tmp_path / "study", random_genotypes(np.random.default_rng(1), 40, 24))
    study, bed = open_study(Input(bfile=prefix)), prefix.with_suffix(".bed")
    bed.write_bytes(bed.read_bytes()[:-1])
    with pytest.raises(DataError, match="cannot read"):
        read_run(study, np.arange(40))
