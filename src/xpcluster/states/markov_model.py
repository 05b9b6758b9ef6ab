"""A hidden Markov model's parameters, as float64 NumPy arrays."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.protocols.sequences import Chain
from xpcluster.mixture.parameters import Mixture
from xpcluster.runtime.loops import compiled_loop

# A start or a transition that the rows never showed stays just possible, so that it can still be decoded in new rows.
LEAST_PROBABILITY = 1e-30
_FIRST_STAY = 0.5  # A start's transitions stay with this probability, and otherwise go to any state.


class MarkovModel(NamedTuple):
    start: HostArray
    transitions: HostArray
    emissions: Mixture  # Its weights are the states' shares of the rows. They play no part in the densities.

    @staticmethod
    def of(mixture: Mixture) -> "MarkovModel":
        """A start for Baum-Welch. All states are equally probable, except for components that found no rows."""
        is_filled = mixture.weights > 0
        start = np.maximum(is_filled / is_filled.sum(), LEAST_PROBABILITY)
        return MarkovModel(start, _FIRST_STAY * np.eye(len(start)) + (1 - _FIRST_STAY) * start, mixture)

    def chain(self) -> Chain:
        return Chain.of(self.start, self.transitions)

    def take(self, order: HostArray) -> "MarkovModel":
        """The same model with its states in this order."""
        return MarkovModel(self.start[order], self.transitions[np.ix_(order, order)], self.emissions.take(order))

    def draw_states(self, n_rows: int, rng: np.random.Generator) -> HostArray:
        cumulative = np.cumsum(np.vstack([self.transitions, self.start]), axis=1)
        return _random_walk(cumulative / cumulative[:, -1:], rng.random(n_rows))

    def stationary_shares(self) -> HostArray:
        """The probabilities of the states that a transition leaves unchanged."""
        k = len(self.start)
        equations = np.vstack([self.transitions.T - np.eye(k), np.ones(k)])
        shares = np.maximum(np.linalg.lstsq(equations, np.eye(k + 1)[k])[0], 0)
        return shares / shares.sum()


@compiled_loop
def _random_walk(cumulative: HostArray, draws: HostArray) -> HostArray:
    """`cumulative` has the running sums of each state's transitions, and in its last row those of the start."""
    states = np.empty(len(draws), np.int32)
    state = len(cumulative) - 1
    for row in range(len(draws)):
        state = int(np.searchsorted(cumulative[state], draws[row], side="right"))
        states[row] = state
    return states
