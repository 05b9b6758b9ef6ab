"""Generated vibration of a machine that passes through a few operating states."""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import HOST, HostArray
from xpcluster.backend.checks import as_generator, positive_count
from xpcluster.runtime.memory import require_memory

_MEAN_STAY = 5000  # rows
_SHORTEST_PERIOD, _LONGEST_PERIOD = 8, 40  # rows
_NOISE = 0.5


def make_signal(
    n_samples: int = 60_000, n_channels: int = 3, n_states: int = 4, *, random_state: Any = None
) -> tuple[HostArray, HostArray]:
    """Generate raw vibration whose frequency, amplitude and overtone depend on a hidden state.

    Every state has the same mean, so a single row says little about it. The states show only in windows of rows, which
    makes this a sample for `WindowFeatures` and for `AutoCluster(over_time=True)`. The channels have different units
    and offsets.

    Parameters
    ----------
    n_samples : int, default=60000
        The number of rows, each of which is one instant.
    n_channels : int, default=3
        The number of channels.
    n_states : int, default=4
        The number of states.
    random_state : int, Generator, RandomState or None, default=None
        The seed of the random draws. Pass an int to get the same result every time.

    Returns
    -------
    X : float32 array of shape (n_samples, n_channels)
        The signal, in time order.
    states : int array of shape (n_samples,)
        The true state of each row, numbered from 0. A state lasts for about 5,000 rows, or for fewer if the signal
        would otherwise be too short for every state to appear.

    See Also
    --------
    make_sensor_data : A table whose rows can be clustered one by one.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X, states = xc.datasets.make_signal(n_samples=2000, n_channels=2, n_states=3, random_state=0)
    >>> X.shape, sorted(set(states.tolist()))
    ((2000, 2), [0, 1, 2])
    """
    n = positive_count(n_samples, "n_samples")
    d = positive_count(n_channels, "n_channels")
    k = positive_count(n_states, "n_states", most=n)
    rng = as_generator(random_state)
    require_memory(HOST, 48 * n * (d + 1), f"Making {n:,} rows of {d:,} channels", "Ask for fewer.")

    states = _states(n, k, rng)
    periods = rng.permutation(np.geomspace(_SHORTEST_PERIOD, _LONGEST_PERIOD, k))
    # The speed jitters a little, as that of a real shaft does.
    angles = np.cumsum(2 * np.pi / periods[states] * rng.normal(1, 0.1, n))[:, None]
    angles = angles + rng.uniform(0, 2 * np.pi, (k, d))[states]
    X = rng.uniform(0.7, 2, (k, d))[states] * np.sin(angles)
    X += rng.uniform(0, 0.7, (k, d))[states] * np.sin(2 * angles)
    X += rng.normal(0, _NOISE, (n, d))
    X += rng.uniform(-20, 20, d)
    X *= 10 ** rng.uniform(-2, 2, d)
    return X.astype(np.float32), states


def _states(n: int, k: int, rng: np.random.Generator) -> HostArray:
    """Each state appears once, and then each stay is followed by any other state."""
    n_stays = max(n // _MEAN_STAY, k)
    hops = np.concatenate([np.ones(k, np.int64), rng.integers(1, max(k, 2), n_stays - k)])
    lengths = 1 + rng.multinomial(n - n_stays, rng.dirichlet(np.full(n_stays, 10.0)))
    return np.repeat(rng.permutation(k)[np.cumsum(hops) % k], lengths)
