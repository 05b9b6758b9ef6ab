"""The monitor step: which rows are unlike the fitted ones."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable
from xpcluster.workflows.auto.projection import Projected

_LEAST_RESIDUAL = 1e-5  # As a share of the total variance. Anything less is rounding.
_ENOUGH_COMPLETE_ROWS = 100
_PRIOR_ROWS = 5  # A cluster's mean is taken as if it also had so many average rows, which steadies a small one.


class Evidence(NamedTuple):
    """What the monitor is told. The vectors are on the host, with an entry for each of `rows`."""

    rows: Projected
    labels: HostArray
    distances: HostArray  # From each row's own cluster.
    residuals: HostArray  # The squared length of what the projection discards.
    has_outlier: HostArray

    @staticmethod
    def of(rows: Projected, labels: HostArray, distances: HostArray, has_outlier: HostArray) -> "Evidence":
        return Evidence(rows, labels, distances, rows.projection.residuals(rows.matrix, rows.scores), has_outlier)


@saveable
@dataclass
class Monitor(Saveable):
    """A row is novel if, for its cluster, it is far from the centre or far from the principal components.

    So is a row that holds an outlier, and one that the clusterer takes for noise.
    """

    distance_limits: HostArray  # One for each cluster.
    residual_limits: HostArray
    allows_for_gaps: bool  # A model of format 1 or 2 does not. It measures the row that it filled with means.

    @staticmethod
    def fit(evidence: Evidence, k: int, rate: float) -> "Monitor":
        """Sets the limits so that about `rate` of new rows like these exceed one."""
        matrix, _, gaps, projection = evidence.rows
        counted = evidence.labels >= 0
        if np.count_nonzero(counted & (gaps.counts == 0)) >= _ENOUGH_COMPLETE_ROWS:
            counted &= gaps.counts == 0
        labels = evidence.labels[counted]
        residuals = (projection.held_out_residuals(matrix, evidence.residuals) / (1 - gaps.shares))[counted]
        residual_limits = np.full(k, np.inf)
        if residuals.any():
            rate /= 2  # The two tests share it.
            least = _LEAST_RESIDUAL * projection.total_variance()
            residual_limits = np.maximum(_limits(np.maximum(residuals, 0), labels, k, rate), least)
        # A fitted row has drawn its centre toward itself, and a new row has not.
        sizes = np.bincount(evidence.labels[evidence.labels >= 0], minlength=k)
        distances = evidence.distances[counted] * (sizes / np.maximum(sizes - 1, 1))[labels]
        return Monitor(_limits(distances, labels, k, rate), residual_limits, True)

    def apply(self, evidence: Evidence) -> dict[str, HostArray]:
        """The monitor's columns of `rows_`."""
        labels, residuals = evidence.labels, evidence.residuals
        if self.allows_for_gaps:
            residuals = residuals / (1 - evidence.rows.gaps.shares)  # Missing readings add nothing to a residual.
        # A fitted row lies exactly at each limit, and rounding must not decide whether it is novel.
        is_far = evidence.distances > self.distance_limits[labels] * (1 + 1e-9)
        is_off_axes = residuals > self.residual_limits[labels] * (1 + 1e-9)
        return {"novel": is_far | is_off_axes | evidence.has_outlier | (labels < 0)}

    @property
    def n_clusters(self) -> int:
        return len(self.distance_limits)

    def validate_state(self, check: StateCheck) -> None:
        k = len(check.array("distance_limits", FLOAT64, None, finite=False))
        check.array("residual_limits", FLOAT64, k, finite=False)
        check.of_type("allows_for_gaps", bool)


def _limits(values: HostArray, labels: HostArray, k: int, rate: float) -> HostArray:
    """Each cluster's mean value times one common factor, chosen so that `rate` of all rows exceed their limit."""
    means = (np.bincount(labels, values, k) + _PRIOR_ROWS * values.mean()) / (
        np.bincount(labels, None, k) + _PRIOR_ROWS
    )
    return means * np.quantile(values / np.maximum(means[labels], 1e-300), 1 - rate, method="higher")
