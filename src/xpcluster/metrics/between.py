"""The distance between two clusters."""

import math
from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, to_host
from xpcluster.backend.checks import as_matrix, in_order, names_of, require_finite
from xpcluster.distances import Distance
from xpcluster.distances.precomputed import is_precomputed
from xpcluster.engine.portable.pairwise import tile_spans
from xpcluster.hierarchy.gaussians import bhattacharyya, standardized
from xpcluster.hierarchy.linkage import build_tree, require_matrix_memory
from xpcluster.hierarchy.methods import DEFAULT_REG, Method, as_distance, checked_method
from xpcluster.rows import Rows, measuring, open_rows, retrying
from xpcluster.rows.partition import Partition
from xpcluster.runtime.progress import Progress

_LEAST_VARIANCE = 1e-13  # A covariance is singular if its least eigenvalue is below this share of its greatest.


@retrying
def cluster_distance(
    A: Any,
    B: Any,
    method: str,
    metric: str | Distance = "euclidean",
    *,
    reg: float = DEFAULT_REG,
    covariance: str = "auto",
    backend: str = "auto",
) -> float:
    """Measure the distance between two clusters, as a linkage defines it.

    This is the height at which `xpcluster.linkage` would merge the two clusters, if it had formed both. Weighted and
    median linkage depend on how a cluster was merged, so for those the tree of each cluster is built first.

    Parameters
    ----------
    A : array of shape (N, d)
        The rows of one cluster.
    B : array of shape (M, d)
        The rows of the other. If both are data frames, their columns are matched by name.
    method : str
        "ward", "single", "complete", "average", "weighted", "centroid", "median" or "bhattacharyya".
        `xpcluster.linkage` defines them.
    metric : str or Distance, default="euclidean"
        The distance between two rows, as in `xpcluster.linkage`. It cannot be "precomputed".
    reg : float, default=1
        The regularisation of Bhattacharyya linkage. A cluster of n rows has `reg / n` times each column's variance over
        A and B together added to its own. Pass 0 for the plain Bhattacharyya distance.
    covariance : {"auto", "full", "diagonal"}, default="auto"
        The form of the covariances in Bhattacharyya linkage. "auto" is "full" for up to 16 columns.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.

    Returns
    -------
    float
        The distance between the clusters.

    See Also
    --------
    xpcluster.linkage : Merges clusters by these distances.

    Examples
    --------
    >>> import xpcluster as xc
    >>> A, B = [[0.0], [2.0]], [[10.0], [14.0]]
    >>> [round(xc.metrics.cluster_distance(A, B, method), 2) for method in ("single", "average", "complete")]
    [8.0, 11.0, 14.0]
    """
    if is_precomputed(metric):
        raise ValueError("cluster_distance takes rows, not a precomputed matrix.")
    checked, distance = checked_method(method, metric, reg, covariance), as_distance(metric, None)
    if hasattr(A, "columns") and hasattr(B, "columns"):
        if set(names_of(A)) != set(names_of(B)):
            raise ValueError(
                f"A and B must have the same columns; these differ: {set(names_of(A)) ^ set(names_of(B))}."
            )
        B = in_order(B, names_of(A))
    first, second = as_matrix(A, "A"), as_matrix(B, "B")
    if first.shape[1] != second.shape[1]:
        raise ValueError(f"A has {first.shape[1]} columns and B has {second.shape[1]}; they must have the same.")
    for side, name in ((first, "A"), (second, "B")):
        with open_rows(side, None, backend, measuring.workload(distance, 0), name) as rows:
            if not checked.by_weight:
                require_matrix_memory(rows.place, rows.n_rows, checked)
            measuring.require_suited(rows, distance, name)
    place, n = Place.of(first), first.shape[0]
    with place.active():
        both = place.xp.concat([as_float64(first), as_float64(place.put(second))])
    operations = n * second.shape[0] / both.shape[0] if checked.joining is not None or method == "single" else 0
    workload = measuring.workload(distance, operations)._replace(in_float64=True, streams=False)
    with open_rows(both, None, backend, workload, "A and B") as rows:
        return require_finite(_distance(rows, n, checked, measuring.fitted_distance(rows, distance)))


