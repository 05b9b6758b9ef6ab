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
    """K-means on the leading eigenvectors of the normalised, symmetric neighbour graph.

    Equal rows are one node of the graph. If the graph has at least `n_clusters` connected components, the largest
    ones are the clusters, and each other component joins the one that is nearest to it.
    `predict` gives a new row the label of its nearest training row.

    Parameters
    ----------
    n_clusters : int, default=8
    n_neighbors : int, default=10
        The nearest rows that each row is linked to. The row itself counts, as in scikit-learn.
    metric : str or Distance, default="euclidean"
        Any symmetric distance, or "precomputed".
    affinity : {"nearest_neighbors"}, default="nearest_neighbors"
        Accepted so that code for scikit-learn runs. There is no other kind of graph.
    n_components : int, optional
        The number of eigenvectors. The default is `n_clusters`.
    n_init : int, default=10
        The number of k-means runs, of which the best is kept.
    eigen_tol : float or "auto", default="auto"
        The angle by which the eigenvectors may be off, as estimated from their residuals. "auto" is 1e-4.
    random_state, backend, progress
        As for `KMeans`.

    Attributes
    ----------
    labels_ : int32 array of shape (N,)
        Numbered by falling size, then by first row.
    n_clusters_ : int
    n_connected_components_ : int
    device_, engine_ : str
        Where the fit ran.
    """

    saved_fields = Fields("n_connected_components_")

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
        """Cluster X, of shape (N, d), or (N, N) if precomputed. The model keeps a copy of the distinct rows."""
        k, n_neighbors, n_vectors = self._checked_counts()
        n_runs = positive_count(self.n_init, "n_init")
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
