"""Ways to move the centres, given their clusters' gradients. The centres lie among the transformed rows."""

from typing import Protocol

from xpcluster.backend.arrays import Array, as_float64, namespace
from xpcluster.backend.checks import NotFiniteError
from xpcluster.distances import Distance
from xpcluster.distances.distance import UndefinedDistanceError
from xpcluster.distances.maths import maximum, minimum
from xpcluster.engine.protocols.assignment import Clusters, Sums
from xpcluster.kmeans.gradient.scales import Scales
from xpcluster.rows.tracker import RowTracker

_MOST_GROWTH = 4.0
_PATIENCE = 10
_TINY = 1e-307  # Added to weights, so that an empty cluster divides 0 by this and not by 0.


class Optimizer(Protocol):
    never_rises: bool

    def step(self, clusters: Clusters, tracker: RowTracker, tol: float) -> tuple[Array, bool]:
        """The next centres, and whether they have come to rest."""

    def batch_step(self, centers: Array, sums: Sums, seen: Array) -> Array:
        """`sums` are those of a few rows; `seen` is the weight that each centre stands for, theirs included."""

    def as_rows(self, centers: Array) -> Array:
        """The centres in the data's own columns."""


class _OnTransformed:
    never_rises = True

    def __init__(self, distance: Distance) -> None:
        self._distance = distance

    def as_rows(self, centers: Array) -> Array:
        return self._distance.restored(centers)

    def _moved(self, centers: Array, steps: Array) -> Array:
        xp, old = namespace(centers), as_float64(centers)
        # Where a centre falls by many powers of ten, the difference keeps no digits: get there in stages.
        new = xp.maximum(old - steps, old * 1e-9) if self._distance.needs_positive_centers else old - steps
        if self._distance.transform is not None:
            new = self._distance.transformed(self._distance.restored(new))
            new = xp.where(xp.isnan(new), old, new)  # Rows whose directions cancel have no mean direction.
        return xp.astype(new, centers.dtype, copy=False)


class Newton(_OnTransformed):
    """Where the slope is linear in the row, dividing by its coefficient lands on the optimum: the mean."""

    def step(self, clusters: Clusters, tracker: RowTracker, tol: float) -> tuple[Array, bool]:
        xp, sums = namespace(clusters.centers), clusters.sums
        centers = self.batch_step(clusters.centers, sums, sums.weights)
        shift = float(xp.sum(self._distance.measure(as_float64(centers), as_float64(clusters.centers))))
        return centers, shift <= tol * clusters.cost / clusters.weight

    def batch_step(self, centers: Array, sums: Sums, seen: Array) -> Array:
        formula = self._distance.formula
        assert formula is not None
        at = as_float64(centers) if self._distance.needs_positive_centers else 1.0
        return self._moved(centers, _per_weight(sums, seen) / (formula.slope(0.0, at, None, formula.p) / at))


