"""Made-up tables whose right answer is plain to see. The tests of the default answer use them too."""

from functools import partial

import numpy as np

ROWS = 2000


def noise_sensors(share, jump, n_noisy, rng):
    """One column jumps in some of the rows, and the others are noise."""
    X, y = rng.normal(size=(ROWS, 1 + n_noisy)), rng.permutation(ROWS) < share * ROWS
    X[:, 0] += jump * y
    return X, y


def lone_sensor(rng):
    """Thirty columns follow three loads, and the last jumps in a fifth of the rows."""
    load, has_jumped = rng.integers(3, size=ROWS), rng.random(ROWS) < 0.2
    means = np.column_stack([np.outer(load, rng.uniform(5, 15, 30)), 33 * has_jumped])
    return means + rng.normal(size=means.shape), 2 * load + has_jumped


def levels(positions, n_noisy, rng):
    """One column rests at each of these levels, and the others are noise."""
    X, y = rng.normal(size=(ROWS, 1 + n_noisy)), rng.integers(len(positions), size=ROWS)
    X[:, 0] += np.take(positions, y)
    return X, y


def coarse(rng, size):
    """Steady signals that are logged in steps of twice their standard deviation."""
    return np.round(rng.normal(rng.uniform(20, 21, size[1]), 0.05, size), 1)


def coarse_resolution(n_columns, rng):
    return coarse(rng, (ROWS, n_columns)), np.zeros(ROWS, int)


def flickering_column(rng):
    """Three clear states, and a stuck column that flickers by one step."""
    y = rng.integers(3, size=ROWS)
    flicker = 20 + 0.1 * (rng.random(ROWS) < rng.uniform(0.02, 0.5))
    return np.column_stack([10 * np.eye(3)[y] + rng.normal(size=(ROWS, 3)), flicker]), y


# Each takes a random generator, and gives the rows and their true labels.
PLAIN_CASES = {
    **{f"half are 10 sigma off, {n} noise columns": partial(noise_sensors, 0.5, 10, n) for n in (1, 5, 20)},
    **{f"a tenth are 30 sigma off, {n} noise columns": partial(noise_sensors, 0.1, 30, n) for n in (1, 5, 20)},
    "six levels in one column, 7 noise columns": partial(levels, range(0, 60, 10), 7),
    "three levels in one column, 30 noise columns": partial(levels, [0, 10, 20], 30),
    "two near levels and a far one": partial(levels, [0, 10, 220], 3),
    "a lone sensor": lone_sensor,
    **{f"coarse resolution, {n} columns": partial(coarse_resolution, n) for n in (2, 6)},
    "a flickering column": flickering_column,
}

# Each takes a random generator and a shape, and gives rows with one peak.
STRUCTURELESS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.random(size),
    "skewed": lambda rng, size: rng.lognormal(size=size),
    "correlated": lambda rng, size: rng.normal(size=size) @ rng.normal(size=(size[1], size[1])),
    "heavy-tailed": lambda rng, size: rng.standard_t(2, size),
    "coarse": coarse,
}
