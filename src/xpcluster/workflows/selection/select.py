"""`select_k`."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.backend.checks import as_generator, positive_count
from xpcluster.distances import Distance
from xpcluster.distances.built_in import EUCLIDEAN
from xpcluster.estimator import PathOverK
from xpcluster.kmeans.estimator import KMeans
from xpcluster.metrics.labels import ranked
from xpcluster.rows import Rows, as_rows, measuring, open_rows, retrying
from xpcluster.runtime.progress import Progress
from xpcluster.workflows.selection.paths import with_clusters
from xpcluster.workflows.selection.scoring import SILHOUETTE_ROWS, Split, run_trials
from xpcluster.workflows.selection.verdict import CRITERIA, Selection, judge

_REPEATS_OF_A_SHARE = 3
_LOOK_AHEAD, _MOST_KS = 2, 1000
_SAMPLE_BYTES_PER_VALUE = 48  # The sample, its splits, and what a tree of them holds.
_MOST_WILD, _WILD = 4, 10.0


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
    backend: str = "auto",
    progress: bool | str = "auto",
) -> Selection:
    """Raise K step by step, judge each on rows held out from its fit, and fit the best on all rows.

    Parameters
    ----------
    X : array of shape (N, d)
    ks : whole numbers, default=range(1, 21)
        Those that the rows are too few for are left out.
    criterion : str, default="auto"
        "auto" is "gap": how much more the held-out error falls than it does on structureless rows of the same
        spread. Or "silhouette", "calinski_harabasz", "davies_bouldin", "scatter_ratio" or "stability".
    estimator : KMeans (default), GradientKMeans, AgglomerativeClustering or DivisiveClustering
    cv : int, float or scikit-learn splitter, default=5
        A number of folds, or the share of rows to hold out (in each of three random splits).
    groups : array of shape (N,), optional
        Rows of one group, such as a subject or a machine, are held out together.
    max_rows : int or None, default=20000
        More rows than this are sampled for the choice.
    random_state, backend, progress
        As for `KMeans`. Unless left at their defaults, the first two replace the estimator's.
    """
    criterion, estimator = "gap" if criterion == "auto" else criterion, KMeans() if estimator is None else estimator
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be 'auto' or one of {', '.join(map(repr, CRITERIA))}; got {criterion!r}.")
    if not isinstance(estimator, PathOverK) or (cost := estimator.held_out_distance()) is None:
        raise ValueError(f"estimator must be xpcluster's own clusterer, with a distance; got {estimator!r}.")
    matrix = as_rows(X)
    wanted, backend = (
        _checked_ks(ks, matrix.shape[0]),
        getattr(estimator, "backend", backend) if backend == "auto" else backend,
    )
    seed = getattr(estimator, "random_state", None) if random_state is None else random_state
    rng, count = as_generator(seed), matrix.shape[0] if max_rows is None else positive_count(max_rows, "max_rows")
    share = min(count / matrix.shape[0], 1)
    work = measuring.workload(cost, 500 * len(wanted) * share, _SAMPLE_BYTES_PER_VALUE * share)

    @retrying
    def choose() -> Selection:
        notes: list[str] = []
        with Progress(progress) as bar, open_rows(matrix, None, backend, work) as rows:
            distance = measuring.fitted_distance(rows, cost)
            used = _rows_to_use(rows, distance, count, rng, notes)
            units = None if groups is None else ranked(groups, rows.n_rows, "groups")[1][used]
            splits = _splits(cv, len(used), units, rng)
            possible, tried = _possible_ks(wanted, min(len(train) for train, _ in splits), notes)
            trials = run_trials(rows.subset(used), estimator, distance, splits, tried, rng, bar)
            selection = judge(trials, np.array(tried), np.isin(tried, possible), criterion)
        if max(len(test) for _, test in splits) > SILHOUETTE_ROWS:
            notes.append(f"Silhouettes and stability come from {SILHOUETTE_ROWS:,} sampled rows in each split.")
        return replace(selection, n_rows_used=len(used), notes=selection.notes + notes)

    selection = choose()
    model = with_clusters(estimator, selection.best_k, backend, seed).set_params(progress=progress).fit(X)
    return replace(selection, model=model)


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
    """Those that can be fitted; and the same with 1, which gains are measured from, and a few beyond."""
    if wanted[0] > most:
        raise ValueError(f"The smallest of ks is {wanted[0]}, but a split leaves only {most} rows to fit on.")
    if wanted[-1] > most:
        notes.append(f"K above {most} was not tried: a split leaves only that many rows to fit on.")
    wanted = [k for k in wanted if k <= most]
    step = wanted[-1] - wanted[-2] if len(wanted) > 1 else 1
    beyond = range(wanted[-1], min(wanted[-1] + _LOOK_AHEAD * step, most) + 1, step)
    return wanted, sorted({1, max(wanted[0] - 1, 1), *wanted, *beyond})


def _rows_to_use(rows: Rows, cost: Distance, count: int, rng: np.random.Generator, notes: list[str]) -> HostArray:
    used = np.arange(min(rows.n_rows, count))
    if rows.n_rows > count:
        used = np.sort(rng.choice(rows.n_rows, count, replace=False))
        notes.append(f"K was chosen on a random sample of {count:,} of the {rows.n_rows:,} rows.")
    if len(used) > 20 * _MOST_WILD:
        # No fit could foresee a lone wild row, and its error would drown all others.
        transformed = measuring.transformed_rows(rows.subset(used), cost)
        middle = rows.place.put(
            np.median(to_host(transformed.take(np.arange(0, len(used), len(used) // 64))), axis=0)[None, :]
        )
        reach = to_host(rows.engine.closest(EUCLIDEAN, transformed.whole(), middle)[1])
        is_wild = reach > _WILD * (np.sort(reach)[-_MOST_WILD - 1] or np.inf)
        if is_wild.any():
            notes.append(f"Left out of the choice, as far beyond all others: row {', '.join(map(str, used[is_wild]))}.")
        used = used[~is_wild]
    return used


def _splits(cv: Any, n: int, groups: HostArray | None, rng: np.random.Generator) -> list[Split]:
    units = np.arange(n) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_units = int(units.max()) + 1
    if n_units < 2:
        raise ValueError("groups must have at least 2 different values, to hold one out.")
    if hasattr(cv, "split"):
        splits = [(np.sort(train), np.sort(test)) for train, test in cv.split(units[:, None], None, groups)]
        if len(splits) < 2:
            raise ValueError("cv must give at least 2 splits, or the scores would have no spread.")
        return splits
    if isinstance(cv, Integral) and int(cv) >= 2:
        folds = rng.permutation(n_units) % min(int(cv), n_units)
        held = [folds == fold for fold in range(folds.max() + 1)]
    elif isinstance(cv, Real) and 0 < float(cv) < 1:
        count = min(max(round(float(cv) * n_units), 1), n_units - 1)
        held = [rng.permutation(n_units) < count for _ in range(_REPEATS_OF_A_SHARE)]
    else:
        raise ValueError(
            f"cv must be a number of folds (2 or more), a share between 0 and 1, or a splitter; got {cv!r}."
        )
    return [(np.flatnonzero(~marks[units]), np.flatnonzero(marks[units])) for marks in held]
