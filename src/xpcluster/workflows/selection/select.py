"""`select_k`."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.checks import as_generator, positive_count
from xpcluster.distances import Distance
from xpcluster.distances.built_in import SQUARED
from xpcluster.estimator import PathOverK, set_existing_params
from xpcluster.kmeans.estimator import KMeans
from xpcluster.metrics.labels import ranked
from xpcluster.rows import Rows, as_rows, measuring, open_rows, retrying
from xpcluster.runtime.progress import Progress
from xpcluster.runtime.workload import Workload
from xpcluster.workflows.selection.paths import path_of, with_clusters
from xpcluster.workflows.selection.resolution import checked_resolution, column_steps, rounding_variance
from xpcluster.workflows.selection.restarts import fitted_to_modes, retry_two_clusters, takes_centers
from xpcluster.workflows.selection.scoring import SAMPLED_ROWS, Experiment, Trials, sampled
from xpcluster.workflows.selection.splits import make_splits, rows_to_use
from xpcluster.workflows.selection.verdict import CRITERIA, Selection, judge

_LOOK_AHEAD = 2  # values of K that are fitted past the last one wanted
_MOST_KS = 1000
_OPERATIONS_PER_K = 500  # for each sampled value, over all splits and their structureless twins
_SAMPLE_BYTES_PER_VALUE = 48  # for the sample, its splits, and what a tree of them holds


def select_k(
    X: Any,
    ks: Iterable[int] = range(1, 21),
    criterion: str = "auto",
    random_state: Any = None,
    *,
    estimator: Any = None,
    cv: Any = 5,
    groups: Any = None,
    max_rows: int | None = 20_000,
    resolution: Any = "auto",
    backend: str = "auto",
    progress: bool | str = "auto",
) -> Selection:
    """Choose the number of clusters by cross-validation, and fit a model with that number.

    The error of a clustering falls as K rises, even on data that has no clusters, so the error alone cannot choose K.
    This function fits each K on part of the rows, and looks for evidence of real clusters in the rows that were held
    out. It can also conclude that there are none. Print the result to read why a K was chosen.

    The criteria look for compact clusters, and do not count rings or chains. Scale the columns first.

    Parameters
    ----------
    X : array of shape (N, d)
        The rows. They may also be a stream or a Dask array.
    ks : iterable of int, default=range(1, 21)
        The numbers of clusters to try. Include 1 to allow the answer that there are no clusters. Values that are too
        large for the number of rows are left out.
    criterion : str, default="auto"
        How K is chosen:

        - "auto" takes the largest K at which all neighbouring clusters have a valley in the density between them. It
          takes a larger K if the gap clearly shows more clusters.
        - "gap" uses the gap alone. The gap is how much further the held-out error falls than it does on structureless
          rows with the same spread.
        - "silhouette", "calinski_harabasz", "davies_bouldin" and "scatter_ratio" use the scores of `xpcluster.metrics`.
        - "stability" takes the K on which the models of the splits agree best, or the largest of several that tie.
        - "bic" takes the lowest Bayesian information criterion, and is only for mixtures.
    random_state : int, Generator, RandomState or None, default=None
        The seed of the splits and the fits. If it is None, the estimator's own seed is used.
    estimator : clusterer, optional
        The model to fit. The default is `KMeans()`. It may be any clusterer that follows scikit-learn's protocol and
        has a parameter `n_clusters` or `n_components`, or a `Pipeline` that ends in one. The earlier steps of a
        pipeline are fitted once, on all rows.
    cv : int, float or scikit-learn splitter, default=5
        How rows are held out. An int is a number of folds. A float is the fraction to hold out in each of three random
        splits.
    groups : array of shape (N,), optional
        The group of each row, such as its subject or its machine. The rows of one group are held out together.
    max_rows : int or None, default=20000
        If X has more rows, a sample of this size is used to choose K. None uses all rows. The final model is always
        fitted on all rows.
    resolution : "auto", None or array of shape (d,) or (m, d), default="auto"
        The step in which each column is logged, or 0 for a continuous column. A coarse sensor leaves empty space
        between its values, which must not be taken for a valley. "auto" finds the columns whose readings lie on an even
        grid. Pass None if values that are one step apart are real states. For projected rows, give an (m, d) array that
        says how far one step in each of the m original columns moves a row.
    backend : str, default="auto"
        Where to compute, as in `KMeans`. Any value but "auto" replaces the estimator's own.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Returns
    -------
    Selection
        An object with these attributes:

        - `best_k` is the chosen number of clusters, and `model` is the estimator fitted with it on all rows.
        - `has_structure` is False if the data shows no clusters. `best_k` is then the least of `ks`.
        - `at_end_of_range` is True if `best_k` lies at an end of `ks`, so that a value beyond it may be better.
        - `runners_up` lists up to three other values that stand out, the best first.
        - `levels` lists each K at which there is structure, such as [2, 6] for two groups of three clusters.
        - `scores` is a data frame with a row for each K. It holds the held-out error, each criterion, and their
          standard errors. `criterion` names the column that decided.
        - `n_rows_used` is the number of rows that the scores come from.
        - `notes` is a list of sentences that give the reason for the choice, and its limits.

    See Also
    --------
    xpcluster.plot.selection : Draws the scores against K.
    AutoCluster : Chooses K after cleaning and scaling a table.

    References
    ----------
    - Tibshirani, Walther and Hastie, "Estimating the number of clusters in a data set via the gap statistic", Journal
      of the Royal Statistical Society B 63, 2001.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X, states = xc.datasets.make_sensor_data(n_samples=600, n_features=12, n_states=3, random_state=0)
    >>> result = xc.select_k(xc.StandardScaler().fit_transform(X), ks=range(1, 7), random_state=0)
    >>> result.best_k, result.has_structure
    (3, True)
    >>> result.model.cluster_centers_.shape
    (3, 12)
    """
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(map(repr, CRITERIA))}; got {criterion!r}.")
    if isinstance(estimator, Pipeline):
        *steps, (name, last) = clone(estimator).steps
        path_of(last[-1] if isinstance(last, Pipeline) else last)
        if steps:
            head = _with_options(Pipeline(steps), backend, random_state)
            X, steps = head.fit_transform(X), head.steps
        options: dict[str, Any] = {"cv": cv, "groups": groups, "max_rows": max_rows, "resolution": resolution}
        inner = select_k(X, ks, criterion, random_state, estimator=last, backend=backend, progress=progress, **options)
        return replace(inner, model=clone(estimator).set_params(steps=[*steps, (name, inner.model)]))

    estimator = KMeans() if estimator is None else estimator
    path = path_of(estimator)
    cost = path.held_out_distance()
    matrix = as_rows(X)
    n_rows, n_columns = matrix.shape
    wanted = _checked_ks(ks, n_rows)
    given_steps = checked_resolution(resolution, n_columns)
    most_rows = n_rows if max_rows is None else positive_count(max_rows, "max_rows")
    backend = getattr(estimator, "backend", backend) if backend == "auto" else backend
    seed = getattr(estimator, "random_state", None) if random_state is None else random_state
    rng = as_generator(seed)
    workload = _workload(estimator, cost, len(wanted), min(most_rows / n_rows, 1))
    may_restart = criterion == "auto" and takes_centers(estimator) and (cost or SQUARED).has_mean

    @retrying
    def choose() -> tuple[Selection, Rows, Trials]:
        notes: list[str] = []
        with Progress(progress) as bar, open_rows(matrix, None, backend, workload) as rows:
            distance = measuring.fitted_distance(rows, cost or SQUARED)
            used = rows_to_use(rows, distance, most_rows, rng, notes)
            units = None if groups is None else ranked(groups, n_rows, "groups")[1][used]
            splits = make_splits(cv, len(used), units, rng)
            possible, tried = _possible_ks(wanted, min(len(split.train) for split in splits), notes)
            sample = rows.subset(used)
            steps = None if criterion in ("gap", "bic") else _steps(sample, distance, given_steps)
            experiment = Experiment(sample, cost and distance, splits, sampled(len(used), rng), steps)
            trials = experiment.run(path, tried, rng, bar)
            if may_restart:
                retry_two_clusters(estimator, experiment, trials, tried, rng)
            rounding = 0.0 if steps is None else rounding_variance(steps)
            selection = judge(trials, np.array(tried), np.isin(tried, possible), criterion, rounding)
            probes = sample.subset(experiment.probes)
        if max(len(split.test) for split in splits) > SAMPLED_ROWS:
            sampling = "Silhouettes and stability" if steps is None else "Valleys, silhouettes and stability"
            notes.append(f"{sampling} come from {SAMPLED_ROWS:,} sampled rows in each split.")
        return replace(selection, n_rows_used=len(used), notes=selection.notes + notes), probes, trials

    selection, probes, trials = choose()
    model = set_existing_params(with_clusters(estimator, selection.best_k, backend, seed), progress=progress).fit(X)
    if may_restart and selection.criterion == "modes":
        model = fitted_to_modes(model, X, probes, trials)
    return replace(selection, model=model)


def _with_options(steps: Pipeline, backend: str, random_state: Any) -> Pipeline:
    """The steps before a pipeline's clusterer, with the backend and the seed if those were given."""
    if backend != "auto":
        set_existing_params(steps, backend=backend)
    if random_state is not None:
        set_existing_params(steps, random_state=int(as_generator(random_state).integers(2**32)))
    return steps


