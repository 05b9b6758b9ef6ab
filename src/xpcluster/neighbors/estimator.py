"""`NearestNeighbors`: scikit-learn's interface to the engines' neighbour index."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from xpcluster import distances
from xpcluster.backend.arrays import Array, HostArray, Place, copy_of, like_input
from xpcluster.backend.checks import positive_count, real_number, require_flag
from xpcluster.distances import Distance
from xpcluster.engine.protocols.neighbors import Found, NeighborIndex
from xpcluster.estimator import FLOATS, Estimator, Fields, StateCheck, check_distance, saveable
from xpcluster.neighbors.searching import Neighborhoods, Searcher, require_memory_for_nearest
from xpcluster.rows import Rows, as_whole, measuring, open_rows, retrying
from xpcluster.runtime.memory import require_memory
from xpcluster.runtime.progress import Progress
from xpcluster.runtime.workload import Workload

_ALGORITHMS = "auto", "ball_tree", "kd_tree", "brute"
_NAMES_BY_POWER = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_INDEX_BYTES_PER_VALUE = 24
_INDEX_BYTES_PER_ROW = 48


@saveable
class NearestNeighbors(Estimator):
    """Find exact neighbours among the fitted rows: the k nearest, or all within a radius.

    Use it to look up the past readings that resemble a new one, or to build a neighbour graph. The search finds the
    neighbours that float64 arithmetic on the stored values gives, also far from the origin. Of equally near rows, the
    one with the lowest number comes first. Scale the columns first if their units differ.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours `kneighbors` finds, unless it is given another number.
    radius : float, default=1.0
        How far `radius_neighbors` looks, unless it is given another radius. A row at exactly this distance counts.
    algorithm : str, default="auto"
        It has no effect, and is accepted so that code for scikit-learn runs.
    leaf_size : int, default=30
        It has no effect, and is accepted so that code for scikit-learn runs.
    metric : str or Distance, default="euclidean"
        Any distance of `xpcluster.distances`. It is measured from the query to the fitted row.
    p : float, default=2
        The power, for `metric="minkowski"`.
    metric_params : None
        It must stay None. A distance takes its parameters in its name, as in "huber:0.5".
    n_jobs : int, optional
        It has no effect, and is accepted so that code for scikit-learn runs.
    backend : str, default="auto"
        Where the work runs: "auto", "numpy", "cupy" or "cupy:N". Append "+portable" to use no compiled kernels.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Attributes
    ----------
    n_samples_fit_ : int
        The number of fitted rows.
    effective_metric_ : str
        The name of the distance.
    n_features_in_ : int
        The number of columns that were fitted.
    device_, engine_ : str
        The device and the engine that ran the fit.

    See Also
    --------
    DBSCAN : Clusters by the neighbours within a radius.
    SpectralClustering : Clusters by the neighbour graph.

    Notes
    -----
    The rows and the queries must fit in memory. The index takes about 24 bytes for each value and 48 for each row. An
    answer takes 32 bytes for each of the k nearest, and 64 for each pair within a radius. A call that would not fit is
    refused before the search with a `MemoryError` that gives the bytes. To get a larger answer, pass the queries in
    parts.

    References
    ----------
    - Friedman, Bentley and Finkel (1977). An algorithm for finding best matches in logarithmic expected time. ACM
      Transactions on Mathematical Software, 3(3).

    Examples
    --------
    >>> import xpcluster as xc
    >>> model = xc.NearestNeighbors(2).fit([[0], [1], [5]])
    >>> distances, rows = model.kneighbors([[4]])
    >>> distances.tolist(), rows.tolist()
    ([[1.0, 3.0]], [[2, 1]])
    """

    saved_fields = Fields("n_samples_fit_", "effective_metric_", rows="_rows", fitted_distance="_distance")

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Distance = "euclidean",
        p: float = 2,
        metric_params: None = None,
        n_jobs: int | None = None,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the rows to search in. The first query builds the index.

        Parameters
        ----------
        X : array of shape (N, d)
            The rows, as an array on any device or as a data frame. They must fit in memory.
        y : None
            Ignored. It is accepted so that the estimator can be a step of a pipeline.

        Returns
        -------
        self : NearestNeighbors
            The fitted estimator.
        """
        distance = self._checked_parameters()

        def workload(matrix: Array) -> Workload:
            _require_memory_for_index(Place.of(matrix), matrix.shape)
            return _workload(distance, matrix.shape, 0)

        with self._fitting(X, workload, in_memory=True) as rows:
            self._distance = measuring.fitted_distance(rows, distance)
            self._rows = like_input(copy_of(rows.whole()), X)
            self.n_samples_fit_ = rows.n_rows
            self.effective_metric_ = distance.name
            self._indexes = _Indexes()
        return self

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Find the k nearest fitted rows for each query.

        Parameters
        ----------
        X : array of shape (M, d), optional
            The queries. By default they are the fitted rows, and a row is then not its own neighbour.
        n_neighbors : int, optional
            The number of neighbours, k. The default is the model's own.
        return_distance : bool, default=True
            If it is False, only the row numbers are returned.

        Returns
        -------
        distances : float64 array of shape (M, k)
            The distances, nearest first.
        rows : integer array of shape (M, k)
            The numbers of those fitted rows.
        """
        require_flag(return_distance, "return_distance")
        neighbors, lengths = self._k_nearest(X, n_neighbors)
        like = self._rows if X is None else X
        neighbors = like_input(neighbors, like)
        return (like_input(lengths, like), neighbors) if return_distance else neighbors

    def radius_neighbors(
        self, X: Any = None, radius: float | None = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """Find all fitted rows within a radius of each query.

        Parameters
        ----------
        X : array of shape (M, d), optional
            The queries. By default they are the fitted rows, and a row is then not its own neighbour.
        radius : float, optional
            The greatest distance that counts. The default is the model's own.
        return_distance : bool, default=True
            If it is False, only the row numbers are returned.
        sort_results : bool, default=False
            Whether each query's neighbours come nearest first, and not in the order of their row numbers.

        Returns
        -------
        distances : NumPy array of M arrays
            The float64 distances from each query to its neighbours.
        rows : NumPy array of M arrays
            The numbers of those fitted rows.
        """
        require_flag(return_distance, "return_distance")
        found = self._within(X, radius, sort_results)
        neighbors = _ragged(found.neighbors, found.starts)
        return (_ragged(found.distances, found.starts), neighbors) if return_distance else neighbors

    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """Give the k nearest fitted rows of each query as a sparse matrix.

        Parameters
        ----------
        X : array of shape (M, d), optional
            The queries. By default they are the fitted rows, and a row is then not its own neighbour.
        n_neighbors : int, optional
            The number of neighbours, k. The default is the model's own.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the matrix holds ones or distances.

        Returns
        -------
        graph : scipy.sparse.csr_matrix of shape (M, N)
            A row for each query, with an entry for each of its neighbours.
        """
        _require_mode(mode)
        neighbors, lengths = self._k_nearest(X, n_neighbors)
        starts = np.arange(0, neighbors.size + 1, neighbors.shape[1])
        return self._graph(Neighborhoods(lengths.ravel(), neighbors.ravel(), starts), mode)

    def radius_neighbors_graph(
        self, X: Any = None, radius: float | None = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """Give the fitted rows within a radius of each query as a sparse matrix.

        Parameters
        ----------
        X : array of shape (M, d), optional
            The queries. By default they are the fitted rows, and a row is then not its own neighbour.
        radius : float, optional
            The greatest distance that counts. The default is the model's own.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the matrix holds ones or distances.
        sort_results : bool, default=False
            Whether each query's neighbours come nearest first, and not in the order of their row numbers.

        Returns
        -------
        graph : scipy.sparse.csr_matrix of shape (M, N)
            A row for each query, with an entry for each of its neighbours.
        """
        _require_mode(mode)
        return self._graph(self._within(X, radius, sort_results), mode)

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        check.of_type("metric", str, Distance)
        check.of_type("effective_metric_", str)
        check.require(
            "radius", 0 <= check.of_type("radius", int, float) <= sys.float_info.max or self.radius == math.inf
        )
        check_distance(check, "_distance", self.n_features_in_)
        check.array("_rows", FLOATS, check.count("n_samples_fit_"), self.n_features_in_)
        self._indexes = _Indexes()

    def _checked_parameters(self) -> Distance:
        positive_count(self.n_neighbors, "n_neighbors")
        _checked_radius(self.radius)
        if self.algorithm not in _ALGORITHMS:
            raise ValueError(f"algorithm must be one of {', '.join(_ALGORITHMS)}; got {self.algorithm!r}.")
        if self.metric_params:
            raise ValueError("metric_params is not used. Give a metric such as 'minkowski:3', or a Distance.")
        if self.metric == "minkowski":
            return distances.get(_NAMES_BY_POWER.get(self.p) or f"minkowski:{real_number(self.p, 'p', positive=True)}")
        return distances.get(self.metric)

    @retrying
    def _k_nearest(self, X: Any, n_neighbors: int | None) -> Found:
        self._require_fitted()
        k = positive_count(self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors")
        n = self.n_samples_fit_
        if k > n - (X is None):
            reason = " Without X, a row is not its own neighbour." * (X is None)
            raise ValueError(f"n_neighbors={k} is too many for the fitted rows (n_samples_fit = {n}).{reason}")
        with self._searching(X, k) as searcher:
            return searcher.k_nearest(k)

    @retrying
    def _within(self, X: Any, radius: float | None, sort_results: bool) -> Neighborhoods:
        self._require_fitted()
        require_flag(sort_results, "sort_results")
        radius = _checked_radius(self.radius if radius is None else radius)
        with self._searching(X, 0) as searcher:
            return searcher.within(radius, sort_results)

    @contextmanager
    def _searching(self, X: Any, k: int) -> Iterator[Searcher]:
        matrix = self._rows if X is None else self._match_columns(X, as_whole)[1]
        n, distance = self.n_samples_fit_, self._distance
        require_memory_for_nearest(matrix.shape[0], k)
        workload = _workload(distance, self._rows.shape, n)._replace(streams=False)
        with Progress(self.progress) as progress, open_rows(matrix, None, self.backend, workload) as rows:
            queries = np.arange(n)
            if X is not None and not self._are_fitted_rows(rows):
                measuring.require_suited(rows, distance)
                queries = measuring.transformed_rows(rows, distance).whole()
            yield Searcher(self._index_for(rows), n, queries, X is None, progress)

    def _are_fitted_rows(self, rows: Rows) -> bool:
        """The index answers faster for its own points, and users often pass them again."""
        X, fitted, place = rows.whole(), self._rows, rows.place
        if X.shape != fitted.shape or Place.of(fitted) != place or X.dtype != fitted.dtype:
            return False
        return bool(place.xp.all(fitted == X))

    def _index_for(self, rows: Rows) -> NeighborIndex:
        key = rows.place.name, str(rows.place.device), rows.engine.name
        if key not in self._indexes:
            _require_memory_for_index(rows.place, self._rows.shape)
            points = rows.engine.transformed(self._distance, rows.engine.in_row_order(rows.place.put(self._rows)))
            self._indexes[key] = rows.engine.neighbor_index(self._distance.without_transform(), points)
        return self._indexes[key]

    def _graph(self, found: Neighborhoods, mode: str) -> Any:
        from scipy.sparse import csr_matrix

        values = found.distances if mode == "distance" else np.ones(len(found.distances))
        return csr_matrix((values, found.neighbors, found.starts), shape=(len(found.starts) - 1, self.n_samples_fit_))


class _Indexes(dict[tuple[str, str, str], NeighborIndex]):
    """The index on each device that has been asked. A pickle or a copy starts empty, and builds its own."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Indexes, ()


def _workload(distance: Distance, fitted_shape: tuple[int, ...], operations: float) -> Workload:
    index_bytes = _INDEX_BYTES_PER_VALUE * math.prod(fitted_shape)
    return measuring.workload(distance, operations).with_extra(lambda n, d: index_bytes)


def _require_memory_for_index(place: Place, shape: tuple[int, ...]) -> None:
    n, d = shape
    n_bytes = n * (_INDEX_BYTES_PER_VALUE * d + _INDEX_BYTES_PER_ROW)
    require_memory(
        place, n_bytes, f"A neighbour index of {n:,} × {d:,} values", "Use fewer rows, or fewer columns by PCA."
    )


def _checked_radius(radius: Any) -> float:
    return math.inf if radius == math.inf else real_number(radius, "radius", otherwise="infinity or ")


def _require_mode(mode: Any) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(f"mode must be 'connectivity' or 'distance'; got {mode!r}.")


def _ragged(values: HostArray, starts: HostArray) -> HostArray:
    return np.fromiter(np.split(values, starts[1:-1]), object, len(starts) - 1)
