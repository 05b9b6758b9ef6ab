"""How far from its cluster a row may lie, by the model's own measure of distance."""

from dataclasses import dataclass

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable
from xpcluster.workflows.auto.projection import Projected
from xpcluster.workflows.monitoring.novelty import limits_for

_MARGIN = 1.15  # With it, these limits add few false flags to those of the monitor.


@saveable
@dataclass
class DistanceLimits(Saveable):
    """The monitor takes each cluster for one Gaussian. These limits serve clusters that are curved or heavy-tailed.

    A model of format 1 or 2 has no monitor. It has tighter limits, and others for what the projection discards.
    """

    distances: HostArray  # One for each cluster.
    residuals: HostArray | None

    @staticmethod
    def fit(distances: HostArray, labels: HostArray, k: int, rate: float) -> "DistanceLimits":
        distances, labels = distances[labels >= 0], labels[labels >= 0]
        # A fitted row has drawn its centre toward itself, and a new row has not.
        sizes = np.bincount(labels, minlength=k)
        distances = distances * (sizes / np.maximum(sizes - 1, 1))[labels]
        limits = np.maximum(limits_for(distances, labels, k, rate), np.quantile(distances, 1 - rate))
        return DistanceLimits(_MARGIN * limits, None)

    def ratios(self, rows: Projected, labels: HostArray, distances: HostArray) -> HostArray:
        """Each row's distance as a multiple of its limit."""
        ratios = distances / self.distances[labels]
        if self.residuals is not None:
            ratios = np.fmax(ratios, rows.projection.residuals(rows.matrix, rows.scores) / self.residuals[labels])
        return np.where((labels >= 0) & (ratios > 0), ratios, 0)

    def validate_state(self, check: StateCheck) -> None:
        k = len(check.array("distances", FLOAT64, None, finite=False))
        if self.residuals is not None:
            check.array("residuals", FLOAT64, k, finite=False)