def _distance(rows: Rows, n: int, method: Method, distance: Distance) -> float:
    """The distance between the cluster of the first n rows and the cluster of the others."""
    if method.name == "bhattacharyya":
        return _bhattacharyya(rows, n, method)
    sides = [rows.subset(numbers) for numbers in np.split(np.arange(rows.n_rows), [n])]
    shares = [_shares(side, method, distance) for side in sides]
    if method.name in ("single", "complete", "average", "weighted"):
        return _over_pairs([measuring.transformed_rows(side, distance) for side in sides], shares, method, distance)
    weighted = Rows([rows.whole()], rows.engine, rows.place.put(np.concatenate(shares)))
    means = distance.transformed_means(Partition.of(weighted, (np.arange(rows.n_rows) >= n).astype(np.int32), 2).means)
    factor = math.sqrt(2 * n * (rows.n_rows - n) / rows.n_rows) if method.name == "ward" else 1
    return float(distance.measure(means[:1, :], means[1:, :])[0]) * factor


def _shares(rows: Rows, method: Method, distance: Distance) -> HostArray:
    """How much each row counts in its cluster."""
    n = rows.n_rows
    if method.by_weight:
        return np.full(n, 1 / n)
    shares = np.ones(2 * n - 1)
    for step, merge in reversed(list(enumerate(build_tree(rows, method, distance, Progress())))):
        shares[merge[:2].astype(np.intp)] = shares[n + step] / 2
    return shares[:n]


def _over_pairs(transformed: list[Rows], shares: list[HostArray], method: Method, distance: Distance) -> float:
    """The least, the greatest or the weighted mean of the distances between the rows of two clusters."""
    A, B = (side.whole() for side in transformed)
    engine, place = transformed[0].engine, transformed[0].place

    def summary(rows: slice, columns: slice) -> float:
        tile = engine.distances(distance, A[rows, :], B[columns, :])
        if method.name in ("single", "complete"):
            return float(place.xp.min(tile) if method.name == "single" else place.xp.max(tile))
        return float(place.xp.sum(tile * place.put(shares[0][rows])[:, None] * place.put(shares[1][columns])))

    row_spans, column_spans = tile_spans(A, A.shape[0], B.shape[0])
    parts = [summary(rows, columns) for rows in row_spans for columns in column_spans]
    return {"single": min, "complete": max}.get(method.name, math.fsum)(parts)


def _bhattacharyya(rows: Rows, n: int, method: Method) -> float:
    xp, engine = rows.place.xp, rows.engine
    X = standardized(rows)
    if not X.shape[1]:
        return 0.0

    def normal(side: Array, name: str) -> tuple[Array, Array]:
        full = method.has_full_covariance(X.shape[1])
        weight, mean, scatter, _ = engine.scatter(side, precise=True) if full else engine.moments(side, None)
        ridge = xp.eye(X.shape[1], dtype=xp.float64, device=rows.place.device) if full else 1
        covariance = (scatter + method.reg * ridge) / weight
        variances = to_host(engine.eigh(covariance)[0] if full else covariance)
        if variances.min() <= _LEAST_VARIANCE * variances.max() * full:
            raise ValueError(f"The covariance of {name} is singular; use a reg above {method.reg:g}.")
        return mean, covariance

    means, covariances = map(xp.stack, zip(normal(X[:n, :], "A"), normal(X[n:, :], "B"), strict=True))
    numbers = rows.place.arange(2)
    own = sum(engine.separations(means, covariances, side, numbers[side : side + 1])[1] for side in (0, 1)) / 2
    return max(float(bhattacharyya(engine, means, covariances, 0, numbers[1:], own)[0]), 0.0)
