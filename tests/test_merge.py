"""Shards, `merge` and the script of --dry-run."""

import gzip
import os
import re
import subprocess
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support import USER_ENVIRONMENT, error, random_genotypes, run, table, write_fileset

from epiblock.methods.epistasis.overview import Overview
from epiblock.output.merging import open_shards
from epiblock.plots.epistasis import _draw_quantiles
from epiblock.plots.figure import new_figure
from epiblock.runtime.errors import DataError

GENOTYPES = random_genotypes(np.random.default_rng(0), 90, 300, missing=0.02, linkage=0.3)
STATUS = np.arange(300) % 2 + 1
FLAGS = ("--max-p", "0.2")
PARTS = 5


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_fileset(tmp_path_factory.mktemp("merge") / "s", GENOTYPES, STATUS)


def shard(prefix, part, path, *flags, parts=PARTS):
    run("epistasis", "--bfile", prefix, *(flags or FLAGS), "--parallel", part, parts, "--out", path)
    return path


@pytest.fixture(scope="module")
def shards(study):
    return [shard(study, k, study.with_name(f"part.{k}.tsv")) for k in range(1, PARTS + 1)]


@pytest.mark.parametrize("flags", [[], ["--adjust"], ["--adjust", "--n-tests", "99999"]])
def test_merged_shards_equal_one_run(study, shards, flags):
    whole = run("epistasis", "--bfile", study, *FLAGS, *flags).stdout
    assert whole.count("\n") > 500
    assert run("merge", *shards[::-1], *flags).stdout == whole


def test_shards_make_equally_many_tests(shards):
    tests = [int(re.search(r"##tests=(\d+)", path.read_text())[1]) for path in shards]
    assert sum(tests) == 90 * 89 // 2
    assert max(tests) < 1.1 * sum(tests) / PARTS


def test_shards_without_rows_still_count(tmp_path):
    prefix = write_fileset(tmp_path / "s", GENOTYPES[:2], STATUS)
    parts = [shard(prefix, k, tmp_path / f"{k}.gz", "--gap", 0, parts=2) for k in (1, 2)]
    assert run("merge", *parts, "--adjust").stdout == (
        run("epistasis", "--bfile", prefix, "--adjust").stdout
    )


def test_paths_resources_compression_and_pipes_do_not_matter(shards, tmp_path):
    copy = write_fileset(tmp_path / "copy", GENOTYPES, STATUS)
    flags = ("--epi1", "2e-1", "--test", "genotypic", "--threads", 2, "--memory", 900, "--quiet")
    other = shard(copy, 2, tmp_path / "two.gz", *flags)
    assert gzip.decompress(other.read_bytes()) == shards[1].read_bytes()
    merged = run("merge", "-", other, *shards[2:], stdin=shards[0].read_text())
    assert merged.stdout == run("merge", *shards).stdout


def test_missing_and_cut_off_shards_give_the_array_to_rerun(shards, tmp_path):
    assert "--array=1,3-4 " in error("merge", shards[1], shards[4])
    (tmp_path / "cut").write_bytes(shards[2].read_bytes()[:-200])
    (tmp_path / "empty").touch()
    message = error("merge", *shards[:2], tmp_path / "cut", shards[3], tmp_path / "empty")
    assert "cut and 1 more are cut off" in message
    assert "--array=3,5 " in message


def test_a_repeated_shard_is_refused(shards):
    assert "shard 2 of 5 is repeated" in error("merge", *shards, shards[1])


def unzipped(data):
    """gzip's time stamp and padding bits hold nothing of the table."""
    with suppress(OSError, EOFError, zlib.error):
        return gzip.decompress(data)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_no_cut_or_changed_byte_goes_unnoticed(shards, tmp_path, compress):
    rng = np.random.default_rng(1)
    whole, path = compress(shards[0].read_bytes()), tmp_path / "damaged"
    places = [*range(0, 500, 7), *rng.integers(len(whole), size=50), *range(-40, 0)]
    for place in places:
        changed = bytearray(whole)
        changed[place] ^= 1 << rng.integers(8)
        harmless = compress is not bytes and unzipped(changed) == shards[0].read_bytes()
        for damaged in [whole[:place]] if harmless else [whole[:place], changed]:
            path.write_bytes(damaged)
            with pytest.raises(DataError, match="damaged"):
                open_shards([path, *shards[1:]])


def changed_genotype():
    genotypes = GENOTYPES.copy()
    genotypes[5] = genotypes[5, ::-1]
    return genotypes


@pytest.mark.parametrize(
    ("fileset", "flags", "cause"),
    [
        ((GENOTYPES, STATUS), ["--max-p", "0.3"], "--max-p is 0.3 here, and 0.2 there"),
        ((GENOTYPES, STATUS), [*FLAGS, "--plain-p"], "--plain-p is True here"),
        ((GENOTYPES, 3 - STATUS), FLAGS, "their phenotype"),
        ((GENOTYPES[:, 2:], STATUS[2:]), FLAGS, "their samples"),
        ((GENOTYPES[1:], STATUS), FLAGS, "their variants"),
        ((changed_genotype(), STATUS), FLAGS, "their genotypes"),
    ],
)
def test_a_foreign_shard_is_named_with_the_cause(shards, tmp_path, fileset, flags, cause):
    foreign = shard(write_fileset(tmp_path / "s", *fileset), 1, tmp_path / "odd", *flags)
    message = error("merge", foreign, *shards[1:])
    assert message.startswith(f"Error: {foreign} is from another job")
    assert cause in message


