"""`epiblock epistasis`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from epiblock.cli.command import Out, Seed, field_names, given, refuse_flags
from epiblock.cli.dry_run import DryRun
from epiblock.cli.hits import Hits, open_hits
from epiblock.cli.parallel import Parallel, shard_of
from epiblock.runtime import log
from epiblock.runtime.errors import UsageError
from epiblock.study.coding import TestChoice
from epiblock.study.options import Input, InputFile, Traits, WhichPairs, file_option, share_option

if TYPE_CHECKING:
    from epiblock.methods.epistasis.job import Job
    from epiblock.output.results import Results
    from epiblock.output.shards import Shard

EXAMPLE = "epiblock epistasis --bfile study --maf 0.05 --max-p 5e-6 --adjust --out hits.tsv"


def epistasis(
    input: Input,
    traits: Traits,
    which: WhichPairs,
    choice: TestChoice,
    hits: Hits,
    pairs: Annotated[InputFile, file_option("Test these pairs: columns SNP1 and SNP2.")] = None,
    max_p: Annotated[
        float | None,
        share_option("Largest P printed. [default: 100000 / pairs, or 1]", "--max-p", "--epi1"),
    ] = None,
    gap: Annotated[float, Option(min=0, metavar="KB", help="Skip pairs closer than this.")] = 0,
    tables: Annotated[
        bool, Option("--tables", help="Add each pair's 3 x 3 counts, and case rates or means.")
    ] = False,
    by_range: Annotated[
        bool, Option("--by-range", help="One resampled test for each pair of genes or blocks.")
    ] = False,
    perm: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Most draws. [default: 100 a test, from 1e4 to 1e6]"),
    ] = None,
    seed: Seed = 1,
    dry_run: DryRun = False,
    parallel: Parallel = None,
    out: Out = None,
) -> None:
    """Test pairs of variants for interaction."""
    _check_flags(
        traits, which, choice, hits, pairs, max_p, by_range, bool(parallel and not dry_run)
    )

    from epiblock.methods.epistasis.plan import make_tester, select_listed, select_regions
    from epiblock.methods.epistasis.report import Report
    from epiblock.study.study import open_study

    study = open_study(input, traits)
    assert study.phenotype
    if study.phenotype.is_status:
        refuse_flags("on a case/control status", "raw_trait")
    else:
        refuse_flags("on a quantitative trait, whose F test is exact", "plain_p")
    tester, gap_bp = make_tester(study, choice), round(min(gap * 1000, 2**53))
    report = Report(study.variants, tester, tables)
    job: Job[Any]
    selection: object
    if pairs:
        from epiblock.methods.epistasis.listed import Listed

        study, selection = select_listed(study, pairs)
        job = Listed(study, selection, report, max_p, gap_bp)
    elif by_range:
        from epiblock.methods.epistasis.by_range import ByRange

        study, selection = select_regions(study, which)
        job = ByRange(study, selection, tester, max_p, gap_bp, perm, seed)
    else:
        from epiblock.methods.epistasis.scan import Scan

        study, selection = select_regions(study, which)
        job = Scan(study, selection, report, max_p, gap_bp)
    if hits.n_tests and hits.n_tests < job.most_tests:
        raise UsageError(f"--n-tests {hits.n_tests} is less than the {job.most_tests:,} asked for.")
    job.adjusts = hits.adjust
    job.require_room()
    log.info(
        f"Testing {log.count(job.pairs, 'pair')} of {log.count(len(study.selected), 'variant')} "
        f"({choice.test}); printing {'all' if job.max_p == 1 else f'P <= {job.max_p:.3g}'}."
    )
    if dry_run:
        _print_estimate(job, out, shard_of((1, 1), study, selection))
        return
    shown_p = min(job.max_p, choice.screen or 1)
    shard = shard_of(parallel, study, selection, notes={"max_p": shown_p})
    with open_hits(out, job.names, hits, shown_p, shard) as results:
        _run(job, parallel or (1, 1), results)


def _check_flags(
    traits: Traits,
    which: WhichPairs,
    choice: TestChoice,
    hits: Hits,
    pairs: Path | None,
    max_p: float | None,
    by_range: bool,
    sharded: bool,
) -> None:
    if 0 in (max_p, choice.screen):
        raise UsageError("--max-p and --screen must be above 0, or no pair could pass.")
    hits.check()
    if sharded and (whole := given(*field_names(Hits))):
        raise UsageError(f"{whole[0]} needs the whole job. Give it to merge, not to a shard.")
    if pairs:
        refuse_flags("with --pairs", *field_names(WhichPairs), "by_range")
    if not traits.covar:
        refuse_flags("without --covar", "screen", "covar_by_snp")
    if not by_range:
        refuse_flags("without --by-range", "perm", "seed")
    elif not (which.ranges or which.region1):
        raise UsageError("--by-range needs --ranges, or --region1 and --region2.")
    else:
        refuse_flags("with --by-range", "tables", "screen", "summary")


def _run(job: "Job[Any]", parallel: tuple[int, int], results: "Results") -> None:
    from collections import Counter

    from epiblock.methods.epistasis.distance import log_close_rows

    start, stop = (job.size * k // parallel[1] for k in (parallel[0] - 1, parallel[0]))
    skipped: Counter[str] = Counter()
    close_hits = 0
    with log.progress("Testing", stop - start) as advance:
        for piece in job.run(start, stop, results.render):
            if piece.lines is not None:
                results.write_lines(piece.lines)
            results.tests += piece.tests
            skipped += piece.skipped
            close_hits += piece.close_hits
            advance(piece.done)
    if monomorphic := int(job.monomorphic.sum()):
        log.info(f"Skipped {log.count(monomorphic, 'monomorphic variant')}.")
    for reason, count in skipped.items():
        log.info(f"No test for {log.count(count, 'pair')}: {reason}.")
    log.info(f"Made {log.count(results.tests, 'test')}, and kept {log.count(results.rows, 'row')}.")
    log_close_rows(close_hits)


def _print_estimate(job: "Job[Any]", out: Path | None, whole: "Shard | None") -> None:
    from epiblock.cli.dry_run import Estimate, print_plan, seconds_so_far
    from epiblock.methods.epistasis.estimate import estimate
    from epiblock.output.files import is_compressed

    setup_seconds = seconds_so_far()
    print_plan(Estimate(job.pairs, setup_seconds, *estimate(job, is_compressed(out))), whole)
