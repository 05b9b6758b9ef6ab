"""The agglomerative tree."""

import math
from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, to_host
from xpcluster.backend.checks import as_floats, as_matrix, require_finite
from xpcluster.backend.warning import warn
from xpcluster.distances import Distance
from xpcluster.distances.precomputed import Precomputed, as_square, is_precomputed
from xpcluster.hierarchy.centroids import Centroids, WardCentroids
from xpcluster.hierarchy.from_distances import ImpliedCentroids
from xpcluster.hierarchy.gaussians import Gaussians, standardized
from xpcluster.hierarchy.in_order import merge_in_order
from xpcluster.hierarchy.leaves import representatives
from xpcluster.hierarchy.linkage_matrix import linkage_matrix
from xpcluster.hierarchy.merges import NO_MERGES, Merges
from xpcluster.hierarchy.methods import DEFAULT_REG, Method, as_distance, checked_method
from xpcluster.hierarchy.rounds import merge_in_rounds
from xpcluster.hierarchy.spanning import spanning_tree
from xpcluster.rows import Rows, as_whole, measuring, open_rows, retrying
from xpcluster.rows.sources import FOR_LARGE_TREES, opened
from xpcluster.runtime.memory import require_memory
from xpcluster.runtime.progress import Progress
from xpcluster.runtime.workload import Workload

_SYMMETRY_SAMPLE = 32
_DENSE_ROWS_PER_AXIS = 4
_CENTROID_BYTES_PER_VALUE = 28  # A merge holds three float64 copies of the points.


@retrying
def linkage(
    X: Any,
    method: str = "ward",
    metric: str | Distance = "euclidean",
    *,
    sample_weight: Any = None,
    reg: float = DEFAULT_REG,
    covariance: str = "auto",
    backend: str = "auto",
    progress: bool | str = "auto",
) -> HostArray:
    """Build the tree of agglomerative clustering, as a SciPy linkage matrix.

    Each row starts as a cluster of its own, and the two closest clusters are merged until one is left. The tree holds a
    clustering for every K, and `cut` takes one of them. SciPy's `dendrogram`, `fcluster` and `cophenet` also accept the
    result. Note that the default method is "ward", while SciPy's is "single".

    Complete, average and weighted linkage hold all distances between rows, which takes 8 N² bytes. If those do not fit,
    a `MemoryError` is raised at once. The other methods need memory that is linear in the rows.

    Parameters
    ----------
    X : array of shape (N, d)
        The rows. If `metric` is "precomputed", X holds their distances, as an (N, N) matrix or in SciPy's condensed
        form.
    method : str, default="ward"
        The distance between two clusters A and B, which have means μ and total weights w:

        - "ward" is `‖μ_A − μ_B‖ √(2 w_A w_B / (w_A + w_B))`. It picks the merge that adds least to the inertia, and so
          finds compact clusters.
        - "single" is the least distance from a row of A to a row of B. It follows chains of rows.
        - "complete" is the greatest of those distances, and "average" is their mean.
        - "weighted" is the plain mean of the distances to the two parts that a cluster was merged from.
        - "centroid" is the distance between the means.
        - "median" is like "centroid", but the centre of a merged cluster lies midway between those of its parts.
        - "bhattacharyya" compares normal distributions that are fitted to the clusters, so it tells them apart by shape
          as well as by position. It is `⅛ Δᵀ Σ⁻¹ Δ + ½ ln(det Σ / √(det Σ_A det Σ_B))`, where `Δ = μ_A − μ_B` and
          `Σ = (Σ_A + Σ_B) / 2`.
    metric : str or Distance, default="euclidean"
        The distance between two rows: any symmetric one from `xpcluster.distances`, your own `Distance`, or
        "precomputed". Ward, median and Bhattacharyya linkage need Euclidean distances. Ward, centroid and median
        linkage assume that precomputed distances are Euclidean, and Bhattacharyya linkage needs the rows themselves.
    sample_weight : array of shape (N,), optional
        The weight of each row. A row of weight w counts as w copies of it. A row of weight 0 joins its nearest row at
        height 0.
    reg : float, default=1
        The regularisation of Bhattacharyya linkage, which gives even a single row a covariance. A cluster of weight w
        has `reg / w` times each column's overall variance added to its own. A lower value follows thin shapes better,
        but lets outliers stay apart for longer.
    covariance : {"auto", "full", "diagonal"}, default="auto"
        The form of the covariances in Bhattacharyya linkage. "auto" is "full" for up to 16 columns.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Returns
    -------
    Z : float64 NumPy array of shape (N − 1, 4)
        The merges in the order in which they were made. Row i merges the clusters `Z[i, 0]` and `Z[i, 1]` at height
        `Z[i, 2]`. The new cluster has the number N + i and holds `Z[i, 3]` rows. Numbers below N are single rows.

    See Also
    --------
    cut : Turns the tree into labels.
    AgglomerativeClustering : The same method as an estimator, which can also label new rows.
    xpcluster.plot.dendrogram : Draws the tree.

    References
    ----------
    - Ward, "Hierarchical grouping to optimize an objective function", Journal of the American Statistical Association
      58, 1963.
    - Müllner, "Modern hierarchical, agglomerative clustering algorithms", arXiv:1109.2378, 2011.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[0.0], [1.0], [3.0], [10.0], [14.0]]
    >>> xc.linkage(X, method="single").round(2)
    array([[0., 1., 1., 2.],
           [2., 5., 2., 3.],
           [3., 4., 4., 2.],
           [6., 7., 7., 5.]])
    """
    checked = checked_method(method, metric, reg, covariance)
    matrix = as_square(X) if is_precomputed(metric) else _as_rows(opened(X))
    workload = tree_workload(matrix, checked, metric)
    with Progress(progress) as bar, open_rows(matrix, sample_weight, backend, workload) as rows:
        return build_tree(rows, checked, measuring.fitted_distance(rows, as_distance(metric, rows.whole())), bar)


