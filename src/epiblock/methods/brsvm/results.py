"""What a fit gives the user: weights, scores, metrics and a model to save."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from epiblock.kernels.planes import Indices
from epiblock.kernels.products import Floats
from epiblock.methods.brsvm.design import score_samples
from epiblock.methods.brsvm.measures import test_metrics
from epiblock.methods.brsvm.model import CovariateWeight, Model, VariantWeight
from epiblock.methods.brsvm.solver import Solution
from epiblock.methods.brsvm.training import Training
from epiblock.methods.brsvm.tuning import Fit, is_balanced, new_solver
from epiblock.output.columns import MISSING_INTEGER, Batch, LogP, to_text
from epiblock.runtime import log
from epiblock.study.brsvm_options import Fitting
from epiblock.study.study import Study

WEIGHT_COLUMNS = ("CHR", "BP", "SNP", "A1", "BLOCK", "WEIGHT", "P")
PREDICTION_COLUMNS = ("FID", "IID", "SET", "PHENO", "SCORE")
METRIC_COLUMNS = ("METRIC", "VALUE")
COMPARED = ("test_accuracy", "test_auc", "test_r2", "covariate_auc", "covariate_r2")
COMPARED_FITS = ("significant_share", "nonzero", "lambda", "gap")
LOSS_NAMES = {"logistic": "Log", "hinge": "SVM", "squared": "LS"}

Metrics = dict[str, float]


@dataclass(frozen=True)
class Result:
    training: Training
    fit: Fit
    rows: Indices  # Of the design, in order of position.
    weights: Floats
    log_p: Floats
    fixed_weights: Floats  # The intercept, then the covariates on their own scales.
    scores: Floats  # For each sample of the study.

    @property
    def name(self) -> str:
        return self.fit.fitting.penalty.upper() + LOSS_NAMES[self.fit.fitting.loss]

    def weight_rows(self) -> Batch:
        table, variants = self.training.study.variants, self.training.variants[self.rows]
        return table.columns(variants) | {
            "A1": table.a1.take(variants),
            "BLOCK": self.training.blocks_of(self.rows),
            "WEIGHT": self.weights,
            "P": LogP(self.log_p),
        }

    def prediction_rows(self) -> Batch:
        study, is_test = self.training.study, self.training.is_test
        return prediction_rows(study, is_test, study.y, self.training.is_status, self.scores)

    @cached_property
    def metrics(self) -> Metrics:
        training, solution, chosen = self.training, self.fit.solution, self.fit.chosen
        y, is_test, is_status = training.study.y, training.is_test, training.is_status
        merit = "auc" if is_status else "r2"
        metrics: Metrics = {**test_metrics(y[is_test], self.scores[is_test], is_status)}
        if training.study.covariates.names:
            alone = test_metrics(y[is_test], covariate_scores(training)[is_test], is_status)
            metrics[f"covariate_{merit}"] = alone[f"test_{merit}"]
        if chosen:
            metrics |= {f"cv_{merit}": chosen.merit, f"cv_{merit}_se": chosen.standard_error}
        significant = self.log_p < training.significant_log_p
        metrics |= {
            "nonzero": len(self.rows),
            "significant_share": significant.mean() if len(self.rows) else np.nan,
            "lambda": solution.strength,
            "intercept": self.fixed_weights[0],
            "objective": solution.objective,
            "gap": solution.gap,
            "balanced_classes": int(is_balanced(training, self.fit.fitting)),
            "train_samples": len(training.y),
            "test_samples": int(is_test.sum()),
            "variants": len(training.variants),
        }
        names = [f"weight:{name}" for name in training.study.covariates.names]
        return metrics | dict(zip(names, self.fixed_weights[1:]))

    def model(self) -> Model:
        training, fitting, solution = self.training, self.fit.fitting, self.fit.solution
        table, study = training.study.variants, training.study
        slopes = dict(zip(study.covariates.names, self.fixed_weights[1:]))
        covariates = []
        for source in study.covariates.sources:
            if source.name in slopes:
                covariates.append(CovariateWeight(source.name, None, slopes[source.name]))
            elif any(f"{source.name}={level}" in slopes for level in source.levels):
                levels = [source.levels[int(k)] for k in np.unique(source.values[study.samples])]
                covariates += [
                    CovariateWeight(source.name, level, slopes.get(f"{source.name}={level}", 0.0))
                    for level in levels
                ]
        means = training.design.genotypes.means[self.rows]
        variants = [
            VariantWeight(
                table.contigs[table.contig[k]],
                int(table.bp[k]),
                table.ids[k],
                table.a1[k],
                table.a2[k],
                mean,
                weight,
            )
            for k, mean, weight in zip(training.variants[self.rows], means, self.weights)
        ]
        return Model(
            training.is_status,
            fitting.loss,
            fitting.penalty,
            solution.strength,
            solution.gap,
            self.fixed_weights[0],
            covariates,
            variants,
        )


def evaluate(training: Training, fit: Fit) -> Result:
    """Score every sample. Nothing before this reads the test samples' genotypes."""
    solution, study = fit.solution, training.study
    order = np.argsort(training.variants[solution.rows])
    rows, weights = solution.rows[order], solution.weights[order]
    fixed_weights, scores = _fixed_part(training, solution)
    means = training.design.genotypes.means[rows]
    scores += score_samples(study.fileset, study.samples, training.variants[rows], weights, means)
    log_p = training.marginal_log_p(rows)
    return Result(training, fit, rows, weights, log_p, fixed_weights, scores)


