"""Finding the states, their number, and the cost of a switch."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, to_host
from xpcluster.engine.protocols import Engine
from xpcluster.estimator import quietly
from xpcluster.kmeans.estimator import KMeans
from xpcluster.rows import Rows
from xpcluster.rows.partition import Partition
from xpcluster.runtime.progress import Progress
from xpcluster.signals.timeline import positions_within, typical_length
from xpcluster.states.episodes import run_starts
from xpcluster.workflows.over_time.chain import StateChain

MOST_STATES = 20
_SPARE_STATES = 4
_SWITCH_COST_PER_DIMENSION = 0.4
_LEAST_GAIN = 0.01  # A state must shrink the spread within states by this share, however long the signal is.
_LEAST_VARIANCE = 1e-9
_MOST_ROUNDS = 10
_LOOSENINGS = (1, 1 / 4, 1 / 16, 1 / 64, 0)
_LEAST_LOOKS_PER_STRETCH = 32


class Candidate(NamedTuple):
    chain: StateChain
    path: HostArray  # What the chain decodes. It holds every state.
    cost: float  # Of the points, the switches and the states.

    @property
    def k(self) -> int:
        return len(self.chain.means)


class Search:
    """Starts with too many states, and merges the closest two again and again. Each merge is followed by a refit.

    `memory` is how many points in a row amount to one independent observation.
    """

    def __init__(
        self, engine: Engine, points: Array, lengths: HostArray, n_dimensions: float, memory: float, longest: float
    ) -> None:
        """A switch costs no more than an ordinary difference between states earns in `longest` points."""
        self._rows = Rows([points], engine)
        self._points = points
        self._lengths = lengths
        self._weight = n_dimensions / memory
        # The logarithm is the price of saying where a switch lies. The other term outweighs chance differences.
        self._usual_switch_cost = _SWITCH_COST_PER_DIMENSION * n_dimensions + np.log1p(lengths.sum() / memory)
        self._switch_cost = float(min(self._usual_switch_cost, self._weight * longest / 2))

    def run(self, wanted: Sequence[int], rng: np.random.Generator, progress: Progress) -> list[Candidate]:
        """The fits that have a wanted K, cheapest first. If there is none, the one fit that comes closest.

        Where too few states survive the usual cost of a switch, that cost is lowered until enough do.
        """
        start = self._start(max(max(wanted), MOST_STATES) + _SPARE_STATES, rng)
        for loosening in _LOOSENINGS:
            fits = []
            for fit in self._merging(start, self._switch_cost * loosening, min(wanted)):
                progress.show("Merging states", int(start.max()) + 1 - fit.k, int(start.max()) + 1)
                fits.append(fit)
            if allowed := [fit for fit in fits if fit.k in wanted]:
                return sorted(allowed, key=lambda fit: fit.cost)
        return fits[-1:]

    def memory_of(self, fit: Candidate) -> float:
        """How many points in a row amount to one observation, judged by the autocorrelation within the states."""
        place = Place.of(self._points)
        xp = place.xp
        residuals = self._points - self._rows.engine.take(place.put(fit.chain.means), fit.path)
        follows = place.put((positions_within(self._lengths)[1:] > 0).astype(np.float64))
        products = float(xp.sum(xp.sum(residuals[1:, :] * residuals[:-1, :], axis=1) * follows))
        correlation = products / (float(xp.sum(residuals * residuals)) + _LEAST_VARIANCE)
        memory = min((1 + correlation) / (1 - correlation), typical_length(self._lengths) / _LEAST_LOOKS_PER_STRETCH)
        return max(memory, 1.0)

    def _start(self, k: int, rng: np.random.Generator) -> HostArray:
        options = {"n_init": 1, "refine": False, "max_iter": 10, "backend": self._rows.backend, "progress": False}
        with quietly():
            kmeans = KMeans(min(k, self._rows.n_rows), random_state=rng, **options).fit(self._points)
        return to_host(kmeans.labels_)

    def _merging(self, start: HostArray, switch_cost: float, fewest: int) -> Iterator[Candidate]:
        # A lower cost at first lets k-means' scattered clusters gather into episodes before the weak ones are lost.
        path = self._refit(start, switch_cost / 4).path
        while True:
            fit = self._refit(path, switch_cost)
            yield fit
            if fit.k <= fewest:
                return
            first, second = _closest_pair(fit.chain.means, np.bincount(fit.path))
            path = np.where(fit.path == second, first, fit.path)

    def _refit(self, path: HostArray, switch_cost: float) -> Candidate:
        """Viterbi training: the states' means and the cheapest path are found in turn."""
        n = self._rows.n_rows
        for _ in range(_MOST_ROUNDS):
            previous = _compacted(path)
            partition = Partition.of(self._rows, previous, int(previous.max()) + 1)
            variance = partition.scatters.sum() / n + _LEAST_VARIANCE
            chain = StateChain(to_host(partition.means), float(self._weight / variance), switch_cost)
            path = chain.best_path(self._rows.engine, self._points, self._lengths)
            if np.array_equal(path, previous):
                break
        chain.means = chain.means[np.bincount(path, minlength=len(chain.means)) > 0]
        n_switches = len(run_starts(path, self._lengths)) - len(self._lengths)
        state_cost = self._usual_switch_cost + _LEAST_GAIN * self._weight * n
        cost = self._weight * n * np.log(variance) / 2 + n_switches * switch_cost + len(chain.means) * state_cost
        return Candidate(chain, _compacted(path), float(cost))


def _compacted(path: HostArray) -> HostArray:
    """The path with its states numbered from 0, without those that it never visits."""
    return (np.cumsum(np.bincount(path) > 0, dtype=np.int32) - 1)[path]


def _closest_pair(means: HostArray, sizes: HostArray) -> tuple[int, int]:
    """The two states whose merger adds least to the sum of squares, which is Ward's criterion."""
    first, second = np.triu_indices(len(means), 1)
    squares = np.sum((means[first] - means[second]) ** 2, axis=1)
    pair = np.argmin(squares * sizes[first] * sizes[second] / (sizes[first] + sizes[second]))
    return int(first[pair]), int(second[pair])
