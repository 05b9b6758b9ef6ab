"""Fitting and merging a mixture on several halves of the sample."""

import math
from itertools import combinations

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.runtime.progress import Progress
from xpcluster.workflows.automatic.merging import Level, merge_components
from xpcluster.workflows.automatic.space import Space

MOST_CLUSTERS = 60  # Merging takes time in proportion to the square of the number of components.
_LEAST_ROWS = 16

# Each split gives two trials, as its halves swap roles. Fewer rows give noisier evidence, and get more splits.
_LEAST_SPLITS = 4
_MOST_SPLITS = 8
_ROWS_IN_ALL_SPLITS = 20_000
_USUAL_COMPONENTS = 32
_COMPONENTS_PER_CLUSTER = 1.6
_LEAST_COMPONENTS = 4
_LEAST_ROWS_PER_COMPONENT = 6  # Each needs half a row more for each dimension.
_LEAST_GROUPS = 4

Trial = dict[int, Level]  # The level for each K.


def run_trials(
    space: Space, most_clusters: int, groups: HostArray | None, rng: np.random.Generator, progress: Progress
) -> list[Trial]:
    """`groups` numbers the group of each point. There are no trials if the points are too few."""
    n, q = space.points.shape
    if n < _LEAST_ROWS:
        return []
    n_splits = min(max(_ROWS_IN_ALL_SPLITS // n, _LEAST_SPLITS), _MOST_SPLITS)
    trials: list[Trial] = []
    for _ in range(n_splits):
        half = _random_half(n, groups, rng)
        for is_fitted in half, ~half:
            progress.show("trial mixtures", len(trials), 2 * n_splits)
            mixture = space.fit_mixture(is_fitted, n_components(int(is_fitted.sum()), q, most_clusters), rng)
            trials.append(merge_components(mixture, space.scores(mixture), ~is_fitted))
    return trials


def n_components(n: int, q: int, most_clusters: int) -> int:
    """More than the clusters need, as far as n points in q dimensions allow."""
    wanted = max(_USUAL_COMPONENTS, math.ceil(_COMPONENTS_PER_CLUSTER * most_clusters))
    affordable = int(n / (_LEAST_ROWS_PER_COMPONENT + q / 2))
    return min(wanted, max(affordable, _LEAST_COMPONENTS))


def agreements(partitions: list[HostArray], k: int) -> HostArray:
    """For each pair of partitions into K clusters, the Jaccard index of the cluster that is matched worst.

    Unlike the Rand index, this falls as soon as one cluster is arbitrary, however small it is.
    """
    result = np.eye(len(partitions))
    for first, second in combinations(range(len(partitions)), 2):
        shared = overlaps(partitions[first], partitions[second], k)
        jaccard = shared / (shared.sum(axis=1)[:, None] + shared.sum(axis=0) - shared)
        result[first, second] = result[second, first] = (jaccard.max(axis=0).min() + jaccard.max(axis=1).min()) / 2
    return result


def overlaps(first: HostArray, second: HostArray, k: int) -> HostArray:
    """How many points each of K clusters in one partition shares with each in another."""
    return np.bincount(first * k + second, minlength=k * k).reshape(k, k)


def _random_half(n: int, groups: HostArray | None, rng: np.random.Generator) -> HostArray:
    """A mask of about half of the points. Groups stay whole, unless they are too few or one holds nearly all."""
    if groups is not None and groups.max() + 1 >= _LEAST_GROUPS:
        order = rng.permutation(groups.max() + 1)
        totals = np.cumsum(np.bincount(groups)[order])
        half = np.isin(groups, order[: np.abs(totals - n / 2).argmin() + 1])
        if n / 4 <= half.sum() <= 3 * n / 4:
            return half
    return rng.permutation(n) % 2 == 0
