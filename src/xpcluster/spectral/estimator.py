"""The `SpectralClustering` estimator."""

from typing import Any, Self

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, in_row_order, to_host
from xpcluster.backend.checks import as_generator, checked_n_clusters, positive_count, real_number, require_finite
from xpcluster.density.base import Labelling, NeighborClusterer, numbered
from xpcluster.density.points import Points
from xpcluster.distances import Distance
from xpcluster.estimator import Fields, saveable, warn_of_fewer_clusters
from xpcluster.kmeans.fitting import fit_kmeans
from xpcluster.kmeans.lloyd import Stopping
from xpcluster.rows import Rows
from xpcluster.runtime.progress import Progress
from xpcluster.spectral.eigenvectors import block_width, leading_eigenvectors
from xpcluster.spectral.graph import connected_components, nearest_others, normalized_graph

_BYTES_PER_NEIGHBOR = 160  # While the graph is made symmetric.
_BYTES_PER_VECTOR_ENTRY = 64  # The eigensolver holds up to eight float64 blocks.
_AUTO_TOLERANCE = 1e-4
_STOPPING = Stopping(max_iter=300, tol=1e-4)


@saveable
class SpectralClustering(NeighborClusterer):
    """Cut the neighbour graph of the rows into a given number of weakly linked parts.

    Use it for curved or nested clusters that touch, where every row should have a cluster. Each row is linked to its
    nearest rows, and the graph is made symmetric and normalised. K-means then runs on its leading eigenvectors. Scale
    the columns first if their units differ.

    Equal rows are one node of the graph. If the graph has at least `n_clusters` connected components, the largest ones
    are the clusters, and each other component joins the one that is nearest to it. `predict` gives a new row the label
    of its nearest fitted row.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters, K.
    n_neighbors : int, default=10
        The number of nearest rows that each row is linked to. The row itself counts, as in scikit-learn. Raise it if
        the graph falls into many components, or if long, thin clusters make the fit slow.
    metric : str or Distance, default="euclidean"
        Any symmetric distance of `xpcluster.distances`, or "precomputed" if X is a square matrix of distances.
    affinity : {"nearest_neighbors"}, default="nearest_neighbors"
        It is accepted so that code for scikit-learn runs. There is no other kind of graph.
    n_components : int, optional
        The number of eigenvectors. The default is `n_clusters`.
    n_init : int, default=10
        The number of k-means runs, at most 10,000. The best is kept.
    eigen_tol : float or "auto", default="auto"
        The angle by which the eigenvectors may be off, as estimated from their residuals. "auto" is 1e-4.
    random_state : int, Generator, RandomState or None, default=None
        The seed of the random starts. Give a number to get the same result every time.
    backend : str, default="auto"
        Where the work runs: "auto", "numpy", "cupy" or "cupy:N". Append "+portable" to use no compiled kernels.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Attributes
    ----------
    labels_ : int32 array of shape (N,)
        The cluster of each row. Clusters are numbered by falling size, then by first row.
    n_clusters_ : int
        The number of clusters. It is below K only if there are too few distinct rows.
    n_connected_components_ : int
        The number of pieces that the graph falls into.
    n_features_in_ : int
        The number of columns that were fitted.
    device_, engine_ : str
        The device and the engine that ran the fit.

    See Also
    --------
    HDBSCAN : Finds the number of clusters itself, and leaves out noise.
    NearestNeighbors : Gives the neighbour graph.

    Notes
    -----
    The rows must fit in memory, with about 28 bytes for each value and for each row 160 bytes for each neighbour and
    about 100 for each eigenvector. A fit that would not fit is refused at once with a `MemoryError` that gives the
    bytes. In that case, fit a sample and label the other rows with `predict`. With many columns the time grows with N²,
    and `PCA` beforehand helps.

    References
    ----------
    - Shi and Malik (2000). Normalized cuts and image segmentation. IEEE Transactions on Pattern Analysis and Machine
      Intelligence, 22(8).
    - von Luxburg (2007). A tutorial on spectral clustering. Statistics and Computing, 17(4).
    - Zhou, Saad, Tiago and Chelikowsky (2006). Self-consistent-field calculations using Chebyshev-filtered subspace
      iteration. Journal of Computational Physics, 219(1).

    Examples
    --------
    >>> import xpcluster as xc
    >>> import numpy as np
    >>> angles = np.arange(40) * np.pi / 20
    >>> ring = np.column_stack([np.cos(angles), np.sin(angles)])
    >>> labels = xc.SpectralClustering(2, n_neighbors=5, random_state=0).fit_predict(np.vstack([ring, 3 * ring]))
    >>> labels[::10].tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    saved_fields = Fields("n_connected_components_")
    _way_round = f"{NeighborClusterer._way_round} Fewer clusters or neighbours also need less."

    def __init__(
        self,
        n_clusters: int = 8,
        n_neighbors: int = 10,
        *,
        metric: str | Distance = "euclidean",
        affinity: str = "nearest_neighbors",
        n_components: int | None = None,
        n_init: int = 10,
        eigen_tol: float | str = "auto",
        random_state: Any = None,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.affinity = affinity
        self.n_components = n_components
        self.n_init = n_init
        self.eigen_tol = eigen_tol
        self.random_state = random_state
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows, and keep a copy of the distinct ones.

        Parameters
        ----------
        X : array of shape (N, d), or (N, N) if precomputed
            The rows, as an array on any device or as a data frame. They must fit in memory.
        y : None
            Ignored. It is accepted so that the estimator can be a step of a pipeline.

        Returns
        -------
        self : SpectralClustering
            The fitted estimator.
        """
        k, n_neighbors, n_vectors = self._checked_counts()
        n_runs = positive_count(self.n_init, "n_init", most=10_000)
        tolerance = self._checked_tolerance()
        rng = as_generator(self.random_state)

        def bytes_per_row(n: int) -> int:
            return _BYTES_PER_NEIGHBOR * min(n_neighbors, n) + _BYTES_PER_VECTOR_ENTRY * min(block_width(n_vectors), n)

        with Progress(self.progress) as progress, self._measuring(X, self.metric, bytes_per_row) as (rows, distance):
            checked_n_clusters(k, rows.n_rows)
            points = Points(rows, distance)
            neighbors = nearest_others(points, n_neighbors - 1, progress)
            pieces = connected_components(neighbors)
            self.n_connected_components_ = int(pieces.max()) + 1
            if points.count <= k:
                clusters = np.arange(points.count)
            elif self.n_connected_components_ >= k:
                clusters = _join_small_pieces(points, pieces, k, progress)
            else:
                embedding = _embedding(rows, neighbors, pieces, n_vectors, tolerance, rng, progress)
                weights = rows.place.put(points.weights) if points.count < rows.n_rows else None
                embedded = Rows([embedding], rows.engine, weights)
                clusters = to_host(fit_kmeans(embedded, k, "k-means++", n_runs, False, _STOPPING, rng, progress).labels)
            self._keep(rows, distance, points.first_rows, numbered(clusters, points.weights)[points.of_rows], X)
        if self.n_clusters_ < k:
            warn_of_fewer_clusters(self.n_clusters_, k)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Array:  # type: ignore[override]
        """Cluster the rows, and give their labels.

        Parameters
        ----------
        X : array of shape (N, d), or (N, N) if precomputed
            The rows, as an array on any device or as a data frame. They must fit in memory.
        y : None
            Ignored. It is accepted so that the estimator can be a step of a pipeline.

        Returns
        -------
        labels : int32 array of shape (N,)
            The cluster of each row.
        """
        return self.fit(X).labels_

    def _labelling(self) -> Labelling:
        labels = self._point_labels
        return lambda index, queries: labels[index.k_nearest(queries, 1)[0][:, 0]]

    def _checked_counts(self) -> tuple[int, int, int]:
        """The numbers of clusters, of neighbours and of eigenvectors."""
        if self.affinity != "nearest_neighbors":
            raise ValueError(
                f"affinity must be 'nearest_neighbors'; got {self.affinity!r}. "
                "For a matrix of distances, pass metric='precomputed'."
            )
        k = positive_count(self.n_clusters, "n_clusters")
        if (n_neighbors := positive_count(self.n_neighbors, "n_neighbors")) < 2:
            raise ValueError("n_neighbors must be at least 2, because a row counts as its own first neighbour.")
        n_vectors = k if self.n_components is None else positive_count(self.n_components, "n_components", "None or ")
        return k, n_neighbors, n_vectors

    def _checked_tolerance(self) -> float:
        if self.eigen_tol == "auto":
            return _AUTO_TOLERANCE
        return real_number(self.eigen_tol, "eigen_tol", positive=True, otherwise="'auto' or ")


