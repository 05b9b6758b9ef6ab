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
    """Generate the readings of a machine that passes through a few operating states.

    Like real sensors, the channels are correlated, have very different units, and lie far from zero. They are noisy
    mixtures of twelve hidden factors whose means depend on the state. Scale them before you cluster them.

    Parameters
    ----------
    n_samples : int, default=20000
        The number of rows.
    n_features : int, default=120
        The number of channels.
    n_states : int, default=5
        The number of states, which are the true clusters.
    random_state : int, Generator, RandomState or None, default=None
        The seed of the random draws. Pass an int to get the same result every time.

    Returns
    -------
    X : float32 array of shape (n_samples, n_features)
        The readings, in time order.
    states : int array of shape (n_samples,)
        The true state of each row, numbered from 0. A state lasts for a run of rows, typically about 100.

    See Also
    --------
    make_signal : A raw signal, whose states show only over time.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X, states = xc.datasets.make_sensor_data(n_samples=500, n_features=8, n_states=3, random_state=0)
    >>> X.shape, sorted(set(states.tolist()))
    ((500, 8), [0, 1, 2])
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
