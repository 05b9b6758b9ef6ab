"""Passes over time for a Markov chain of K hidden states.

`scores` is a finite float64 array of shape (N, K), with each row's log-density under each state. `is_first` is a
NumPy array that marks the first row of each sequence; row 0 is always marked.
"""

from typing import NamedTuple, Protocol

import numpy as np

from xpcluster.backend.arrays import Array, HostArray

# If no transition is less probable than this, a state whose probability underflows can always be reached anew, at a
# greater probability than was lost. Steps may then multiply probabilities, and need not add logarithms.
_LEAST_LOG_TRANSITION = -115.0


class Chain(NamedTuple):
    """Logarithms of probabilities, as float64 NumPy arrays. Minus infinity forbids a start or a transition."""

    log_start: HostArray  # Of shape (K,).
    log_transitions: HostArray  # Of shape (K, K), from the row's state to the column's.

    @staticmethod
    def of(start: HostArray, transitions: HostArray) -> "Chain":
        with np.errstate(divide="ignore"):
            return Chain(np.log(start), np.log(transitions))

    @property
    def is_dense(self) -> bool:
        return bool(self.log_transitions.min() >= _LEAST_LOG_TRANSITION)


class Posteriors(NamedTuple):
    log_likelihood: float
    shares: Array  # The probability of each state at each row, as float64 of shape (N, K) on the scores' device.
    starts: HostArray  # The expected number of sequences that begin in each state.
    transitions: HostArray  # The expected number of each transition.


class Sequences(Protocol):
    def sequence_log_likelihood(self, scores: Array, is_first: HostArray, chain: Chain) -> float:
        """The forward algorithm: the logarithm of the summed probability of all paths."""

    def forward_backward(self, scores: Array, is_first: HostArray, chain: Chain) -> Posteriors:
        """What all rows together say about the states and the transitions."""

    def viterbi(self, scores: Array, is_first: HostArray, chain: Chain) -> Array:
        """The int32 states of the path with the greatest sum. The chain may hold any scores, such as negated costs.

        Among equal paths, read from the end, staying comes first and then the lowest state.
        """
