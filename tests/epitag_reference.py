"""`epitag` as it is defined: the full NMI matrix, with no merging, bounds or components."""

from itertools import product

import numpy as np


def entropy(counts):
    """Of each row."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return -(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=1)


def nmi_matrix(genotypes, pairs):
    first, second = genotypes[pairs[:, 0]].astype(int), genotypes[pairs[:, 1]].astype(int)
    states = np.where((first < 0) | (second < 0), -1, 3 * first + second)
    marks = (states[:, None, :] == np.arange(9)[:, None]).reshape(len(pairs) * 9, -1) * 1.0
    tables = (
        (marks @ marks.T).reshape(len(pairs), 9, len(pairs), 9).swapaxes(1, 2).reshape(-1, 9, 9)
    )
    left, right = entropy(tables.sum(axis=2)), entropy(tables.sum(axis=1))
    with np.errstate(invalid="ignore", divide="ignore"):
        nmi = (left + right - entropy(tables.reshape(-1, 81))) / np.sqrt(left * right)
    nmi = np.where(left * right > 0, nmi, 0).reshape(len(pairs), -1)
    np.fill_diagonal(nmi, 1)
    return nmi


def r2_matrix(genotypes):
    r2 = np.zeros((len(genotypes),) * 2)
    for i, j in product(range(len(genotypes)), repeat=2):
        x, y = genotypes[[i, j]][:, (genotypes[i] >= 0) & (genotypes[j] >= 0)]
        if len(set(x)) > 1 and len(set(y)) > 1:
            r2[i, j] = np.corrcoef(x, y)[0, 1] ** 2
    return r2


def pairs_between(first, second, seen):
    """Those not `seen` in an earlier job. If either may go first, the lower does."""
    pairs = []
    for pair in product(sorted(first), sorted(second)):
        if pair[0] != pair[1] and frozenset(pair) not in seen:
            seen.add(frozenset(pair))
            pairs.append(pair)
    return np.array(pairs, int).reshape(-1, 2)


def choose(nmi, near, allowed, paper):
    """The tags in the order printed, and each pair's tag or -1."""
    tag_of, tags = np.full(len(nmi), -1), []
    for tagged_too in (not paper, True):
        while True:
            reach = near & (tag_of < 0)
            gain = reach.sum(axis=1) * (allowed & (tagged_too | (tag_of < 0)))
            if not gain.any():
                break
            mean = np.round((nmi * reach).sum(axis=1) / np.maximum(gain, 1), 9)
            tag = np.argmax(np.where(gain == gain.max(), mean, -1))
            tag_of[reach[tag]] = tag_of[tag] = tag
            tags.append(tag)
    if paper or not tags:
        return tags, tag_of
    for tag in tags[::-1]:
        if near[tags].sum(axis=0)[near[tag]].min() > 1:
            tags.remove(tag)
    best = np.array(tags)[np.round(np.where(near, nmi, -1)[tags], 9).argmax(axis=0)]
    best[tags] = tags
    return sorted(tags), np.where(tag_of < 0, -1, best)


def epitag(genotypes, jobs, tau=0.75, min_r2=0.5, paper=False, forbidden=(), chromosomes=None):
    """The rows of the table (first, second, size, mean) and of the map (pair, tag, NMI)."""
    chromosomes = np.zeros(len(genotypes)) if chromosomes is None else np.array(chromosomes)
    linked = np.ones((len(genotypes),) * 2, bool)
    if min_r2 and not paper:
        linked = (r2_matrix(genotypes) >= min_r2 - 1e-12) & (chromosomes[:, None] == chromosomes)
    seen, table, mapped = set(), [], []
    for first, second in jobs:
        pairs = pairs_between(first, second, seen)
        if not len(pairs):
            continue
        (a, b), nmi = pairs.T, nmi_matrix(genotypes, pairs)
        near = linked[np.ix_(a, a)] & linked[np.ix_(b, b)]
        if set(first) & set(second):
            near |= linked[np.ix_(a, b)] & linked[np.ix_(b, a)]
        near &= nmi >= tau - 1e-12
        tags, tag_of = choose(nmi, near, ~np.isin(pairs, forbidden).any(axis=1), paper)
        table += [(*pairs[t], (tag_of == t).sum(), nmi[t, tag_of == t].mean()) for t in tags]
        mapped += [
            (*pair, *pairs[t], nmi[k, t]) if t >= 0 else (*pair, -1, -1, np.nan)
            for k, (pair, t) in enumerate(zip(pairs, tag_of))
        ]
    return np.array(table).reshape(-1, 4), np.array(mapped).reshape(-1, 5)
