"""How well each part of a recording fits its state, judged on the features of its windows."""

from dataclasses import dataclass

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, block_rows, fill_where, spans, to_host
from xpcluster.engine.protocols.cleaning import Readings
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable
from xpcluster.metrics.silhouette import own_and_nearest_other
from xpcluster.preprocessing.scaler import ROUNDING_NOISE
from xpcluster.workflows.auto.cleaning import Cleaned
from xpcluster.workflows.auto.gaps import Gaps, partial_squares
from xpcluster.workflows.auto.monitoring import Evidence
from xpcluster.workflows.auto.projection import Projected, Projection
from xpcluster.workflows.over_time.estimator import Trace


@saveable
@dataclass
class UsualFeatures(Saveable):
    """The space of the states ignores features that never changed for long. A fault may show in just those."""

    means: HostArray  # Shape (k, features). It is NaN where a state never had the feature.
    scales: HostArray  # Each feature's standard deviation within the states.

    @staticmethod
    def fit(features: Array, labels: HostArray, k: int, backend: str) -> "UsualFeatures":
        counts, means, deviations = Cleaned.without_outliers(Readings.of(features)).moments(labels, k, backend)
        scales = np.sqrt(np.nansum(counts * deviations**2, axis=0) / counts.sum(axis=0))
        varies = scales > ROUNDING_NOISE * np.nan_to_num(np.abs(means)).max(axis=0)
        return UsualFeatures(means, np.where(varies, scales, 1.0))

    def residuals(self, features: Array, labels: HostArray) -> HostArray:
        """Each row's greatest squared standard score in its state, or NaN if it has no feature.

        A fault in one band of one channel would be lost in a mean over all features.
        """
        place = Place.of(features)
        xp, means, scales = place.xp, place.put(self.means), place.put(self.scales)
        result = np.empty(len(labels))
        for span in spans(len(labels), block_rows(features, features.shape[1])):
            scores = (features[span, :] - xp.take(means, place.put(labels[span]), axis=0)) / scales
            result[span] = to_host(xp.max(fill_where(scores * scores, xp.isnan(scores), -1.0), axis=1))
        return np.where(result < 0, np.nan, result)

    def validate_state(self, check: StateCheck) -> None:
        check.array("means", FLOAT64, None, len(check.array("scales", FLOAT64, None)), finite=False)


def state_distances(points: Array, state_means: HostArray) -> HostArray:
    """From each segment's point to each state's mean, in the coordinates that the point has."""
    place = Place.of(points)
    blocks = (points[span, :] for span in spans(points.shape[0], block_rows(points, max(state_means.shape))))
    squares = [to_host(partial_squares(block, place.xp.isnan(block), place.put(state_means))) for block in blocks]
    return np.sqrt(np.concatenate(squares), dtype=np.float64)


def measure(trace: Trace, state_means: HostArray, usual: UsualFeatures) -> tuple[Evidence, HostArray]:
    """What the monitor is told of each segment, and each segment's margin. One without readings has the label −1."""
    points, labels = trace.points, trace.labels[trace.firsts]
    own, other = own_and_nearest_other(state_distances(points, state_means), labels)
    residuals = usual.residuals(trace.features, labels)
    is_blank = np.isnan(residuals)
    own[is_blank] = np.nan
    no_gaps = Gaps(Readings.of(points), np.arange(len(labels)), np.zeros(len(labels), np.intp))
    rows = Projected(points, points, no_gaps, Projection(None))
    evidence = Evidence(rows, np.where(is_blank, -1, labels), own, residuals, np.zeros(len(labels), bool))
    return evidence, np.where(np.isfinite(other), other - own, np.nan)