def _embedding(
    rows: Rows,
    neighbors: HostArray,
    pieces: HostArray,
    n_vectors: int,
    tolerance: float,
    rng: np.random.Generator,
    progress: Progress,
) -> Array:
    """The leading eigenvectors, with each point's entries divided by the root of its degree."""
    graph, roots = normalized_graph(neighbors)
    # Each connected component has an eigenvector of eigenvalue 1, which needs no search.
    known = roots[:, None] * (pieces[:, None] == np.arange(pieces.max() + 1))
    count = min(max(n_vectors, known.shape[1]), len(roots))
    product = rows.engine.graph_product(graph, rows.place)
    with rows.engine.steady_algebra():
        vectors = leading_eigenvectors(product, rows.place, known, count, tolerance, rng, progress)
    return in_row_order(vectors / rows.place.put(roots)[:, None])


def _join_small_pieces(points: Points, pieces: HostArray, k: int, progress: Progress) -> HostArray:
    """The K heaviest components of the graph are the clusters. Each other one joins the nearest of them."""
    pieces = numbered(pieces, points.weights)
    is_placed = pieces < k
    others = np.flatnonzero(~is_placed)
    nearest, gaps = np.zeros(points.count, np.intp), np.zeros(points.count)
    for some in progress.batches("small components", others, points.count):
        nearest[some], gaps[some] = points.index.nearest_marked(some, is_placed)
    require_finite(gaps.max())
    by_gap = others[np.argsort(gaps[others], kind="stable")]
    closest = by_gap[np.unique(pieces[by_gap], return_index=True)[1]]
    return np.concatenate([np.arange(k), pieces[nearest[closest]]])[pieces]
