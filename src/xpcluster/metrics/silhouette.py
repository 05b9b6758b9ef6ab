"""Silhouettes of all rows, in memory linear in their number."""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, fill_where, like_input, namespace, to_host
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

# Once N² d reaches this, float32 rows are subtracted in float32. The rounding errors average out over so many pairs.
_FLOAT32_FROM = 1 << 32


def silhouette_samples(
    X: Any,
    labels: Any,
    metric: str | Distance = "euclidean",
    *,
    sample_weight: Any = None,
    backend: str = "auto",
    progress: bool | str = "auto",
) -> Array:
    """Compute the silhouette of each row, which says how well the row fits its cluster.

    The silhouette is `(b − a) / max(a, b)`. Here a is the row's mean distance to the other rows of its cluster, and b
    is its mean distance to the rows of the nearest other cluster. A value near 1 means that the row lies well inside
    its cluster, 0 that it lies on a border, and a negative value that another cluster is closer.

    Every pair of rows is measured, so the time grows with N². The memory grows only with N.

    Parameters
    ----------
    X : array of shape (N, d) or (N, N)
        The rows that were clustered, or the distances between them if `metric` is "precomputed".
    labels : array of shape (N,)
        The cluster of each row, as numbers or text. There must be at least two clusters, and fewer clusters than rows.
    metric : str or Distance, default="euclidean"
        The distance between two rows: a name from `xpcluster.distances`, your own `Distance`, or "precomputed".
    sample_weight : array of shape (N,), optional
        The weight of each row. A row of weight w counts as w copies of it, so its own cluster holds w − 1 other copies,
        or none if w is below 1.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Returns
    -------
    silhouettes : float64 array of shape (N,)
        Values from −1 to 1. A row that is alone in its cluster gets 0.

    See Also
    --------
    silhouette_score : The mean of these values.
    xpcluster.plot.silhouettes : Draws them, cluster by cluster.

    References
    ----------
    - Rousseeuw, "Silhouettes: a graphical aid to the interpretation and validation of cluster analysis", Journal of
      Computational and Applied Mathematics 20, 1987.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[0.0], [2.0], [10.0], [14.0]]
    >>> xc.metrics.silhouette_samples(X, [0, 0, 1, 1]).round(2).tolist()
    [0.83, 0.8, 0.56, 0.69]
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
    """Compute the mean silhouette of the rows. Higher is better.

    A row's silhouette compares its distance to its own cluster with its distance to the nearest other one, as
    `silhouette_samples` explains. A mean near 1 shows clusters that lie well apart, and a mean near 0 shows clusters
    that overlap. The time grows with N², so set `sample_size` on large data.

    Parameters
    ----------
    X : array of shape (N, d) or (N, N)
        The rows that were clustered, or the distances between them if `metric` is "precomputed".
    labels : array of shape (N,)
        The cluster of each row, as numbers or text. There must be at least two clusters, and fewer clusters than rows.
    metric : str or Distance, default="euclidean"
        The distance between two rows: a name from `xpcluster.distances`, your own `Distance`, or "precomputed".
    sample_weight : array of shape (N,), optional
        The weight of each row. A row of weight w counts as w copies of it.
    sample_size : int, optional
        If it is given, the score is computed among this many random rows, and X may be a stream or a Dask array. By
        default all rows are used.
    random_state : int, Generator, RandomState or None, default=None
        The seed for drawing that sample.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Returns
    -------
    float
        The weighted mean of the silhouettes, from −1 to 1.

    See Also
    --------
    silhouette_samples : The silhouette of each row.
    xpcluster.select_k : Chooses K, by this score or by another criterion.

    References
    ----------
    - Rousseeuw, "Silhouettes: a graphical aid to the interpretation and validation of cluster analysis", Journal of
      Computational and Applied Mathematics 20, 1987.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[0.0], [2.0], [10.0], [14.0]]
    >>> round(xc.metrics.silhouette_score(X, [0, 0, 1, 1]), 2)
    0.72
    """
    values, weights = _silhouettes_of(X, labels, metric, sample_weight, sample_size, random_state, backend, progress)
    return float(np.average(values, weights=weights))


@retrying
def _silhouettes_of(
    X: Any, labels: Any, metric: Any, sample_weight: Any, size: Any, seed: Any, backend: str, progress: bool | str
) -> tuple[HostArray, HostArray]:
    """The silhouettes and the weights of all rows, or of a sample of `size` rows."""
    matrix = as_whole(X) if size is None or is_precomputed(metric) else as_rows(X)
    rng = as_generator(seed)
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
    """Each row's silhouette, from tiles of distances that are measured in turn.

    The rows are sorted by cluster, so a tile meets few clusters, and each of them in one run of columns.
    """
    engine = transformed.engine
    order = np.argsort(labels, kind="stable")
    X = transformed.take(order)
    weights = transformed.host_weights()[order]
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
    xp = transformed.place.xp
    within = to_host(xp.concat([tally.within for tally in tallies]))
    nearest = to_host(xp.concat([tally.nearest for tally in tallies]))
    require_finite(within.max() + nearest.max())
    result = np.empty(len(order))
    result[order] = _silhouette_values(within, nearest, clusters, weights)
    return result


def silhouettes_of_matrix(engine: Engine, matrix: Array, labels: HostArray) -> HostArray:
    """Each row's silhouette, from distances that are known already. It serves to score many labellings of few rows."""
    sizes = np.bincount(labels)
    is_member = labels == np.arange(len(sizes))[:, None]
    sums = to_host(engine.multiply(Place.of(matrix).put(is_member * 1.0), matrix.T))
    within, nearest = _within_and_nearest(sums.T, is_member.T, sizes * 1.0)
    return _silhouette_values(within, nearest, labels, np.ones(len(labels)))


