import numpy as np
import pytest

from epiblock.kernels.cover import UNTAGGED, Graph, greedy_cover, refine


def random_weights(rng):
    """A symmetric matrix with few distinct weights, so that ties abound; 0 is no edge."""
    items = int(rng.integers(1, 40))
    upper = rng.choice([0.8, 0.9, 1.0], (items, items)) * (rng.random((items, items)) < 0.15)
    return np.triu(upper, 1) + np.triu(upper, 1).T + np.eye(items)


def as_graph(matrix):
    rows, columns = np.nonzero(matrix - np.eye(len(matrix)))
    starts = np.searchsorted(rows, np.arange(len(matrix) + 1))
    return Graph(starts, columns.astype(np.int32), matrix[rows, columns])


def plain_cover(matrix, any_item, copies, forced, forbidden):
    tag_of, tags = np.full(len(matrix), UNTAGGED), []

    def take(tag):
        tag_of[(matrix[tag] > 0) & (tag_of == UNTAGGED)] = tag
        tag_of[tag] = tag
        tags.append(tag)

    def merit(item):
        counts = copies * (matrix[item] > 0) * (tag_of == UNTAGGED)
        return counts.sum(), round(counts @ matrix[item] / max(counts.sum(), 1), 9), -item

    for tag in forced:
        take(tag)
    for tagged_too in (any_item, True):
        while True:
            eligible = np.flatnonzero(~forbidden & (tagged_too | (tag_of == UNTAGGED)))
            gain, _, item = max(map(merit, eligible), default=(0, 0, 0))
            if not gain:
                break
            take(-item)
    return tags, tag_of


@pytest.mark.parametrize("any_item", [False, True])
def test_greedy_cover_matches_plain_binning(any_item):
    rng = np.random.default_rng(1)
    for _ in range(60):
        matrix = random_weights(rng)
        copies = rng.integers(1, 3, len(matrix))
        forced = rng.permutation(len(matrix))[: rng.integers(3)]
        forbidden = rng.random(len(matrix)) < rng.choice([0, 0.4])
        cover = greedy_cover(
            as_graph(matrix), any_item=any_item, copies=copies, forced=forced, forbidden=forbidden
        )
        tags, tag_of = plain_cover(matrix, any_item, copies, forced, forbidden)
        assert cover.tags.tolist() == tags
        np.testing.assert_array_equal(cover.tag_of, tag_of)
        weights = np.where(tag_of == UNTAGGED, np.nan, matrix[np.arange(len(matrix)), tag_of])
        np.testing.assert_array_equal(cover.weights, weights)


def test_refined_cover_is_complete_irredundant_and_best():
    rng = np.random.default_rng(2)
    for _ in range(60):
        matrix = random_weights(rng)
        everything = rng.permutation(len(matrix))
        cover = refine(as_graph(matrix), everything, keep=1)
        reach = matrix[cover.tags] > 0
        assert cover.tags[0] == everything[0]
        assert (reach & (reach.sum(axis=0) == 1)).any(axis=1)[1:].all()
        np.testing.assert_array_equal(cover.weights, matrix[cover.tags].max(axis=0))
        np.testing.assert_array_equal(cover.weights, matrix[np.arange(len(matrix)), cover.tag_of])
        np.testing.assert_array_equal(cover.tag_of[cover.tags], cover.tags)