def _as_rows(X: Any) -> Array:
    """SciPy's `linkage` also takes distances in place of rows, so input that looks like distances gets advice."""
    if len(getattr(X, "shape", ())) == 2 and not isinstance(X, np.ndarray):
        X = as_whole(X)
    values, advice = as_floats(X, "X"), "pass metric='precomputed'"
    if values.ndim == 1:
        raise ValueError(f"X must be 2-D. If it holds condensed distances, {advice}; if one column, X.reshape(-1, 1).")
    if values.ndim == 2 and values.shape[0] == values.shape[1] > 3:
        corner = to_host(values[: min(values.shape[0], 32), : min(values.shape[0], 32)])
        if corner.any() and not corner.diagonal().any() and (corner == corner.T).all() and (corner >= 0).all():
            warn(f"X looks like a matrix of distances, but is taken as rows. If it holds distances, {advice}.")
    return as_matrix(values)


def tree_workload(X: Array, method: Method, metric: Any) -> Workload:
    n, d = X.shape
    distance = as_distance(metric, None)
    if method.joining is not None:
        workload = measuring.workload(distance, n, bytes_per_row=8 * n)._replace(in_float64=True)
    else:
        # Where rows are many for their columns, the CPU's k-d index skips most pairs and the GPU's screen fails.
        is_dense = n ** (1 / d) > _DENSE_ROWS_PER_AXIS
        workload = measuring.workload(distance, 0 if is_dense else n / 2, _CENTROID_BYTES_PER_VALUE)
    is_sequential = method.is_sequential and distance.formula is not None
    return workload._replace(streams=False, sequential=f"{method.name.capitalize()} linkage" * is_sequential)


def require_matrix_memory(place: Place, n: int, method: Method) -> None:
    if method.joining is not None:
        others = "Ward, single, centroid and median linkage, and DivisiveClustering, need memory linear in the rows."
        require_memory(
            place, 8 * n * n, f"{method.name.capitalize()} linkage on {n:,} rows", f"{others} {FOR_LARGE_TREES}"
        )


def build_tree(rows: Rows, method: Method, distance: Distance, progress: Progress) -> HostArray:
    """SciPy's linkage matrix for these rows."""
    require_matrix_memory(rows.place, rows.n_rows, method)
    if method.is_sequential and distance.formula is not None:
        rows = rows.off_gpu()  # Rows that were computed on a GPU, such as prototypes, are still there.
    transformed = measuring.transformed_rows(rows, distance)
    require_symmetric(transformed, distance)
    if rows.n_rows > 1 and not rows.is_weighted:
        merges = rows.engine.small_tree(distance, transformed.whole(), method.name, method.by_weight)
        if merges is not None:
            require_finite(merges[:, 2].sum())
            return linkage_matrix(*merges.T)
    return linkage_matrix(*find_merges(rows, transformed, method, distance, progress))