def _fixed_part(training: Training, solution: Solution) -> tuple[Floats, Floats]:
    weights = training.design.to_raw @ solution.fixed_weights
    return weights, weights[0] + training.study.covariates.matrix @ weights[1:]


def covariate_scores(training: Training) -> Floats:
    """Those of a regression on the covariates alone. A hinge fit could ignore weak ones."""
    fitting = Fitting(loss="logistic" if training.is_status else "squared", gap=1e-8)
    return _fixed_part(training, new_solver(training, fitting).null)[1]


def prediction_rows(
    study: Study, is_test: np.ndarray, y: Floats, is_status: bool, scores: Floats
) -> Batch:
    """A status is written as PLINK does: 1 for a control, 2 for a case."""
    samples = study.fileset.samples
    return {
        "FID": [samples.fid[k] for k in study.samples],
        "IID": [samples.iid[k] for k in study.samples],
        "SET": np.where(is_test, "test", "train"),
        "PHENO": np.where(np.isnan(y), MISSING_INTEGER, (y == 1) + 1) if is_status else y,
        "SCORE": scores,
    }


def metric_rows(metrics: Metrics) -> Batch:
    return {"METRIC": list(metrics), "VALUE": list(metrics.values())}


def named(model: str, rows: Batch) -> Batch:
    return {"MODEL": [model] * len(to_text(next(iter(rows.values())))), **rows}


def comparison_rows(results: list[Result]) -> Batch:
    keys = [key for key in (*COMPARED, *COMPARED_FITS) if key in results[0].metrics]
    columns = {key.upper(): [result.metrics[key] for result in results] for key in keys}
    return {"MODEL": [result.name for result in results], **columns}


def report(name: str, metrics: Metrics) -> None:
    labels = {
        "nonzero": "non-zero weights",
        "lambda": "λ",
        "gap": "duality gap",
        "test_accuracy": "test accuracy",
        "test_auc": "test AUC",
        "test_r2": "test R2",
        "covariate_auc": "AUC of the covariates alone",
        "covariate_r2": "R2 of the covariates alone",
    }
    known = [key for key in labels if not np.isnan(metrics.get(key, np.nan))]
    if known:
        log.info(f"{name}: {', '.join(f'{labels[key]} {metrics[key]:.4g}' for key in known)}.")
