"""Silhouettes of all rows, in memory linear in their number."""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, fill_where, like_input, to_host
from xpcluster.backend.checks import as_generator, positive_count, require_finite
from xpcluster.distances import Distance
from xpcluster.distances.precomputed import is_precomputed
from xpcluster.engine.portable.pairwise import tile_spans
from xpcluster.engine.protocols import Engine
from xpcluster.engine.protocols.pairwise import Runs
from xpcluster.hierarchy.methods import as_distance
from xpcluster.metrics.labels import ranked, require_clusters
from xpcluster.rows import Rows, as_rows, as_whole, measuring, open_rows, retrying
from xpcluster.runtime.progress import Progress

_FLOAT32_FROM = 1 << 32  # N² d: from here float32 rows are subtracted in float32, and errors average out


def silhouette_samples(
    X: Any,
    labels: Any,
    metric: str | Distance = "euclidean",
    *,
    sample_weight: Any = None,
    backend: str = "auto",
    progress: bool | str = "auto",
) -> Array:
    """(b − a) / max(a, b) for each row, in float64.

    a is its mean distance to the other rows of its cluster, and b the least mean distance to the rows of
    another. A row alone in its cluster gets 0. `metric` may be "precomputed", with X of shape (N, N).

    A row of weight w counts as w copies of it, so w − 1 of them are among its neighbours; a lighter row is not.
    """
    return like_input(_silhouettes_of(X, labels, metric, sample_weight, None, None, backend, progress)[0], X)


def silhouette_score(
    X: Any,
    labels: Any,
    metric: str | Distance = "euclidean",
    *,
    sample_weight: Any = None,
    sample_size: int | None = None,
    random_state: Any = None,
    backend: str = "auto",
    progress: bool | str = "auto",
) -> float:
    """The weighted mean of `silhouette_samples`: of all rows, or among `sample_size` random ones."""
    values, weights = _silhouettes_of(X, labels, metric, sample_weight, sample_size, random_state, backend, progress)
    return float(np.average(values, weights=weights))


@retrying
def _silhouettes_of(
    X: Any, labels: Any, metric: Any, sample_weight: Any, size: Any, seed: Any, backend: str, progress: bool | str
) -> tuple[HostArray, HostArray]:
    X = X
    matrix, rng = as_whole(X) if size is None or is_precomputed(metric) else as_rows(X), as_generator(seed)
    n = matrix.shape[0]
    count = n if size is None else min(positive_count(size, "sample_size"), n)
    # The rows are copied in the order of their clusters.
    work = measuring.workload(as_distance(metric, None), count * count / n, 16 * count / n)._replace(streams=count < n)
    with Progress(progress) as bar, open_rows(matrix, sample_weight, backend, work) as rows:
        ranks = ranked(labels, n)[1]
        distance = measuring.fitted_distance(
            rows, as_distance(metric, rows.whole() if is_precomputed(metric) else None)
        )
        picks = np.arange(n) if count == n else np.sort(rng.choice(n, count, replace=False))
        transformed = measuring.transformed_rows(rows, distance).subset(picks)
        if count < n:
            _require_a_useful_sample(np.bincount(ranks, rows.host_weights()), ranks[picks], transformed.host_weights())
        return silhouettes(transformed, distance, ranks[picks], bar), transformed.host_weights()


def _require_a_useful_sample(sizes: HostArray, labels: HostArray, weights: HostArray) -> None:
    """`sizes` are those of the clusters of all rows; `labels` and `weights` are the sample's."""
    require_clusters(sizes, "The silhouette")
    found = np.count_nonzero(np.bincount(labels, weights))
    if not 2 <= found < max(len(labels), weights.sum()):
        raise ValueError(
            f"The random sample of {len(labels):,} rows holds {found:,} of the {np.count_nonzero(sizes):,} clusters, "
            "and the silhouette needs at least 2 clusters and fewer clusters than rows. "
            "Raise sample_size, or leave it out to use all rows."
        )


