"""`epiblock brsvm`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from epiblock.cli.command import Out, Seed, field_names, given, refuse_flags
from epiblock.runtime.errors import DataError, UsageError
from epiblock.study.brsvm_options import Fitting
from epiblock.study.options import Input, InputFile, OutputFile, Traits, file_option

if TYPE_CHECKING:
    from epiblock.methods.brsvm.results import Result

EXAMPLE = """epiblock brsvm --bfile study --metrics metrics.tsv --save model.json > weights.tsv
epiblock brsvm --bfile cohort2 --apply model.json > scores.tsv"""


@dataclass(frozen=True)
class Outputs:
    metrics: Annotated[OutputFile, file_option("Write the test results and the fit's gap.")] = None
    predictions: Annotated[OutputFile, file_option("Write every sample's score.")] = None
    save: Annotated[OutputFile, file_option("Write the model, for --apply.")] = None
    plot: Annotated[OutputFile, file_option("Draw the ROC curve, path and Manhattan plot.")] = None
    out: Out = None


def brsvm(
    input: Input,
    traits: Traits,
    fitting: Fitting,
    blocks: Annotated[
        InputFile, file_option("Blocks or genes. [default: inferred from the training samples]")
    ] = None,
    compare: Annotated[
        bool, Option("--compare", help="Fit every loss and penalty, and print a row for each.")
    ] = False,
    apply: Annotated[
        InputFile, file_option("Fit nothing: print this saved model's scores.")
    ] = None,
    seed: Seed = 1,
    *,
    outputs: Outputs,
) -> None:
    """Fit a sparse classifier or regression that selects LD blocks."""
    if apply:
        unused = "blocks", "compare", "seed", "save", "plot", "quantitative"
        refuse_flags("with --apply", "covar_name", "covar_number")
        refuse_flags("with --apply", *field_names(Fitting), *unused, "geno", "hwe", "maf")
        return _apply(apply, input, traits, outputs)
    _check_flags(fitting, compare)
    if outputs.plot:
        from epiblock.plots.figure import check_figure_name

        check_figure_name(outputs.plot)

    from epiblock.methods.brsvm.results import evaluate, report
    from epiblock.methods.brsvm.training import prepare
    from epiblock.methods.brsvm.tuning import fit_model
    from epiblock.study.study import open_study

    study = open_study(input, traits)
    assert study.phenotype
    models = _models(fitting, compare, study.phenotype.is_status)
    training = prepare(study, models, blocks, seed)
    results = []
    for model in models:
        results.append(evaluate(training, fit_model(training, model)))
        report(results[-1].name, results[-1].metrics)
    _write(results, outputs, compare)


def _check_flags(fitting: Fitting, compare: bool) -> None:
    if compare:
        refuse_flags("with --compare", "loss", "penalty", "save")
    if fitting.penalty != "br":
        refuse_flags(f"with --penalty {fitting.penalty}", "alpha")
    if fitting.penalty == "l1":
        refuse_flags("with --penalty l1", "block_norm")
    if fitting.lambda_ is not None:
        if fitting.lambda_ <= 0:
            raise UsageError("--lambda must be above 0.")
        refuse_flags("with --lambda", "select", "max_nonzero", "folds")
    if fitting.block_norm == "squared" and (fitting.penalty == "ubr" or fitting.alpha == 0):
        refuse_flags("with a penalty that keeps every variant", "max_nonzero")


def _models(fitting: Fitting, compare: bool, is_status: bool) -> list[Fitting]:
    if not is_status:
        refuse_flags("with a quantitative trait", "class_weight")
        if given("loss") and fitting.loss != "squared":
            raise DataError(
                f"--loss {fitting.loss} needs a case/control status, and the trait is "
                "quantitative. Use --loss squared."
            )
        fitting = replace(fitting, loss="squared")
    if not compare:
        return [fitting]
    losses = [fitting]
    if is_status:
        losses = [replace(fitting, loss="logistic"), replace(fitting, loss="hinge")]
    return [replace(own, penalty=penalty) for own in losses for penalty in ("br", "ubr", "l1")]


def _write(results: "list[Result]", outputs: Outputs, compare: bool) -> None:
    from epiblock.methods.brsvm import results as tables
    from epiblock.methods.brsvm.model import save_model
    from epiblock.output import files
    from epiblock.output.table import write_table

    for path, names, rows in (
        (outputs.metrics, tables.METRIC_COLUMNS, lambda result: tables.metric_rows(result.metrics)),
        (outputs.predictions, tables.PREDICTION_COLUMNS, tables.Result.prediction_rows),
    ):
        if path:
            batches = (tables.named(result.name, rows(result)) for result in results)
            write_table(path, ("MODEL", *names) if compare else names, batches)
    if outputs.save:
        save_model(results[0].model(), outputs.save)
    if outputs.plot:
        from epiblock.plots.brsvm import plot_results

        plot_results(results, outputs.plot)
    if outputs.out is None:
        files.publish()  # So that `| head` cannot cost the saved model.
    if compare:
        comparison = tables.comparison_rows(results)
        write_table(outputs.out, list(comparison), [comparison])
    else:
        write_table(outputs.out, tables.WEIGHT_COLUMNS, [results[0].weight_rows()])


def _apply(path: Path, input: Input, traits: Traits, outputs: Outputs) -> None:
    import numpy as np

    from epiblock.methods.brsvm import results as tables
    from epiblock.methods.brsvm.apply import apply_model
    from epiblock.methods.brsvm.measures import test_metrics
    from epiblock.methods.brsvm.model import load_model
    from epiblock.output import files
    from epiblock.output.table import write_table
    from epiblock.study.study import open_study

    model = load_model(path)
    study = open_study(input)
    scores, y = apply_model(model, study, traits)
    known = ~np.isnan(scores + y)
    metrics = test_metrics(y[known], scores[known], model.is_status)
    metrics["test_samples"] = int(known.sum())
    tables.report("The saved model", metrics)
    if outputs.metrics:
        write_table(outputs.metrics, tables.METRIC_COLUMNS, [tables.metric_rows(metrics)])
    rows = tables.prediction_rows(study, np.ones(len(y), np.bool_), y, model.is_status, scores)
    if outputs.predictions:
        write_table(outputs.predictions, tables.PREDICTION_COLUMNS, [rows])
    if outputs.out is None:
        files.publish()
    write_table(outputs.out, tables.PREDICTION_COLUMNS, [rows])