def _within_and_nearest(sums: Array, is_own: Array, sizes: Array) -> tuple[Array, Array]:
    """Each row's sum of distances to its own cluster, and its least mean distance to another.

    `sums` has the sum of distances from each row to each of some clusters. Clusters of size 0 are skipped.
    """
    xp = namespace(sums)
    within = xp.sum(xp.where(is_own, sums, xp.zeros_like(sums)), axis=1)
    means = fill_where(sums / sizes, is_own | (sizes == 0), np.inf)
    return within, xp.min(means, axis=1)


def _silhouette_values(within: HostArray, nearest: HostArray, clusters: HostArray, weights: HostArray) -> HostArray:
    """(b − a) / max(a, b), from the results of `_within_and_nearest` over all clusters."""
    has_others = (np.bincount(clusters, weights > 0)[clusters] > (weights > 0)) | (weights > 1)
    within = within / (np.bincount(clusters, weights)[clusters] - np.minimum(weights, 1))
    return np.where(has_others & (within != nearest), (nearest - within) / np.maximum(within, nearest), 0)


class _Tally:
    """Accumulates `_within_and_nearest` for some rows, over consecutive spans of columns.

    The columns are sorted by cluster, so only the last cluster of a span can continue in the next.
    """

    def __init__(self, transformed: Rows, clusters: HostArray, sizes: HostArray, rows: slice) -> None:
        self._place = place = transformed.place
        self._clusters = clusters
        self._sizes = sizes
        self._own = place.put(clusters[rows])[:, None]
        self.within = self._carried = place.zeros(rows.stop - rows.start, place.xp.float64)
        self.nearest = self.within + np.inf

    def add(self, sums: Array, columns: slice) -> None:
        """`sums` has a column for each cluster in this span, and is overwritten."""
        put, clusters = self._place.put, self._clusters
        numbers = np.arange(clusters[columns.start], clusters[columns.stop - 1] + 1)
        sizes = self._sizes[numbers]
        continues = columns.stop < len(clusters) and clusters[columns.stop] == numbers[-1]
        sums[:, 0] = sums[:, 0] + self._carried
        self._carried = sums[:, -1] * float(continues)
        if continues:  # This cluster is counted in the span where it ends.
            sums[:, -1] = 0.0
            sizes[-1] = 0
        within, nearest = _within_and_nearest(sums, self._own == put(numbers), put(sizes))
        self.within = self.within + within
        self.nearest = self._place.xp.minimum(self.nearest, nearest)


def own_and_nearest_other(distances: HostArray, labels: HostArray) -> tuple[HostArray, HostArray]:
    """Each row's distance to its own cluster and to the nearest other one. It is infinite where there is none."""
    is_own = labels[:, None] == np.arange(distances.shape[1])
    own, other = (np.min(distances, axis=1, where=mask, initial=np.inf) for mask in (is_own, ~is_own))
    return own, other


def simplified_silhouettes(to_centers: HostArray, labels: HostArray) -> HostArray:
    """Silhouettes from each row's distances to the centres, so a row needs no other rows.

    Noise has the label −1. It gets 0, as do all rows if there is one cluster.
    """
    own, other = own_and_nearest_other(to_centers, labels)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num((other - own) / np.maximum(own, other))
