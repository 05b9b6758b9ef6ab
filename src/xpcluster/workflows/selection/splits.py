"""Which rows the choice of K uses, and how they are split into training rows and held-out rows."""

from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import PredefinedSplit

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.distances import Distance
from xpcluster.distances.built_in import EUCLIDEAN
from xpcluster.rows import Rows, measuring

_REPEATS_OF_A_SHARE = 3
_MOST_OUTLIERS = 4
_OUTLIER_FACTOR = 10.0  # times as far from the middle as any other row


class Split(NamedTuple):
    """Row numbers, in rising order."""

    train: HostArray
    test: HostArray


def rows_to_use(rows: Rows, distance: Distance, most: int, rng: np.random.Generator, notes: list[str]) -> HostArray:
    """The numbers of at most so many rows. `notes` gains a sentence if any are left out."""
    used = np.arange(min(rows.n_rows, most))
    if rows.n_rows > most:
        used = np.sort(rng.choice(rows.n_rows, most, replace=False))
        notes.append(f"K was chosen on a random sample of {most:,} of the {rows.n_rows:,} rows.")
    if len(used) <= 20 * _MOST_OUTLIERS:
        return used
    is_outlier = _extreme_outliers(measuring.transformed_rows(rows.subset(used), distance))
    if is_outlier.any():
        notes.append(f"Left out of the choice, as far beyond all others: row {', '.join(map(str, used[is_outlier]))}.")
    return used[~is_outlier]


def _extreme_outliers(rows: Rows) -> HostArray:
    """No fit could foresee such a row when it is held out, and its error would drown all the others."""
    few = to_host(rows.take(np.arange(0, rows.n_rows, rows.n_rows // 64)))
    middle = rows.place.put(np.median(few, axis=0)[None, :])
    distances = to_host(rows.engine.closest(EUCLIDEAN, rows.whole(), middle)[1])
    return distances > _OUTLIER_FACTOR * (np.sort(distances)[-_MOST_OUTLIERS - 1] or np.inf)


def make_splits(cv: Any, n_rows: int, groups: HostArray | None, rng: np.random.Generator) -> list[Split]:
    """Rows of one group are held out together."""
    units = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    if units.max() < 1:
        raise ValueError("groups must have at least 2 different values, to hold one out.")
    is_splitter = hasattr(cv, "split") and not isinstance(cv, str)
    splitters = [cv] if is_splitter else _random_splitters(cv, units, rng)
    pairs = (
        pair for splitter in splitters for pair in splitter.split(units[:, None], None, groups if is_splitter else None)
    )
    splits = [Split(np.sort(train), np.sort(test)) for train, test in pairs]
    if len(splits) < 2:
        raise ValueError("cv must give at least 2 splits, or the scores would have no spread.")
    return splits


def _random_splitters(cv: Any, units: HostArray, rng: np.random.Generator) -> list[PredefinedSplit]:
    """`KFold` and `ShuffleSplit` cannot draw from a `Generator`, so the folds are drawn here."""
    n_units = int(units.max()) + 1
    if isinstance(cv, Integral) and int(cv) >= 2:
        return [PredefinedSplit(rng.permutation(n_units)[units] % int(cv))]
    if isinstance(cv, Real) and 0 < float(cv) < 1:
        n_held = min(max(round(float(cv) * n_units), 1), n_units - 1)
        draws = (rng.permutation(n_units)[units] for _ in range(_REPEATS_OF_A_SHARE))
        return [PredefinedSplit(np.where(draw < n_held, 0, -1)) for draw in draws]
    raise ValueError(f"cv must be a number of folds (2 or more), a share between 0 and 1, or a splitter; got {cv!r}.")
