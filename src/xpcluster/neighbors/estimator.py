"""`NearestNeighbors`: scikit-learn's interface to the engines' neighbour index."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from xpcluster import distances
from xpcluster.backend.arrays import HostArray, Place, copy_of, like_input
from xpcluster.backend.checks import positive_count, real_number, require_flag
from xpcluster.distances import Distance
from xpcluster.engine.protocols.neighbors import Found, NeighborIndex
from xpcluster.estimator import FLOATS, Estimator, Fields, StateCheck, check_distance, saveable
from xpcluster.neighbors.searching import Neighborhoods, Searcher, require_memory_for_nearest
from xpcluster.rows import Rows, as_whole, measuring, open_rows, retrying
from xpcluster.runtime.progress import Progress
from xpcluster.runtime.workload import Workload

_ALGORITHMS = "auto", "ball_tree", "kd_tree", "brute"
_NAMES_BY_POWER = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_INDEX_BYTES_PER_VALUE = 24


@saveable
class NearestNeighbors(Estimator):
    """Exact neighbours among the fitted rows: the k nearest, or all within a radius.

    Of equally near rows, the one with the lowest number comes first.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours `kneighbors` finds, unless it is given another number.
    radius : float, default=1
        The same for `radius_neighbors`. A row at exactly this distance counts.
    algorithm, leaf_size, n_jobs
        Accepted so that code for scikit-learn runs. The engine chooses how to search, and uses all cores.
    metric : str or Distance, default="euclidean"
        Any of `xpcluster.distances`. It is measured from the query to the fitted row.
    p : float, default=2
        The power, for ``metric="minkowski"``.
    metric_params : None
        A distance takes its parameters in its name or from `xpcluster.distances`.
    backend, progress
        As for `KMeans`.

    Attributes
    ----------
    n_samples_fit_ : int
        The number of fitted rows.
    effective_metric_ : str
        The name of the distance.

    Examples
    --------
    >>> NearestNeighbors(2).fit([[0], [1], [5]]).kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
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
        """Keep a copy of X, of shape (N, d). The first query builds the index."""
        distance = self._checked_parameters()
        with self._fitting(X, lambda matrix: _workload(distance, matrix.shape, 0), in_memory=True) as rows:
            self._distance = measuring.fitted_distance(rows, distance)
            self._rows = like_input(copy_of(rows.whole()), X)
            self.n_samples_fit_ = rows.n_rows
            self.effective_metric_ = distance.name
            self._indexes = _Indexes()
        return self

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The float64 distances and the row numbers of each row's nearest fitted rows, both of shape (M, k).

        Without X, the queries are the fitted rows, and none is its own neighbour.
        """
        require_flag(return_distance, "return_distance")
        neighbors, lengths = self._k_nearest(X, n_neighbors)
        like = self._rows if X is None else X
        neighbors = like_input(neighbors, like)
        return (like_input(lengths, like), neighbors) if return_distance else neighbors

    def radius_neighbors(
        self, X: Any = None, radius: float | None = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """As `kneighbors`, but for all rows within the radius. Each result is a NumPy array of M arrays.

        A query's neighbours are in the order of their row numbers, or with `sort_results`, nearest first.
        """
        require_flag(return_distance, "return_distance")
        found = self._within(X, radius, sort_results)
        neighbors = _ragged(found.neighbors, found.starts)
        return (_ragged(found.distances, found.starts), neighbors) if return_distance else neighbors

    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """`kneighbors` as a SciPy CSR matrix of shape (M, N). It holds ones, or with ``mode="distance"``, distances."""
        _require_mode(mode)
        neighbors, lengths = self._k_nearest(X, n_neighbors)
        starts = np.arange(0, neighbors.size + 1, neighbors.shape[1])
        return self._graph(Neighborhoods(lengths.ravel(), neighbors.ravel(), starts), mode)

    def radius_neighbors_graph(
        self, X: Any = None, radius: float | None = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """`radius_neighbors` as a matrix like that of `kneighbors_graph`."""
        _require_mode(mode)
        return self._graph(self._within(X, radius, sort_results), mode)

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        check.of_type("metric", str, Distance)
        check.of_type("effective_metric_", str)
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


def _checked_radius(radius: Any) -> float:
    return math.inf if radius == math.inf else real_number(radius, "radius", otherwise="infinity or ")


def _require_mode(mode: Any) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(f"mode must be 'connectivity' or 'distance'; got {mode!r}.")


def _ragged(values: HostArray, starts: HostArray) -> HostArray:
    return np.fromiter(np.split(values, starts[1:-1]), object, len(starts) - 1)
