"""The imputation step, which gives the projection and the clusterer complete rows to fit on.

A column's mean lies between its states, so rows that were filled with it would form clusters of their own. Here a row
takes the readings of the most similar complete row (hot-deck imputation), and so lies where real rows lie.

Only the fit uses these values, so a model file does not hold this step. Afterwards every row, fitted or new, is judged
on the columns that it has.
"""

from dataclasses import dataclass

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, to_host
from xpcluster.engine.protocols.cleaning import take_rows
from xpcluster.workflows.auto.gaps import Gaps, partial_squares, put_rows

_LEAST_DONORS = 10
_MOST_DONORS = 200
_REACH = 2.0  # In distances from a donor to the next one.
_LEAST_REACH = 0.1  # In standard deviations of a column. It matters where donors repeat each other.


@dataclass
class Imputer:
    donors: HostArray  # Shape (m, d): scaled rows with no gaps.
    reach: float  # A row that is farther than this from every donor is of another kind, and keeps the column means.

    @staticmethod
    def fit(matrix: Array, gaps: Gaps) -> "Imputer":
        """The donors are a sample of the most complete rows. `matrix` has column means in its gaps."""
        rank = min(_LEAST_DONORS, len(gaps.counts)) - 1
        rows = np.flatnonzero(gaps.counts <= np.partition(gaps.counts, rank)[rank])
        if len(rows) > _MOST_DONORS:
            # The draw is fixed. Evenly spaced rows could all fall in one state of a cycle.
            rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_DONORS, replace=False))
        donors = to_host(take_rows(matrix, rows)).astype(np.float64)
        is_missing = to_host(gaps.mask(rows))
        squares = partial_squares(donors, is_missing, donors)
        np.fill_diagonal(squares, np.inf)
        # Donors that lack readings take them from each other.
        for j in np.flatnonzero(is_missing.any(axis=0) & ~is_missing.all(axis=0)):
            lacking, having = np.flatnonzero(is_missing[:, j]), np.flatnonzero(~is_missing[:, j])
            donors[lacking, j] = donors[having[squares[np.ix_(lacking, having)].argmin(axis=1)], j]
        spacing = np.sqrt(np.quantile(squares.min(axis=1), 0.95, method="lower"))
        return Imputer(donors, float(max(_REACH * spacing, _LEAST_REACH * np.sqrt(donors.var(axis=0).mean()))))

    def apply(self, matrix: Array, gaps: Gaps) -> None:
        """Overwrites the entries of `matrix` whose readings are missing."""
        place = Place.of(matrix)
        xp, donors = place.xp, place.put(self.donors)
        for positions, is_missing in gaps.blocks(len(self.donors)):
            rows = as_float64(take_rows(matrix, positions))
            squares = partial_squares(rows, is_missing, donors)
            has_donor = xp.min(squares, axis=1, keepdims=True) <= self.reach * self.reach
            nearest = xp.take(donors, xp.argmin(squares, axis=1), axis=0)
            put_rows(matrix, positions, xp.where(is_missing & has_donor, nearest, rows))
