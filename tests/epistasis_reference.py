"""Interaction tests by statsmodels, sharing no code with epiblock."""

import warnings

import numpy as np
import statsmodels.api as sm
from scipy import linalg, optimize, special, stats


def minor_counts(genotypes):
    """Recode (variants, samples) A1 counts on each variant's minor allele."""
    flip = (genotypes == 2).sum(axis=1) > (genotypes == 0).sum(axis=1)
    return np.where(flip[:, None] & (genotypes >= 0), 2 - genotypes, genotypes)


def designs(first, second, coding, covariates, by_snp=False):
    def terms(genotype):
        return {
            "genotypic": [genotype == 1, genotype == 2],
            "additive": [genotype],
            "dominant": [genotype >= 1],
            "recessive": [genotype == 2],
        }[coding]

    main = terms(first) + terms(second)
    crossed = [term * column for term in main for column in covariates.T] if by_snp else []
    null = np.column_stack([np.ones(len(first)), covariates, *main, *crossed]).astype(float)
    return null, np.column_stack([null, *(a * b for a in terms(first) for b in terms(second))])


def least_deviance(design, y):
    """statsmodels' fit, finished by a trust region where separation makes it stop short."""
    basis = linalg.orth(design)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = sm.GLM(y, basis, family=sm.families.Binomial()).fit(tol=1e-11, maxiter=30)
    if np.abs(basis @ fit.params).max() < 12:
        return fit.deviance

    def curvature(theta):
        risk = special.expit(basis @ theta)
        return 2 * (basis.T * risk * (1 - risk)) @ basis

    return optimize.minimize(
        lambda theta: 2 * np.logaddexp(0, (1 - 2 * y) * (basis @ theta)).sum(),
        np.zeros(basis.shape[1]),
        jac=lambda theta: 2 * basis.T @ (special.expit(basis @ theta) - y),
        hess=curvature,
        method="trust-exact",
        options={"gtol": 1e-11, "max_trust_radius": 1e5},
    ).fun


def reference(first, second, y, coding, is_status, covariates=None, by_snp=False):
    """N, STAT, DF and the plain P, with BETA and SE where they exist. Only N if untestable."""
    covariates = np.empty((len(y), 0)) if covariates is None else covariates
    called = (first >= 0) & (second >= 0)
    first, second, y, covariates = first[called], second[called], y[called], covariates[called]
    null, full = designs(first, second, coding, covariates, by_snp)
    ranks = designs(first, second, coding, covariates[:, :0]) if is_status else (null, full)
    df = np.linalg.matrix_rank(ranks[1]) - np.linalg.matrix_rank(ranks[0])
    if is_status and coding == "genotypic":
        df = (len(set(first)) - 1) * (len(set(second)) - 1)
    if df == 0:
        return {"N": len(y)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if is_status:
            stat = max(0, least_deviance(null, y) - least_deviance(full, y))
            p = stats.chi2.sf(stat, df)
            full = full[:, np.sort(np.unique(full, axis=1, return_index=True)[1])]  # Twins.
            fit = sm.GLM(y, full, family=sm.families.Binomial()).fit(tol=1e-12, maxiter=30)
        else:
            fit = sm.OLS(y, full).fit()
            stat, p, _ = fit.compare_f_test(sm.OLS(y, null).fit())
    found = {"N": len(y), "STAT": stat, "DF": df, "P": p}
    if coding != "genotypic" and (not is_status or np.abs(fit.params).max() < 8):
        found |= {"BETA": fit.params[-1], "SE": fit.bse[-1]}
    return found
