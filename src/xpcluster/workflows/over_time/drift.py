"""Telling one slow drift from a series of states."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, namespace, to_host
from xpcluster.workflows.over_time.runs import Runs

# Between its first and its last quarter, a piece of a straight ramp covers 3/4 of the way to the next piece's mean.
# A steady state covers none of it.
_LEAST_SHARE_OF_GAP = 0.15
_LEAST_STATES = 3  # Two real states may each wander toward the other by chance.
_MOST_SWITCHES_PER_STATE = 2  # States that come back more often are real, even if they shade into each other.


def is_one_drift(values: Array, runs: Runs, means: HostArray) -> bool:
    """Whether the signal never rests: on both sides of every switch, it is already moving in the switch's direction.

    `values` has a point for each frame, and `means` one for each state.
    """
    later = np.flatnonzero(runs.follows)
    n_joined_states = len(np.union1d(runs.states[later - 1], runs.states[later]))
    if n_joined_states < max(len(means), _LEAST_STATES) or len(later) > _MOST_SWITCHES_PER_STATE * len(means):
        return False
    xp = namespace(values)
    stops = np.append(runs.first_frames[1:], values.shape[0])
    moves = []
    for start, stop in zip(runs.first_frames.tolist(), stops.tolist(), strict=True):
        quarter = max((stop - start) // 4, 1)
        moves.append(xp.mean(values[stop - quarter : stop, :] - values[start : start + quarter, :], axis=0))
    inner_moves = to_host(xp.stack(moves))

    gaps = means[runs.states[later]] - means[runs.states[later - 1]]
    least = _LEAST_SHARE_OF_GAP * np.sum(gaps**2, axis=1)
    return all((np.sum(inner_moves[side] * gaps, axis=1) > least).all() for side in (later - 1, later))
