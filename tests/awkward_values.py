"""Ways to spoil rows, chosen to break bounds and screens."""

import numpy as np


def wild(value):
    def spoil(X, rng):
        X[rng.integers(len(X)), rng.integers(X.shape[1])] = value
        X[0, 0] = -value / 3
        return X

    return spoil


KINDS = {
    "plain": lambda X, rng: X,
    "offset": lambda X, rng: X + 50_000,
    "tiny": lambda X, rng: X * 2.0**-80,
    "huge": lambda X, rng: X * 2.0**80,
    "ties": lambda X, rng: np.round(X / 2),
    "duplicates": lambda X, rng: X[rng.integers(len(X) // 3, size=len(X))],
    "far groups": lambda X, rng: X + 30_000 * rng.choice([-1, 1], size=(len(X), 1)),
    "mixed units": lambda X, rng: X * 10.0 ** rng.integers(-6, 6, size=X.shape[1]),
    "wild 1e6": wild(1e6),
    "wild 1e36": wild(9.97e36),
}
