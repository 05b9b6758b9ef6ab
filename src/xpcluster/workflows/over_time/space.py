"""The space in which states are sought. It stresses what lasts, and plays down what changes from moment to moment."""

from dataclasses import dataclass

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, fill_where, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocols import Engine
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable
from xpcluster.signals.dropouts import interpolated
from xpcluster.signals.timeline import positions_within

_KEPT_VARIANCE = 0.95
_LEAST_PERSISTENCE = 0.05
_NEGLIGIBLE = 1e-12


@saveable
@dataclass
class StateSpace(Saveable):
    """A linear map of the features, after which their variances add up to 1."""

    mean: HostArray
    axes: HostArray
    n_dimensions: float  # How many independent directions the noise has, in effect.

    @staticmethod
    def learn(engine: Engine, features: Array, lengths: HostArray, lag: int) -> "StateSpace":
        """Rows of features that are `lag` apart share no samples, so their difference shows the noise."""
        place = Place.of(features)
        features = _filled(features, lengths, None)
        count, mean, scatter, _ = engine.scatter(features, precise=True)
        mean = to_host(mean)
        covariance = to_host(scatter) / count
        noise = covariance
        later = np.flatnonzero(positions_within(lengths) >= lag)
        if len(later):
            changes = engine.take(features, later) - engine.take(features, later - lag)
            noise = to_host(engine.gram(place.xp.matrix_transpose(changes))) / (2 * len(later))
        require_finite(float(covariance.max()))

        deviations = np.sqrt(np.diag(covariance))
        varies = deviations > _NEGLIGIBLE * np.abs(mean)
        if not varies.any():
            return StateSpace(mean, np.zeros((len(mean), 1)), 1.0)
        with engine.steady_algebra():
            axes, n_dimensions = _axes(covariance, noise, np.where(varies, deviations, np.inf))
        return StateSpace(mean, axes, n_dimensions)

    def transform(self, engine: Engine, features: Array, lengths: HostArray) -> Array:
        place = Place.of(features)
        return engine.project(_filled(features, lengths, self.mean), place.put(self.mean), place.put(self.axes))

    def validate_state(self, check: StateCheck) -> None:
        check.array("axes", FLOAT64, len(check.array("mean", FLOAT64, None)), None)
        check.require("n_dimensions", 0 < check.of_type("n_dimensions", float) < np.inf)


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


def _filled(features: Array, lengths: HostArray, mean: HostArray | None) -> Array:
    """Missing features are interpolated in time. One that a whole stretch lacks gets the mean."""
    place = Place.of(features)
    xp = place.xp
    if not bool(xp.any(xp.isnan(features))):
        return features
    features = interpolated(features, lengths)
    is_missing = xp.isnan(features)
    if mean is None:
        counts = to_host(xp.sum(xp.astype(~is_missing, xp.int64), axis=0))
        mean = to_host(xp.sum(fill_where(features, is_missing, 0.0), axis=0)) / np.maximum(counts, 1)
    return xp.where(is_missing, place.put(mean), features)
