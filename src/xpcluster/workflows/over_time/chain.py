"""The model of states: a mean for each, one variance for all, and one cost for every switch."""

from dataclasses import dataclass, replace

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, to_host
from xpcluster.engine.protocols import Engine
from xpcluster.engine.protocols.sequences import Chain
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable
from xpcluster.states.lengths import first_row_marks
from xpcluster.workflows.over_time.framing import Frames
from xpcluster.workflows.over_time.runs import Runs, without_short_runs
from xpcluster.workflows.over_time.space import Points


@saveable
@dataclass
class StateChain(Saveable):
    """A hidden Markov model with spherical Gaussians. Costs are negative log-likelihoods, in nats."""

    means: HostArray
    precision: float  # A point costs half of this times its squared distance from the state's mean.
    switch_cost: float
    feature_means: HostArray  # Of the centred features, by which frames that lack some are judged.

    def with_states(self, kept: HostArray) -> "StateChain":
        return replace(self, means=self.means[kept], feature_means=self.feature_means[kept])

    def residuals(self, engine: Engine, points: Points, path: HostArray) -> Array:
        """Each point less the mean of the state that `path` gives it."""
        if points.outages is None:
            return points.values - engine.take(Place.of(points.values).put(self.means), path)
        return points.values - points.outages.expected_points(engine, self.feature_means, path)

    def completed(self, engine: Engine, points: Points, path: HostArray) -> Array:
        """The points as they would be if each missing feature were at the mean of its frame's state."""
        if points.outages is None:
            return points.values
        return engine.take(Place.of(points.values).put(self.means), path) + self.residuals(engine, points, path)

    def best_path(self, engine: Engine, points: Points, frames: Frames, min_rows: int | None) -> HostArray:
        """The state of each point on the cheapest path, once runs of fewer than `min_rows` rows have been removed."""
        path = to_host(engine.viterbi(*self._problem(engine, points, frames)))
        return (
            path if min_rows is None else without_short_runs(Runs.of(path, frames), min_rows, self.means).path(frames)
        )

    def posteriors(self, engine: Engine, points: Points, frames: Frames, path: HostArray) -> HostArray:
        """For each point, the probability of the state that `path` gives it."""
        place = Place.of(points.values)
        shares = engine.forward_backward(*self._problem(engine, points, frames)).shares
        cells = place.put(np.arange(len(path)) * len(self.means) + path)
        return np.minimum(to_host(place.xp.take(place.xp.reshape(shares, (-1,)), cells)), 1)

    def validate_state(self, check: StateCheck) -> None:
        check.array("feature_means", FLOAT64, len(check.array("means", FLOAT64, None, None)), None)
        for name in ("precision", "switch_cost"):
            check.require(name, 0 <= check.of_type(name, float) < np.inf)

    def without_glitches(self, engine: Engine, points: Points, frames: Frames, path: HostArray) -> HostArray:
        """A row that is far from every state is still far nearer to one of them, which can pay for two switches.

        So a single row interrupts an episode only if it is nearer to its state than half the gap between the two.
        """
        if frames.window > 1:
            return path
        is_first = first_row_marks(frames.counts, len(path))
        is_single = (path[:-2] == path[2:]) & (path[1:-1] != path[2:]) & ~is_first[1:-1] & ~is_first[2:]
        if not len(rows := np.flatnonzero(is_single) + 1):
            return path
        own, around = self.means[path[rows]], self.means[path[rows - 1]]
        misfits = np.linalg.norm(to_host(engine.take(self.completed(engine, points, path), rows)) - own, axis=1)
        glitches = rows[misfits > np.linalg.norm(own - around, axis=1) / 2]
        result = path.copy()
        result[glitches] = path[glitches - 1]
        return result

    def _problem(self, engine: Engine, points: Points, frames: Frames) -> tuple[Array, HostArray, Chain]:
        """The arguments of the engine's passes over time."""
        place = Place.of(points.values)
        k, d = self.means.shape
        if points.outages is None:
            # The log-densities lack a term that is the same for all states, which leaves them linear in the points.
            slopes = np.ascontiguousarray(self.precision * self.means.T)
            offsets = -self.precision / 2 * np.sum(self.means**2, axis=1)
            scores = engine.project(points.values, place.put(np.zeros(d)), place.put(slopes), place.put(offsets))
        else:
            scores = -self.precision / 2 * points.outages.squared_distances(engine, points.values, self.feature_means)
        if points.weights is not None:
            scores = scores * points.weights[:, None]
        log_stay = -np.log1p((k - 1) * np.exp(-self.switch_cost))
        chain = Chain(np.full(k, -np.log(k)), log_stay - self.switch_cost * (1 - np.eye(k)))
        return scores, first_row_marks(frames.counts, len(frames.starts)), chain
