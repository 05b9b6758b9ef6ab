"""One family's run on one device."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray

N_STATES = 4
_N_COLUMNS, _OFFSET = 64, 5000


class WrongResultError(Exception):
    """A result differs from the float64 answer, or breaks a promise."""


def hard_rows(n_rows: int, dtype: Any) -> HostArray:
    """Row i is in state i mod 4, and a few rows repeat. They lie so far from zero that float32 products mislead."""
    rng = np.random.default_rng(0)
    X = _OFFSET + 3 * rng.normal(size=(N_STATES, _N_COLUMNS))[np.arange(n_rows) % N_STATES]
    X += rng.normal(size=X.shape)
    X[-N_STATES:] = X[-2 * N_STATES : -N_STATES]
    return X.astype(dtype)


class Trial:
    """`seconds` counts the calls to xpcluster, and not the work of judging them."""

    def __init__(self, backend: str) -> None:
        self._backend, self.seconds = backend, 0.0

    def timed(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Results come back on the host, so the device has finished by the end of the call."""
        start = time.perf_counter()
        result = function(*arguments, **options)
        self.seconds += time.perf_counter() - start
        return result

    def call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return self.timed(function, *arguments, backend=self._backend, **options)

    def fit(self, estimator: Any, X: Any) -> Any:
        return self.timed(estimator.set_params(backend=self._backend).fit, X)

    def expect(self, what: str, found: Any, expected: Any, relative: float = 1e-6, absolute: float = 0.0) -> None:
        found, expected = np.ravel(found), np.ravel(expected)
        for index in np.flatnonzero(~np.isclose(found, expected, relative, absolute))[:1]:
            raise WrongResultError(f"{what}: {found[index]:.9g} where float64 gives {expected[index]:.9g}")

    def require(self, fault: str, holds: Any) -> None:
        if not holds:
            raise WrongResultError(fault)

    def expect_nearest(self, distances: HostArray, labels: HostArray) -> HostArray:
        """Returns each row's least distance."""
        least = distances.min(axis=1)
        if n_wrong := np.count_nonzero(distances[np.arange(len(labels)), labels] > least * (1 + 1e-6)):
            raise WrongResultError(f"{n_wrong} of {len(labels)} rows are not with their nearest centre")
        return least