def _workload(estimator: Any, cost: Distance | None, n_ks: int, sampled_share: float) -> Workload:
    if not isinstance(estimator, PathOverK):
        return Workload(in_own_library=True)  # Another library's clusterer may not take arrays on another device.
    operations = _OPERATIONS_PER_K * n_ks * sampled_share
    return measuring.workload(cost or SQUARED, operations, _SAMPLE_BYTES_PER_VALUE * sampled_share)


def _steps(rows: Rows, distance: Distance, given: HostArray | None) -> HostArray:
    """The resolution of the columns. A distance that transforms the rows leaves no grid."""
    if distance.transform is not None:
        return np.zeros(rows.n_columns)
    return column_steps(rows.whole()) if given is None else given


def _checked_ks(ks: Any, n_rows: int) -> list[int]:
    if not isinstance(ks, Iterable):
        raise ValueError(f"ks must list the numbers of clusters to try, as range(1, 21) does; got {ks!r}.")
    if n_rows < 2:
        raise ValueError("Choosing K needs at least 2 rows, to hold one out (n_samples=1).")
    possible = (ks if ks.step > 0 else ks[::-1])[: n_rows + 1] if isinstance(ks, range) else ks
    if len(values := list(islice(possible, _MOST_KS + 1))) > _MOST_KS:
        raise ValueError(f"ks has too many values; the limit is {_MOST_KS:,}. Give its range a step.")
    if not (wanted := sorted({positive_count(k, "Each of ks") for k in values})):
        raise ValueError("ks is empty.")
    return wanted


def _possible_ks(wanted: list[int], most: int, notes: list[str]) -> tuple[list[int], list[int]]:
    """The wanted Ks that can be fitted, and the Ks to try: those, their neighbours, and 1 to measure gains from."""
    if wanted[0] > most:
        raise ValueError(f"The smallest of ks is {wanted[0]}, but a split leaves only {most} rows to fit on.")
    if wanted[-1] > most:
        notes.append(f"K above {most} was not tried: a split leaves only that many rows to fit on.")
    wanted = [k for k in wanted if k <= most]
    step = wanted[-1] - wanted[-2] if len(wanted) > 1 else 1
    beyond = range(wanted[-1], min(wanted[-1] + _LOOK_AHEAD * step, most) + 1, step)
    return wanted, sorted({1, max(wanted[0] - 1, 1), *wanted, *beyond})
