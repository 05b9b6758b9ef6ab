"""Generated readings of a machine that passes through a few operating states."""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import HOST, HostArray
from xpcluster.backend.checks import as_generator, positive_count
from xpcluster.runtime.memory import require_memory

_CAUSES = 12  # The number of hidden factors that the channels are mixed from.
_MEAN_STAY = 100  # The mean number of rows for which a state lasts.


def make_sensor_data(
    n_samples: int = 20_000, n_features: int = 120, n_states: int = 5, *, random_state: Any = None
) -> tuple[HostArray, HostArray]:
    """Correlated channels in very different units, far from zero, as real sensors give them.

    Returns
    -------
    X : float32 array of shape (n_samples, n_features)
    states : int array of shape (n_samples,)
        The state behind each row, from 0. A state lasts for a run of rows.
    """
    n, d = positive_count(n_samples, "n_samples"), positive_count(n_features, "n_features")
    k, rng = positive_count(n_states, "n_states"), as_generator(random_state)
    n_bytes = n * (8 * d + 24 * _CAUSES) + 8 * _CAUSES * (k + d)
    require_memory(HOST, n_bytes, f"Making {n:,} rows of {d:,} columns in {k:,} states", "Ask for fewer.")
    n_stays = min(max(n // _MEAN_STAY, k), n)
    stays = rng.permutation(np.arange(n_stays) % k)
    states = np.repeat(stays, 1 + rng.multinomial(n - n_stays, rng.dirichlet(np.full(n_stays, 2.0))))
    causes = rng.normal(0, 2.5, (k, _CAUSES))[states] + rng.normal(size=(n, _CAUSES))
    X = causes.astype(np.float32) @ rng.standard_normal((_CAUSES, d), np.float32)
    X += 2 * rng.standard_normal((n, d), np.float32)
    X += rng.uniform(-200, 1000, d)
    X *= 10 ** rng.uniform(-3, 2, d)
    return X, states