class Secant(_OnTransformed):
    """A rate for each coordinate of each centre, set by how its gradient changed over the last step.

    On a smooth cost that is the secant method, and across a kink it is bisection. A centre moves only
    if its cluster's cost does not rise.
    """

    def __init__(self, distance: Distance, scales: Scales) -> None:
        super().__init__(distance)
        self._scales, self._rates = scales, scales.rates
        self._costs: list[float] = []
        self._growth = namespace(scales.rates).full_like(scales.rates, _MOST_GROWTH)

    def step(self, clusters: Clusters, tracker: RowTracker, tol: float) -> tuple[Array, bool]:
        xp, centers, sums = namespace(clusters.centers), clusters.centers, clusters.sums
        gradients, ones = _per_weight(sums, sums.weights), xp.ones_like(self._rates)
        trial = self._moved(centers, self._rates * gradients)
        try:
            probed = tracker.probe(trial)
        except (UndefinedDistanceError, NotFiniteError):  # The step left the function's domain.
            self._rates, self._growth = self._rates / 4, ones
            return centers, False
        is_taken = (probed.costs <= sums.costs)[:, None]
        left = _per_weight(probed, sums.weights) / xp.where(gradients == 0, ones, gradients)
        secants, overshot = 1 / xp.maximum(1 - left, 1 / self._growth), left < 0
        factors = xp.where(is_taken, secants, xp.minimum(secants, xp.where(overshot, ones * 0.5, ones * 0.8)))
        # A step too small to change the stored centre tells nothing. Its rate grows only while the gradient is real.
        pull = abs(gradients) * self._scales.rates / self._scales.spread
        is_idle = (gradients == 0) | ((trial == centers) & (self._rates >= self._scales.rates))
        self._rates = self._rates * xp.where(is_idle, ones, maximum(factors, 0.01))
        self._growth = xp.where(overshot | ~is_taken, ones, minimum(self._growth * 1.25, _MOST_GROWTH))
        is_speeding_up = ~is_idle & (factors >= _MOST_GROWTH) & (pull > tol**0.5)
        at_rest = bool(self._scales.are_at_rest(centers, trial, tol) & ~xp.any(is_speeding_up))
        # Among thousands of kinks, some coordinate is always on the move long after the cost has settled.
        self._costs = [*self._costs[-_PATIENCE:], clusters.cost]
        least_fall = tol / _PATIENCE * min(abs(clusters.cost), self._scales.cost * clusters.weight)
        has_stalled = len(self._costs) > _PATIENCE and self._costs[0] - clusters.cost < least_fall
        return xp.where(is_taken, trial, centers), at_rest or has_stalled

    def batch_step(self, centers: Array, sums: Sums, seen: Array) -> Array:
        return self._moved(centers, _per_weight(sums, seen) * self._scales.rates)


class Textbook:
    """c ← c − rate · gradient / N, in the data's own columns."""

    never_rises = False

    def __init__(
        self, distance: Distance, scales: Scales, start: Array, transformed: Array, rate: float | None
    ) -> None:
        self._distance, self._scales, self._rows, self._transformed = distance, scales, as_float64(start), transformed
        safe = self._safe_rate(scales)
        self.rate = safe if rate is None else rate
        self.pace = min(self.rate / safe, 1.0)  # A small rate makes small steps, so the tolerance shrinks with it.

    def step(self, clusters: Clusters, tracker: RowTracker, tol: float) -> tuple[Array, bool]:
        centers = self.batch_step(clusters.centers, clusters.sums, None)
        return centers, bool(self._scales.are_at_rest(clusters.centers, centers, tol))

    def batch_step(self, centers: Array, sums: Sums, seen: Array) -> Array:
        xp, rows, gradients = namespace(centers), self.as_rows(centers), sums.vectors
        if self._distance.transform is not None:
            gradients = self._distance.transform.pull_back(rows, gradients)
        moved = rows - self.rate * gradients / (xp.sum(sums.weights) + _TINY)
        self._rows = xp.where(moved > 0, moved, rows / 2) if self._distance.needs_positive_centers else moved
        self._transformed = xp.astype(self._distance.transformed(self._rows), centers.dtype)
        return self._transformed

    def as_rows(self, centers: Array) -> Array:
        """Centres that were moved from outside, to repair a cluster, are taken as they are."""
        xp = namespace(centers)
        is_own = xp.all(centers == self._transformed, axis=1, keepdims=True)
        return xp.where(is_own, self._rows, as_float64(self._distance.restored(centers)))

    def _safe_rate(self, scales: Scales) -> float:
        """The rate of the column that needs the smallest, allowing for how much the transform stretches."""
        xp, stretch = namespace(scales.rates), 1.0
        if self._distance.transform is not None:
            stretch = self._distance.transform.greatest_stretch(self._rows)
        return float(xp.min(scales.rates)) / stretch**2


def _per_weight(sums: Sums, weights: Array) -> Array:
    return sums.vectors / (weights + _TINY)[:, None]