@pytest.mark.parametrize(
    ("flag", "texts", "cause"),
    [
        ("--pairs", ["v1 v2\nv3 v4\n", "v1 v2\nv3 v5\n"], "lists"),
        ("--ranges", ["1 0 2000 A\n1 3000 4000 B\n", "1 0 1000 A\n1 2000 4000 B\n"], "lists"),
        ("--covar", ["".join(f"s{k} {k % n}\n" for k in range(300)) for n in (7, 9)], "covariates"),
    ],
)
def test_other_lists_make_another_job(tmp_path, flag, texts, cause):
    prefix = write_fileset(tmp_path / "s", GENOTYPES[:6], STATUS)
    for part, text in enumerate(texts, 1):
        (tmp_path / "list").write_text(text)
        shard(prefix, part, tmp_path / f"{part}", flag, tmp_path / "list", parts=2)
    assert cause in error("merge", tmp_path / "1", tmp_path / "2")


def test_other_files_are_refused(study, shards, tmp_path):
    assert "s.bim is not a shard" in error("merge", *shards, f"{study}.bim")
    assert "absent: No such file" in error("merge", tmp_path / "absent")
    assert "several shards" in error("merge", "-", stdin="".join(map(Path.read_text, shards)))
    newer = shards[0].read_text().replace("shard=1", "shard=2")
    assert "Upgrade epiblock" in error("merge", "-", stdin=newer)
    assert "would overwrite" in error("merge", *shards, "--out", shards[0], code=2)


@pytest.mark.parametrize("flags", [(0, 5), (6, 5), (1, 5, "--adjust")])
def test_bad_uses_of_parallel(study, flags):
    error("epistasis", "--bfile", study, "--parallel", *flags, code=2)


def test_format_1_still_opens():
    stored = sorted((Path(__file__).parent / "fixtures").glob("shard_format_1.*"))
    merged = table("merge", *stored, "--adjust")
    assert merged.SNP2.tolist() == ["rs2470151", "rs700518", "rs700518"]
    assert merged.Q_BH.tolist() == pytest.approx([3 * 1.44898e-19, 0.677847, 0.677847], abs=0)


def test_the_dry_run_script_runs_the_job_whatever_the_paths(tmp_path, monkeypatch):
    folder = tmp_path / 'it\'s a "$(touch a)" `touch b`;\n#SBATCH -x *'
    folder.mkdir()
    monkeypatch.chdir(folder)
    prefix, out = write_fileset("-my $study", GENOTYPES[:30], STATUS), "-the hits's; ${x}.tsv"
    Path(out).write_text("earlier")
    job = ("epistasis", "--bfile", prefix, "--test", "additive", "--adjust", "--max-p", "0.5")
    before = sorted(os.listdir())
    script = run(*job, "--dry-run", "--parallel", 1, 2, "--out", out).stdout
    assert (sorted(os.listdir()), Path(out).read_text()) == (before, "earlier")
    assert "# Pairs: 435\n" in script
    assert "\n#SBATCH --array=1-2\n" in script

    (tmp_path / "job.sh").write_text(script)
    for task, words in (("1", []), ("2", []), ("", ["merge"])):
        environment = USER_ENVIRONMENT | {"SLURM_ARRAY_TASK_ID": task}
        subprocess.run(["bash", "job.sh", *words], cwd=tmp_path, env=environment, check=True)
    assert Path(out).read_text() == run(*job).stdout
    assert sorted(os.listdir()) == sorted([*before, f"{out}.shards"])
    assert sorted(os.listdir(tmp_path)) == [folder.name, "job.sh"]


def test_a_dry_run_on_a_pipe_gives_no_script(study):
    result = run("epistasis", "--bfile", study, "--pairs", "-", "--dry-run", stdin="v1 v2\n")
    assert "# Pairs: 1\n" in result.stdout
    assert "SBATCH" not in result.stdout
    assert "cannot read the pipe of --pairs" in result.stderr


def test_a_script_does_not_merge_the_shards_of_earlier_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def script(*words):
        environment = USER_ENVIRONMENT | {"SLURM_ARRAY_TASK_ID": "1"}
        return subprocess.run(["bash", "job.sh", *words], env=environment).returncode

    def plan(status, *flags):
        job = "epistasis", "--bfile", write_fileset("s", GENOTYPES[:9], status), "--out", "hits"
        Path("job.sh").write_text(run(*job, *flags, "--dry-run").stdout)

    plan(STATUS)
    assert script() == 0
    plan(3 - STATUS)
    assert script("merge") == 1 and not Path("hits").exists()
    plan(STATUS, "--adjust")
    assert script("merge") == 0


def test_merge_counts_the_close_rows(tmp_path):
    """Close are two pairs on chromosome 1 and one on 2. Position 0 is near nothing."""
    positions = [0, 1, 1_000_000, 1_000_001, 5, 6]
    prefix = write_fileset(tmp_path / "s", GENOTYPES[:6], STATUS, [1, 1, 1, 1, 2, 2], positions)
    parts = [shard(prefix, k, tmp_path / f"part.{k}", "--max-p", 1, parts=2) for k in (1, 2)]
    for result in (run("merge", *parts), run("epistasis", "--bfile", prefix)):
        assert result.stderr.count("In 3 rows the variants are under 1 Mb apart") == 1


def test_errors_name_no_flag_for_the_shards(shards):
    assert "overwrite one of the shards." in error("merge", *shards, "--out", shards[0], code=2)
    assert "only one of the shards can use stdin" in error("merge", "-", "-", code=2)


def test_the_legend_of_a_qq_plot_is_clear_of_the_bonferroni_line():
    axes = new_figure(5, 4.8).subplots()
    _draw_quantiles(axes, Overview(), 4005, 0.2)
    axes.figure.draw_without_rendering()
    line = axes.transData.transform((0, np.log10(4005 / 0.05)))[1]
    assert axes.get_legend().get_window_extent().y0 > line