def find_merges(rows: Rows, transformed: Rows, method: Method, distance: Distance, progress: Progress) -> Merges:
    """All merges in order. Repeated rows and rows of no weight come first, at height 0."""
    represented_by = representatives(rows, transformed, distance)
    is_leaf = represented_by == np.arange(rows.n_rows)
    leaves = np.flatnonzero(is_leaf)
    others = np.flatnonzero(~is_leaf)
    weights = np.bincount(represented_by, rows.host_weights())[leaves]
    tree = NO_MERGES
    if len(leaves) > 1:
        tree = _merge_leaves(rows, transformed, leaves, weights, method, distance, progress)
    require_finite(tree.heights.sum())
    at_zero = Merges(others, represented_by[others], np.zeros(len(others)))
    above = Merges(leaves[tree.first], leaves[tree.second], np.maximum(tree.heights, 0))
    return Merges.join([at_zero, above])


def _merge_leaves(
    rows: Rows,
    transformed: Rows,
    leaves: HostArray,
    weights: HostArray,
    method: Method,
    distance: Distance,
    progress: Progress,
) -> Merges:
    """Choose how the linkage's clusters are held, and the algorithm that merges them."""
    engine, n = rows.engine, len(leaves)
    sizes = weights if method.by_weight else None

    def of_leaves(X: Array) -> Array:
        return X if n == rows.n_rows else engine.take(X, leaves)

    if method.joining is not None:
        matrix = engine.cluster_matrix(distance, of_leaves(transformed.whole()), method.joining)
        return merge_in_rounds(matrix, n, sizes, progress)
    if method.name == "single":
        index = engine.neighbor_index(distance.without_transform(), of_leaves(transformed.whole()))
        return spanning_tree(index, n, progress)
    if method.name == "bhattacharyya":
        return merge_in_order(Gaussians(rows, of_leaves(standardized(rows)), weights, method), n, sizes, progress)
    if isinstance(distance, Precomputed):
        implied = ImpliedCentroids(distance, of_leaves(transformed.whole()), weights if method.name == "ward" else None)
        return merge_in_order(implied, n, sizes, progress)
    points = _near_zero(of_leaves(rows.whole()), rows) if distance.measures_gaps else of_leaves(rows.whole())
    if method.name != "ward":
        return merge_in_order(Centroids(engine, distance, points), n, sizes, progress)
    # The weights are scaled to lie near 1, so that a search in low precision cannot overflow. The scaling is exact.
    root = 2.0 ** (math.frexp(np.median(weights))[1] // 2)
    tree = merge_in_rounds(WardCentroids(engine, distance, points, weights / root**2), n, sizes, progress)
    return tree._replace(heights=tree.heights * root)


def _near_zero(X: Array, rows: Rows) -> Array:
    """Shift columns that lie far from zero toward it, because their means would lose digits.

    Only columns whose values are within a factor of two of each other are shifted, as that subtraction is exact.
    """
    xp = rows.place.xp
    low, high = xp.min(X, axis=0), xp.max(X, axis=0)
    is_far = high - low <= xp.minimum(xp.abs(low), xp.abs(high))
    return X - xp.where(is_far, low, xp.zeros_like(low)) if xp.any(is_far) else X


def require_symmetric(transformed: Rows, distance: Distance) -> None:
    if distance.is_symmetric is None:
        picks = np.unique(np.linspace(0, transformed.n_rows - 1, _SYMMETRY_SAMPLE).astype(np.intp))
        sample = as_float64(transformed.take(picks))
        matrix = to_host(distance.between(sample, sample))
        noise = 1e-6 * np.abs(matrix).max() + 1e-7 * (np.ptp(matrix) <= 1e-7)
        bad = (np.abs(matrix - matrix.T) > noise) | (matrix < -noise) | np.diag(matrix.diagonal() > noise)
        for i, j in np.argwhere(bad)[:1]:
            raise ValueError(
                "A tree needs a distance that is symmetric, not negative, and 0 between equal rows; this one gives "
                f"{matrix[i, j]:g} from row {picks[i]} to row {picks[j]}, and {matrix[j, i]:g} back."
            )
    elif not distance.is_symmetric:
        raise ValueError(f"A tree needs a symmetric distance, and {distance.name} is not.")
