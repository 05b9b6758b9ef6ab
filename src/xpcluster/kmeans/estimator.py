"""The `KMeans` estimator."""

from typing import Any, Self

import numpy as np

from xpcluster.backend.arrays import like_input
from xpcluster.backend.checks import as_generator, checked_n_clusters, positive_count
from xpcluster.estimator import Fields, saveable, warn_of_fewer_clusters
from xpcluster.kmeans.base import EuclideanCenters
from xpcluster.kmeans.fitting import fit_kmeans
from xpcluster.runtime.progress import Progress
from xpcluster.runtime.workload import Workload

# Estimates for one iteration: the multiply-adds for each value of X that bounds and sums take, and the share of the
# centres that the bounds leave to be measured.
_PASS_OPERATIONS, _MEASURED_SHARE = 4, 1 / 8


@saveable
class KMeans(EuclideanCenters):
    """K-means by Lloyd's algorithm, with exact labels on every device.

    Parameters
    ----------
    n_clusters : int, default=8
    init : str or array, default="k-means++"
        "k-means++", "k-means||", "random" (rows), "gaussian" (draws with the data's mean and
        covariance), centres of shape (K, d), or a partition of shape (N,) numbered from 0.
    n_init : int or "auto", default="auto"
        The number of runs, of which the best is kept. "auto" is 10 for "random" and "gaussian", otherwise 1.
        Given centres or a partition run once.
    refine : bool or "auto", default="auto"
        Once the best run has converged, search for a better optimum. It never ends worse than it began.
        "auto" searches unless centres or a partition are given.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop once the centres' summed squared moves are at most `tol` times the inertia per unit of
        weight. 0 runs until no row moves.
    random_state : int, Generator, RandomState or None
    backend : str, default="auto"
        "auto", "numpy", "cupy" or "cupy:N"; append "+portable" for the portable engine.
    progress : bool or "auto", default="auto"
        "auto" shows a bar after two seconds, in a terminal or a notebook.

    Attributes
    ----------
    cluster_centers_ : array of shape (K, d)
        Unless a start is given, in order of falling total weight, then of first row.
    labels_ : int32 array of shape (N,)
        Each row's nearest centre; a tie goes to the lowest number.
    inertia_ : float
        Weighted sum of squared distances from the rows to those centres.
    cost_history_ : NumPy array of shape (n_iter_ + 1,)
        The inertia of the start and after each iteration. A better optimum adds its own iterations.
    n_iter_ : int
        How many times the centres were moved.
    device_, engine_ : str
        Where the fit ran.
    """

    saved_fields = Fields("inertia_", "cost_history_")

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        refine: bool | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.refine = refine
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X, of shape (N, d). A row of weight w counts as w copies of it."""
        k, n_runs, stopping = positive_count(self.n_clusters, "n_clusters"), self._n_runs(usual=1), self._stopping()
        if not (isinstance(self.refine, bool | np.bool_) or self.refine == "auto"):
            raise ValueError(f"refine must be True, False or 'auto'; got {self.refine!r}.")
        refine = isinstance(self.init, str) if self.refine == "auto" else bool(self.refine)
        rng = as_generator(self.random_state)
        iterations = (n_runs + refine) * stopping.usual_iterations  # Refinement costs about as much as a run.
        workload = Workload(operations=iterations * (_PASS_OPERATIONS + _MEASURED_SHARE * k))
        with Progress(self.progress) as progress, self._fitting(X, workload, sample_weight) as rows:
            fit = fit_kmeans(
                rows, checked_n_clusters(k, rows.n_rows), self.init, n_runs, refine, stopping, rng, progress
            )
            self.cluster_centers_, self.labels_ = like_input(fit.centers, X), like_input(fit.labels, X)
            self.cost_history_, self.inertia_, self.n_iter_ = np.array(fit.costs), fit.costs[-1], len(fit.costs) - 1
        if fit.n_empty:
            warn_of_fewer_clusters(k - fit.n_empty, k, unfinished=self.inertia_ > 0)
        return self
