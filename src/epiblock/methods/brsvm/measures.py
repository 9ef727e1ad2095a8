"""How well scores predict a trait. A case is 1 and a control 0."""

import numpy as np

from epiblock.kernels.products import Floats


def auc(y: Floats, scores: Floats) -> tuple[float, Floats]:
    """The area under the ROC curve, and each sample's part in its error (DeLong's).

    The length of the second is a standard error, and so is that of a difference of two.
    """
    errors = np.zeros(len(y))
    if len(np.unique(y)) < 2:
        return np.nan, errors
    for is_own, sign in ((y == 1, 1), (y == 0, -1)):
        own, others = sign * scores[is_own], np.sort(sign * scores[~is_own])
        beaten = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
        area = beaten.sum() / (2 * len(own) * len(others))
        errors[is_own] = (beaten / (2 * len(others)) - area) / len(own)
    return float(area), errors


def explained(y: Floats, scores: Floats, variance: float) -> tuple[float, Floats]:
    """One less the mean squared error over `variance`, and each sample's part in its error."""
    merits = 1 - (y - scores) ** 2 / variance
    return float(merits.mean()), (merits - merits.mean()) / len(y)


def roc_curve(y: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """The false and true positive rates at each distinct score, from the highest."""
    _, ranks = np.unique(-scores, return_inverse=True)
    false, true = (np.append(0, np.cumsum(np.bincount(ranks, y == value))) for value in (0, 1))
    return false / false[-1], true / true[-1]


def test_metrics(y: Floats, scores: Floats, is_status: bool) -> dict[str, float]:
    """A positive score calls a case. What too few samples leave undefined is NaN."""
    varies = len(np.unique(y)) > 1
    if not is_status:
        return {
            "test_r2": explained(y, scores, float(y.var()))[0] if varies else np.nan,
            "test_rmse": np.sqrt(np.mean((y - scores) ** 2)) if len(y) else np.nan,
        }
    right = (scores > 0) == y
    area, errors = auc(y, scores)
    return {
        "test_accuracy": right.mean() if len(y) else np.nan,
        "test_balanced_accuracy": (
            (right[y == 0].mean() + right[y == 1].mean()) / 2 if varies else np.nan
        ),
        "test_auc": area,
        "test_auc_se": float(np.linalg.norm(errors)) if varies else np.nan,
    }
