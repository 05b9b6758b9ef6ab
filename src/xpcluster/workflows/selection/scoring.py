"""Every score of every K, on each split of the rows."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.distances import Distance
from xpcluster.distances.built_in import EUCLIDEAN, SQUARED
from xpcluster.metrics import spread
from xpcluster.metrics.agreement import adjusted_rand
from xpcluster.metrics.silhouette import silhouettes_of_matrix
from xpcluster.rows import Rows, measuring
from xpcluster.rows.partition import Partition
from xpcluster.runtime.progress import Progress
from xpcluster.workflows.selection.structureless import Structureless

SILHOUETTE_ROWS = 1000  # of each split's held-out rows; as many again are labelled by every split, for stability
SHAPE_SCORES = "silhouette", "calinski_harabasz", "davies_bouldin", "scatter_ratio"
_REFERENCE_ROWS = 2000

Split = tuple[HostArray, HostArray]


class Trials(NamedTuple):
    """Arrays have a row for each split (or draw, or pair of splits), and a column for each K."""

    errors: HostArray  # the held-out rows' mean cost
    sizes: HostArray  # how many rows those are
    references: HostArray  # the same errors, for structureless rows
    others: dict[str, HostArray]


def run_trials(
    rows: Rows,
    estimator: Any,
    cost: Distance,
    splits: list[Split],
    ks: list[int],
    rng: np.random.Generator,
    progress: Progress,
) -> Trials:
    errors: list[float] = []
    references: list[float] = []
    probes, shapes, probed = _some(np.arange(rows.n_rows), rng), [], []
    stages = 2 * len(splits) * len(ks)
    for train, test in splits:
        new = Rows([rows.take(np.concatenate([test, probes]))], rows.engine)
        judge = _Shapes(new.subset(np.arange(len(test))), cost, rng)
        for labels, costs, _ in estimator.path_over_k(rows.subset(train), new, ks, cost, rng):
            progress.show("choosing K", len(errors), stages)
            errors.append(costs[: len(test)].mean())
            shapes.append(judge.scores(labels[: len(test)]))
            probed.append(labels[len(test) :])
    structureless = Structureless(rows, cost, ks[-1])
    for train, _ in splits:
        drawn = (
            structureless.draw(min(len(train), max(_REFERENCE_ROWS, 50 * ks[-1])), rng),
            structureless.draw(_REFERENCE_ROWS, rng),
        )
        for _, costs, _ in estimator.path_over_k(*drawn, ks, cost, rng):
            progress.show("choosing K", len(errors) + len(references), stages)
            references.append(costs.mean() + structureless.extra)
    shape = len(splits), len(ks)
    others = dict(zip(SHAPE_SCORES, np.reshape(np.transpose(shapes), (-1, *shape)), strict=True))
    others["stability"] = np.array(list(_agreements(np.reshape(probed, (*shape, -1))))).reshape(-1, len(ks))
    return Trials(
        np.reshape(errors, shape), np.array([len(test) for _, test in splits]), np.reshape(references, shape), others
    )


def _some(numbers: HostArray, rng: np.random.Generator) -> HostArray:
    return np.sort(rng.choice(numbers, min(len(numbers), SILHOUETTE_ROWS), replace=False))


def _agreements(labels: HostArray) -> Iterator[list[float]]:
    for first, second in combinations(labels[:5], 2):
        yield [np.nan, *map(adjusted_rand, first[1:], second[1:])]


class _Shapes:
    """The scores that need only rows and labels. Distances are measured once for all K."""

    def __init__(self, rows: Rows, cost: Distance, rng: np.random.Generator) -> None:
        self._rows, self._picks = rows, _some(np.arange(rows.n_rows), rng)
        distance = EUCLIDEAN if cost is SQUARED else cost
        transformed = measuring.transformed_rows(rows.subset(self._picks), distance).whole()
        self._distances = rows.engine.distances(distance, transformed, transformed, precise=False)

    def scores(self, labels: HostArray) -> list[float]:
        some = labels[self._picks]
        if not 1 < len(np.unique(some)) < len(some):
            return [np.nan] * len(SHAPE_SCORES)
        partition = Partition.of(self._rows, labels, int(labels.max()) + 1)
        return [
            float(silhouettes_of_matrix(self._rows.engine, self._distances, some).mean()),
            spread.partition_calinski_harabasz(partition),
            spread.partition_davies_bouldin(self._rows, partition),
            spread.partition_scatter_ratio(partition),
        ]
