"""The space in which states are sought. It stresses what lasts, and plays down what changes from moment to moment."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HOST, Array, HostArray, Place, fill_where, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocols import Engine
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable
from xpcluster.rows import Rows
from xpcluster.rows.partition import Partition
from xpcluster.runtime.blas import blas
from xpcluster.runtime.memory import require_memory
from xpcluster.signals.dropouts import interpolated, noise_between_readings
from xpcluster.signals.timeline import GAP_STEPS, positions_within
from xpcluster.workflows.over_time.outages import Outages

_KEPT_VARIANCE = 0.95
_LEAST_PERSISTENCE = 0.05
_NEGLIGIBLE = 1e-12
_MATRICES = 10


class Points(NamedTuple):
    """A point for each frame."""

    values: Array
    weights: Array | None  # 0 for a frame without any reading, and otherwise 1. None if there is no such frame.
    outages: Outages | None = None  # If there are any, `values` come from only the features that each frame has.


@saveable
@dataclass
class StateSpace(Saveable):
    """A linear map of the features, after which their variances add up to 1."""

    mean: HostArray
    axes: HostArray
    n_dimensions: float  # How many independent directions the noise has, in effect.
    least_variance: float  # The part of the variance that stands for the features' resolutions.

    @staticmethod
    def learn(engine: Engine, features: Array, lengths: HostArray, lag: int, resolutions: HostArray) -> "StateSpace":
        """Rows of features that are `lag` apart share no samples, so their difference shows the noise.

        Each feature's resolution counts as further noise, so that a far smaller difference makes no state.
        """
        place = Place.of(features)
        if bool(place.xp.all(place.xp.isnan(features))):
            raise ValueError("X has too few readings to find states in: every row or window is missing (NaN).")
        given = features
        features = _filled(features, lengths)
        count, mean, scatter, _ = engine.scatter(features, precise=True)
        mean = to_host(mean)
        covariance = to_host(scatter) / count
        noise = covariance
        later = np.flatnonzero(positions_within(lengths) >= lag)
        if len(later):
            changes = engine.take(features, later) - engine.take(features, later - lag)
            noise = to_host(engine.gram(place.xp.matrix_transpose(changes))) / (2 * len(later))
        require_finite(float(covariance.max()))
        if features is not given:
            # Interpolation hides the noise of a slow sensor, whose every wiggle would then pass for a state.
            hidden = np.diag(np.maximum(noise_between_readings(given) - np.diag(noise), 0))
            covariance = covariance + hidden / 3  # A line between two readings keeps 2/3 of their variance.
            noise = noise + hidden

        varies = np.sqrt(np.diag(covariance)) > _NEGLIGIBLE * np.abs(mean)
        if not varies.any():
            return StateSpace(mean, np.zeros((len(mean), 1)), 1.0, 0.0)
        blur = np.diag(resolutions**2)
        deviations = np.where(varies, np.sqrt(np.diag(covariance + blur)), np.inf)
        with blas.one_thread():
            axes, n_dimensions = _axes(covariance + blur, noise + blur, deviations)
        return StateSpace(mean, axes, n_dimensions, float(np.sum((resolutions[:, None] * axes) ** 2)))

    def transform(self, engine: Engine, features: Array, lengths: HostArray) -> Points:
        place = Place.of(features)
        xp = place.xp
        mean = place.put(self.mean)
        axes = place.put(self.axes)
        is_missing = xp.isnan(features)
        if not bool(xp.any(is_missing)):
            return Points(engine.project(features, mean, axes), None)
        is_blank = xp.all(is_missing, axis=1)
        weights = xp.astype(~is_blank, xp.float64) if bool(xp.any(is_blank)) else None

        features = interpolated(features, lengths, GAP_STEPS)
        is_missing = xp.isnan(features)
        features = xp.where(is_missing, mean, features)
        values = engine.project(features, mean, axes)
        if not bool(xp.any(is_missing & ~is_blank[:, None])):
            return Points(values, weights)
        is_missing = is_missing | is_blank[:, None]
        centered = fill_where(features - mean, is_missing, 0.0)
        values = fill_where(values, is_blank[:, None], 0.0)
        return Points(values, weights, Outages.of(centered, is_missing, self.axes))

    def feature_means(
        self, engine: Engine, features: Array, lengths: HostArray, points: Points, path: HostArray
    ) -> HostArray:
        """Each state's mean of each centred feature, for points that have no outages."""
        rows = Rows([_filled(features, lengths)], engine, points.weights)
        return to_host(Partition.of(rows, path, int(path.max()) + 1).means) - self.mean

    def validate_state(self, check: StateCheck) -> None:
        check.of_type("least_variance", float)
        check.array("axes", FLOAT64, len(check.array("mean", FLOAT64, None)), None)
        check.require("n_dimensions", 0 < check.of_type("n_dimensions", float) < np.inf)


def require_memory_for_axes(n_features: int) -> None:
    """Learning the space takes several square matrices on the host."""
    purpose = f"Finding states over time in {n_features:,} features"
    require_memory(HOST, 8 * _MATRICES * n_features**2, purpose, "Use fewer columns, or no windows (window=None).")


def _axes(covariance: HostArray, noise: HostArray, deviations: HostArray) -> tuple[HostArray, float]:
    """The map from centred features, and the effective number of dimensions of the noise after it."""
    # Each feature is standardised, and then weighted by its correlation with itself one lag later.
    persistence = np.maximum(1 - np.diag(noise) / deviations**2, _LEAST_PERSISTENCE)
    weights = persistence / deviations
    variances, components = np.linalg.eigh(covariance * weights * weights[:, None])
    n_kept = np.searchsorted(np.cumsum(variances[::-1]), _KEPT_VARIANCE * variances.sum()) + 1
    axes = weights[:, None] * components[:, -n_kept:]

    # Noisy directions are shrunk. Adding the mean noise keeps a quiet direction from outweighing all the others.
    noises, directions = np.linalg.eigh(axes.T @ noise @ axes)
    noises = np.maximum(noises, _NEGLIGIBLE * variances.sum())
    scales = noises + noises.mean()
    axes = axes @ directions / np.sqrt(scales)
    remaining = noises / scales
    return axes / np.sqrt(np.trace(axes.T @ covariance @ axes)), float(remaining.sum() ** 2 / (remaining**2).sum())


def _filled(features: Array, lengths: HostArray) -> Array:
    """Missing features are interpolated in time. One that a whole stretch lacks gets the mean."""
    place = Place.of(features)
    xp = place.xp
    if not bool(xp.any(xp.isnan(features))):
        return features
    features = interpolated(features, lengths)
    is_missing = xp.isnan(features)
    counts = to_host(xp.sum(xp.astype(~is_missing, xp.int64), axis=0))
    mean = to_host(xp.sum(fill_where(features, is_missing, 0.0), axis=0)) / np.maximum(counts, 1)
    return xp.where(is_missing, place.put(mean), features)
