"""Imputing missing cells from similar rows.

A column's mean lies between its states, so rows that are filled with it would form clusters of their own.
"""

from dataclasses import dataclass

import numpy as np

from xpcluster.backend.arrays import HostArray, block_rows, spans
from xpcluster.estimator import (
    FLOAT64,
    Saveable,
    StateCheck,
    saveable,
)
from xpcluster.workflows.auto.cleaning import Cleaned

_LEAST_DONORS, _MOST_DONORS, _NEIGHBORS, _TRIAL_ROWS = 10, 200, 5, 1000
_MOST_VARIANCE_LEFT = 0.5  # among similar rows, as a share of the column's


@saveable
@dataclass
class Imputer(Saveable):
    prototypes: HostArray  # (m, d), scaled; each is the median of a few similar rows, column by column
    is_imputed: HostArray  # (d,); the other columns keep their mean

    @staticmethod
    def fit(cleaned: Cleaned) -> "Imputer | None":
        """None if no column with gaps follows the others, because a similar row would then only invent values."""
        n_missing, usable = cleaned.by_row[0], np.flatnonzero(~cleaned.is_blank)
        if not n_missing.any() or len(usable) < _LEAST_DONORS:
            return None
        most_missing = np.partition(n_missing[usable], _LEAST_DONORS - 1)[_LEAST_DONORS - 1]
        donors = cleaned.matrix[_some(usable[n_missing[usable] <= most_missing], _MOST_DONORS)].astype(np.float64)

        trial = _some(np.flatnonzero(n_missing), _TRIAL_ROWS)
        is_missing = np.isnan(cleaned.cells.rows(trial).dense())
        similar = _nearest(cleaned.matrix[trial], is_missing, donors, _NEIGHBORS)
        disagreement = np.zeros(donors.shape[1])
        for neighbors, is_gap in zip(similar, is_missing, strict=True):
            disagreement[is_gap] += donors[neighbors][:, is_gap].var(axis=0, ddof=1)
        is_imputed = disagreement < _MOST_VARIANCE_LEFT * donors.var(axis=0) * is_missing.sum(axis=0)
        if not is_imputed.any():
            return None
        similar = _nearest(donors, np.zeros(donors.shape, bool), donors, _NEIGHBORS)
        return Imputer(np.median(donors[similar], axis=1), is_imputed)

    def validate_state(self, check: StateCheck) -> None:
        d = check.array("prototypes", FLOAT64, None, None).shape[1]
        check.array("is_imputed", ("bool",), d)

    def fill(self, cleaned: Cleaned) -> None:
        """Changes the cleaned matrix in place."""
        matrix, with_gaps = cleaned.matrix, np.flatnonzero(cleaned.by_row[0])
        for span in spans(len(with_gaps), block_rows(matrix, max(self.prototypes.shape))):
            rows = with_gaps[span]
            values, is_missing = matrix[rows], np.isnan(cleaned.cells.rows(rows).dense())
            nearest = _nearest(values, is_missing, self.prototypes, 1)[:, 0]
            matrix[rows] = np.where(is_missing & self.is_imputed, self.prototypes[nearest], values)


def _some(rows: HostArray, most: int) -> HostArray:
    """The draw is fixed. Evenly spaced rows could all fall in one state of a cycle."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _nearest(rows: HostArray, is_missing: HostArray, candidates: HostArray, count: int) -> HostArray:
    """The numbers of each row's nearest candidates, by Euclidean distance in the columns that it has."""
    origin = candidates.mean(axis=0)
    candidates, is_present = candidates - origin, (~is_missing).astype(np.float64)
    scores = is_present @ (candidates**2).T - 2 * ((rows - origin) * is_present) @ candidates.T
    return scores.argmin(axis=1, keepdims=True) if count == 1 else np.argsort(scores, axis=1, kind="stable")[:, :count]
