"""Finding the states, their number, and the cost of a switch."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.engine.protocols import Engine
from xpcluster.estimator import quietly
from xpcluster.kmeans.estimator import KMeans
from xpcluster.rows import Rows
from xpcluster.rows.partition import Partition
from xpcluster.runtime.progress import Progress
from xpcluster.signals.timeline import positions_within, typical_length
from xpcluster.states.episodes import run_starts
from xpcluster.workflows.over_time.chain import StateChain
from xpcluster.workflows.over_time.framing import Frames
from xpcluster.workflows.over_time.runs import Runs
from xpcluster.workflows.over_time.space import Points, StateSpace

MOST_STATES = 20
_SPARE_STATES = 4
_SWITCH_COST_PER_DIMENSION = 0.4
# In a long signal any slow wander is significant. So a state must also shrink the spread within states by the first
# share, and bring the second share of what all states gain together.
_LEAST_GAIN = 0.01
_LEAST_SHARE_OF_GAINS = 0.025
_LEAST_VARIANCE = 1e-9
_MOST_ROUNDS = 10
_LOOSENINGS = (1, 1 / 4, 1 / 16, 1 / 64, 0)
_LEAST_LOOKS_PER_STRETCH = 32


class Candidate(NamedTuple):
    chain: StateChain
    path: HostArray  # What the chain decodes. It holds every state.
    cost: float  # Relative to one state. `Search.run` adds a charge for each state.

    @property
    def k(self) -> int:
        return len(self.chain.means)


class Search:
    """Starts with too many states, and merges the closest two again and again. Each merge is followed by a refit.

    `memory` is how many points in a row amount to one independent observation.
    """

    def __init__(
        self, engine: Engine, points: Points, frames: Frames, space: StateSpace, memory: float, min_rows: int | None
    ) -> None:
        self._rows = Rows([points.values], engine, points.weights)
        self._n_points = self._rows.total_weight()
        if points.outages is not None:
            # If most frames lack what counts most, their small residuals would make every reading look like a state.
            self._n_points = min(self._n_points, 2 * points.outages.n_whole_frames())
        self._points = points
        self._frames = frames
        self._min_rows = min_rows
        self._least_variance = space.least_variance + _LEAST_VARIANCE
        n_dimensions = space.n_dimensions
        self._weight = n_dimensions / memory
        # The logarithm is the price of saying where a switch lies. The other term outweighs chance differences.
        self._usual_switch_cost = _SWITCH_COST_PER_DIMENSION * n_dimensions + np.log1p(len(frames.starts) / memory)
        self._switch_cost = float(self._usual_switch_cost)
        if min_rows is not None:
            # An episode of the shortest wanted length must be able to pay for its two switches.
            self._switch_cost = min(self._switch_cost, self._weight * min_rows / frames.step / 2)

    def run(self, wanted: Sequence[int], rng: np.random.Generator, progress: Progress) -> list[Candidate]:
        """The fits that have a wanted K, cheapest first. If there is none, the one fit that comes closest.

        Where too few states survive the usual cost of a switch, that cost is lowered until enough do.
        """
        start = self._start(starting_count(wanted), rng)
        closest: list[Candidate] = []
        for loosening in _LOOSENINGS:
            fits = []
            for fit in self._merging(start, self._switch_cost * loosening, min(wanted)):
                progress.show("Merging states", int(start.max()) + 1 - fit.k, int(start.max()) + 1)
                fits.append(fit)
            if allowed := [fit for fit in fits if fit.k in wanted]:
                return self._ranked([fit for fit in allowed if not len(self._transient_states(fit))] or allowed)
            closest = [max([*closest, fits[-1]], key=lambda fit: fit.k)]
        return self._ranked(closest)

    def memory_of(self, fit: Candidate) -> float:
        """How many points in a row amount to one observation, judged by the autocorrelation within the states."""
        place = self._rows.place
        xp = place.xp
        residuals = fit.chain.residuals(self._rows.engine, self._points, fit.path)
        if self._points.weights is not None:
            residuals = residuals * self._points.weights[:, None]
        follows = place.put((positions_within(self._frames.counts)[1:] > 0).astype(np.float64))
        products = float(xp.sum(xp.sum(residuals[1:, :] * residuals[:-1, :], axis=1) * follows))
        correlation = products / (float(xp.sum(residuals * residuals)) + _LEAST_VARIANCE)
        memory = min(
            (1 + correlation) / (1 - correlation), typical_length(self._frames.counts) / _LEAST_LOOKS_PER_STRETCH
        )
        return max(memory, 1.0)

    def _ranked(self, fits: list[Candidate]) -> list[Candidate]:
        """The fits with a charge for each of their states, cheapest first."""
        least_gain = _LEAST_GAIN * self._weight * self._n_points
        gains = -min(fit.cost + (fit.k - 1) * (self._usual_switch_cost + least_gain) for fit in fits)
        charge = float(self._usual_switch_cost + max(least_gain, _LEAST_SHARE_OF_GAINS * gains))
        return sorted((fit._replace(cost=fit.cost + fit.k * charge) for fit in fits), key=lambda fit: fit.cost)

    def _start(self, k: int, rng: np.random.Generator) -> HostArray:
        k = min(k, int(self._rows.total_weight()))
        backend = self._rows.backend
        kmeans = KMeans(k, n_init=1, refine=False, max_iter=10, random_state=rng, backend=backend, progress=False)
        with quietly():
            kmeans.fit(self._points.values, sample_weight=self._points.weights)
        return to_host(kmeans.labels_)

    def _merging(self, start: HostArray, switch_cost: float, fewest: int) -> Iterator[Candidate]:
        # A lower cost at first lets k-means' scattered clusters gather into episodes before the weak ones are lost.
        path = self._refit(start, switch_cost / 4).path
        while True:
            fit = self._refit(path, switch_cost)
            yield fit
            if fit.k <= fewest:
                return
            if len(transient := self._transient_states(fit)):
                path = self._decode(fit.chain.with_states(np.arange(fit.k) != transient[0]))
            else:
                first, second = self._closest_pair(fit)
                path = np.where(fit.path == second, first, fit.path)

    def _transient_states(self, fit: Candidate) -> HostArray:
        """The states that never outlast a window. Windows that straddle an edge or hold a spike form such states."""
        return np.flatnonzero(~Runs.of(fit.path, self._frames).lasting_states(self._frames, fit.k))

    def _refit(self, path: HostArray, switch_cost: float) -> Candidate:
        """Viterbi training: the states' means and the cheapest path are found in turn."""
        n = self._n_points
        for _ in range(_MOST_ROUNDS):
            previous = _compacted(path)
            means, feature_means, scatter = self._moments(previous)
            variance = scatter / n + self._least_variance
            chain = StateChain(means, float(self._weight / variance), switch_cost, feature_means)
            path = self._decode(chain)
            if np.array_equal(path, previous):
                break
        while not (is_visited := np.bincount(path, minlength=len(chain.means)) > 0).all():
            chain = chain.with_states(is_visited)
            path = self._decode(chain)
        n_switches = len(run_starts(path, self._frames.counts)) - len(self._frames.counts)
        cost = self._weight * n * np.log(variance) / 2 + n_switches * switch_cost
        return Candidate(chain, path, float(cost))

    def _moments(self, path: HostArray) -> tuple[HostArray, HostArray, float]:
        """The states' means, their means of the features if outages call for those, and the scatter about them."""
        k = int(path.max()) + 1
        if (outages := self._points.outages) is None:
            partition = Partition.of(self._rows, path, k)
            return to_host(partition.means), np.empty((k, 0)), partition.scatters.sum()
        feature_means = outages.feature_means(self._rows.engine, path)
        residuals = self._points.values - outages.expected_points(self._rows.engine, feature_means, path)
        scatter = float(self._rows.place.xp.sum(residuals * residuals))
        return np.einsum("kf,fq->kq", feature_means, outages.axes), feature_means, scatter

    def _closest_pair(self, fit: Candidate) -> tuple[int, int]:
        """The two states whose merger adds least to the sum of squares, which is Ward's criterion."""
        first, second = np.triu_indices(fit.k, 1)
        if self._points.outages is None:
            sizes = np.bincount(fit.path)
            squares = np.sum((fit.chain.means[first] - fit.chain.means[second]) ** 2, axis=1)
            costs = squares * sizes[first] * sizes[second] / (sizes[first] + sizes[second])
        else:
            costs = self._points.outages.merging_costs(fit.chain.feature_means, fit.path, first, second)
        return int(first[costs.argmin()]), int(second[costs.argmin()])

    def _decode(self, chain: StateChain) -> HostArray:
        return chain.best_path(self._rows.engine, self._points, self._frames, self._min_rows)


def starting_count(wanted: Sequence[int]) -> int:
    """The number of states that the search starts with."""
    return max(*wanted, MOST_STATES) + _SPARE_STATES


def _compacted(path: HostArray) -> HostArray:
    """The path with its states numbered from 0, without those that it never visits."""
    return (np.cumsum(np.bincount(path) > 0, dtype=np.int32) - 1)[path]