def silhouettes(transformed: Rows, distance: Distance, labels: HostArray, progress: Progress) -> HostArray:
    """Rows are sorted by cluster, so that a tile of distances meets few clusters, and each in one run."""
    order, engine = np.argsort(labels, kind="stable"), transformed.engine
    X, weights = transformed.take(order), transformed.host_weights()[order]
    clusters = np.concatenate([[0], np.cumsum(np.diff(labels[order]) != 0)])
    sizes = np.bincount(clusters, weights)
    require_clusters(sizes, "The silhouette", max(len(order), sizes.sum()))
    sides = tile_spans(X, len(order), len(order))[0]
    precise = len(order) ** 2 * X.shape[1] < _FLOAT32_FROM
    blocks = [as_float64(X[side, :]) if precise else X[side, :] for side in sides]
    runs = [Runs(clusters[side] - clusters[side.start], weights[side]) for side in sides]
    tallies = [_Tally(transformed, clusters, sizes, side) for side in sides]
    pairs = [(i, j) for i in range(len(sides)) for j in range(i if distance.is_symmetric else 0, len(sides))]
    for done, (i, j) in enumerate(pairs):
        progress.show("silhouettes", done, len(pairs))
        tile = engine.distances(distance, blocks[i], blocks[j], precise)
        by_row, by_column = engine.run_sums(tile, runs[i], runs[j])
        tallies[i].add(by_row, sides[j])
        if distance.is_symmetric and i != j:
            tallies[j].add(by_column, sides[i])
    within, nearest = (
        to_host(transformed.place.xp.concat(parts))
        for parts in zip(*(tally.totals() for tally in tallies), strict=True)
    )
    require_finite(within.max() + nearest.max())
    result = np.empty(len(order))
    result[order] = _widths(within, nearest, clusters, weights)
    return result


def silhouettes_of_matrix(engine: Engine, matrix: Array, labels: HostArray) -> HostArray:
    """For trying many labellings on the same few rows."""
    members, rows = labels == np.arange(labels.max() + 1)[:, None], np.arange(len(labels))
    sums = to_host(engine.multiply(Place.of(matrix).put(members * 1.0), matrix.T))
    means = np.where(members | ~members.any(axis=1, keepdims=True), np.inf, sums / members.sum(axis=1, keepdims=True))
    return _widths(sums[labels, rows], means.min(axis=0), labels, np.ones(len(labels)))


def _widths(within: HostArray, nearest: HostArray, clusters: HostArray, weights: HostArray) -> HostArray:
    """From each row's sum of distances in its own cluster, and its least mean distance to another."""
    has_others = (np.bincount(clusters, weights > 0)[clusters] > (weights > 0)) | (weights > 1)
    within = within / (np.bincount(clusters, weights)[clusters] - np.minimum(weights, 1))
    return np.where(has_others & (within != nearest), (nearest - within) / np.maximum(within, nearest), 0)


class _Tally:
    """For some rows, the sum of distances to their own cluster and the least mean to another.

    Sums arrive for consecutive spans of columns, so only the last cluster of a span can be unfinished.
    """

    def __init__(self, transformed: Rows, clusters: HostArray, sizes: HostArray, rows: slice) -> None:
        self._place, self._clusters, self._sizes = transformed.place, clusters, sizes
        self._own = transformed.place.put(clusters[rows])[:, None]
        self._within = self._unfinished = transformed.place.zeros(rows.stop - rows.start, transformed.place.xp.float64)
        self._nearest = self._within + np.inf

    def add(self, sums: Array, columns: slice) -> None:
        xp, put, clusters = self._place.xp, self._place.put, self._clusters
        numbers = np.arange(clusters[columns.start], clusters[columns.stop - 1] + 1)
        is_own, sizes = self._own == put(numbers), self._sizes[numbers]
        self._within = self._within + xp.sum(xp.where(is_own, sums, xp.zeros_like(sums)), axis=1)
        sums[:, 0] = sums[:, 0] + self._unfinished
        goes_on = columns.stop < len(clusters) and clusters[columns.stop] == numbers[-1]
        self._unfinished, sizes[-1] = sums[:, -1] * float(goes_on), sizes[-1] * (not goes_on)
        counted = put(sizes)
        means = fill_where(sums / counted, is_own | (counted == 0), np.inf)
        self._nearest = xp.minimum(self._nearest, xp.min(means, axis=1))

    def totals(self) -> tuple[Array, Array]:
        return self._within, self._nearest
