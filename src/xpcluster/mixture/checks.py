"""Checking the settings and the given parameters of Gaussian models."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from xpcluster.backend.arrays import HOST, HostArray, to_host
from xpcluster.backend.checks import as_floats, positive_count, real_number
from xpcluster.mixture.parameters import covariance_shape, has_matrices
from xpcluster.runtime.blas import blas
from xpcluster.runtime.memory import require_memory
from xpcluster.runtime.saved_state import StateCheck

_MATRICES_PER_COMPONENT = 12  # A fit holds the moments, covariances and factors of its best run and of the current one.


def one_of(value: Any, name: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def number_or_auto(value: Any, name: str) -> float | None:
    return None if is_auto(value) else real_number(value, name, otherwise="'auto' or ")


def count_or_zero(value: Any, name: str) -> int:
    return 0 if isinstance(value, Integral) and value == 0 else positive_count(value, name, "0 or ")


def require_enough_rows(k: int, n_rows: int) -> None:
    if k > n_rows:
        raise ValueError(f"n_components={k} is more than the number of rows (n_samples={n_rows}).")


def require_memory_for_covariances(covariance_type: str, k: int, d: int) -> None:
    """The matrices are factored on the host. A start for tied components also needs a matrix for each."""
    if has_matrices(covariance_type):
        n_matrices = _MATRICES_PER_COMPONENT * (k if covariance_type == "full" else (k + 1) // 2)
        purpose = f"Fitting {k:,} Gaussians with {covariance_type} covariances to {d:,} columns"
        require_memory(HOST, 8 * n_matrices * d * d, purpose, "Use covariance_type='diag', or fewer columns by PCA.")


def checked_sample_size(n_samples: Any, d: int) -> int:
    n = positive_count(n_samples, "n_samples")
    require_memory(HOST, 24 * n * (d + 1), f"Drawing {n:,} rows of {d:,} columns", "Draw fewer at a time.")
    return n


def check_saved_seed(check: StateCheck, seed: Any) -> None:
    """A loaded model still draws samples from its seed, and NumPy would expand a range of any length there."""
    numbers = seed if isinstance(seed, list | tuple) else [seed]
    check.require("random_state", all(isinstance(number, int | np.ndarray | None) for number in numbers))


def checked_array(value: Any, name: str, shape: tuple[int, ...]) -> HostArray:
    """A finite float64 copy on the host."""
    array = to_host(as_floats(value, name)).astype(np.float64, order="C")
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}; got {array.shape}.")
    for cell in np.argwhere(~np.isfinite(array))[:1].tolist():
        raise ValueError(f"{name} must be finite, but has {array[tuple(cell)]} at {cell}.")
    return array


def checked_probabilities(value: Any, name: str, shape: tuple[int, ...]) -> HostArray:
    """They must add up to 1 along the last axis."""
    array = checked_array(value, name, shape)
    if array.min() < 0:
        raise ValueError(f"{name} must hold probabilities, but has {array.min()}.")
    totals = array.sum(axis=-1).reshape(-1)
    for row in np.flatnonzero(np.abs(totals - 1) > 1e-5)[:1]:
        subject = name if array.ndim == 1 else f"Row {row} of {name}"
        raise ValueError(f"{subject} must add up to 1, but adds up to {totals[row]:g}.")
    return array


def checked_positive_definite(value: Any, name: str, covariance_type: str, k: int, d: int) -> HostArray:
    """Covariances or precisions, in the shape that the covariance type gives them."""
    array = checked_array(value, name, covariance_shape(covariance_type, k, d))
    if not has_matrices(covariance_type):
        if array.min() <= 0:
            raise ValueError(f"{name} must be positive, but has {array.min()}.")
        return array
    with blas.one_thread():
        for number, matrix in enumerate(array.reshape(-1, d, d)):
            if not _is_positive_definite(matrix):
                subject = name if array.ndim == 2 else f"{name}[{number}]"
                raise ValueError(f"{subject} must be symmetric and positive definite.")
    return array


def _is_positive_definite(matrix: HostArray) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    deviations = np.sqrt(matrix.diagonal())
    return bool((np.abs(matrix - matrix.T) <= 1e-4 * deviations * deviations[:, None]).all())
