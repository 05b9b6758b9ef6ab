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
    """K-means clustering by Lloyd's algorithm.

    K-means looks for K centres that make the inertia small. The inertia is the sum of the squared distances from the
    rows to their nearest centres. The method suits compact clusters of similar spread. Scale the columns first if they
    have different units.

    Lloyd's algorithm ends in a local optimum that depends on its start, so by default the fit goes on to search for a
    better one. The labels are exact on every device: each row gets the centre that float64 arithmetic finds nearest,
    even if the data is float32 and lies far from zero.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters, K. If you do not know it, use `select_k`.
    init : str or array, default="k-means++"
        How the first centres are chosen:

        - "k-means++" draws rows that lie far apart. It suits most data.
        - "k-means||" does the same in a few passes over the rows, which suits Dask.
        - "random" draws K different rows.
        - "gaussian" draws from a normal distribution with the data's mean and covariance.
        - An array of shape (K, d) gives the centres.
        - An array of shape (N,) gives each row a cluster from 0 to K − 1, and the clusters' means are the centres.
    n_init : int or "auto", default="auto"
        The number of runs from different starts. The run with the lowest inertia is kept. "auto" is 10 for "random" and
        "gaussian", and otherwise 1. If `init` is an array, there is always one run.
    refine : bool or "auto", default="auto"
        Whether to search for a better optimum once the best run has converged. The search adds centres where the
        inertia is high, merges the closest clusters again, and keeps the result only if it is better. On many rows it
        works on a sample, and its result is then run and judged on all rows. "auto" searches unless `init` is an array.
        False gives a plain run, as in scikit-learn, and is faster.
    max_iter : int, default=300
        The greatest number of iterations in one run.
    tol : float, default=1e-4
        A run stops once the squared moves of the centres add up to at most `tol` times the inertia divided by the total
        weight. With 0, it goes on until no row changes its cluster.
    random_state : int, Generator, RandomState or None, default=None
        The seed of the random draws. Pass an int to get the same result every time.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Attributes
    ----------
    cluster_centers_ : array of shape (K, d)
        The centres. Unless `init` is an array, cluster 0 has the greatest total weight, cluster 1 the next, and so on.
        Clusters of equal weight are in the order of their first rows.
    labels_ : int32 array of shape (N,)
        The nearest centre of each training row. A tie goes to the lowest number.
    inertia_ : float
        The weighted sum of the squared distances from the rows to their centres.
    cost_history_ : NumPy array of shape (`n_iter_` + 1,)
        The inertia at the start and after each iteration, including the iterations that led to a better optimum.
    n_iter_ : int
        The number of times that the centres were moved.
    n_features_in_ : int
        The number of columns of X. If they had text names, `feature_names_in_` holds those.
    device_, engine_ : str
        The device and the engine that the fit ran on.

    See Also
    --------
    MiniBatchKMeans : K-means from batches, also for data that keeps arriving.
    GradientKMeans : K-means for other distances.
    GaussianMixture : Clusters that differ in shape and spread.
    select_k : Chooses the number of clusters.

    References
    ----------
    - Lloyd, "Least squares quantization in PCM", IEEE Transactions on Information Theory 28, 1982.
    - Arthur and Vassilvitskii, "k-means++: The advantages of careful seeding", ACM-SIAM Symposium on Discrete
      Algorithms, 2007.
    - Bahmani, Moseley, Vattani, Kumar and Vassilvitskii, "Scalable k-means++", Proceedings of the VLDB Endowment 5,
      2012.
    - Fritzke, "Breathing k-means", arXiv:2006.15666, 2020. The search for a better optimum follows its idea.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[1.0, 1.0], [1.0, 2.0], [1.0, 3.0], [9.0, 8.0], [9.0, 10.0]]
    >>> model = xc.KMeans(n_clusters=2, random_state=0).fit(X)
    >>> model.labels_.tolist()
    [0, 0, 0, 1, 1]
    >>> model.cluster_centers_.round(2).tolist()
    [[1.0, 2.0], [9.0, 9.0]]
    >>> model.predict([[0.0, 0.0], [8.0, 8.0]]).tolist()
    [0, 1]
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
        """Find the centres, and the cluster of each row.

        Parameters
        ----------
        X : array of shape (N, d)
            The training rows. They may also be a stream or a Dask array.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.
        sample_weight : array of shape (N,), optional
            The weight of each row. A row of weight w counts as w copies of it.

        Returns
        -------
        self
            The fitted estimator.
        """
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
