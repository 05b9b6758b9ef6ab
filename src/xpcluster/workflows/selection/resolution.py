"""Columns that are logged in coarse steps.

Rounded readings have empty space between their values, and that space does not separate clusters.
"""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, cdiv, namespace, to_host
from xpcluster.backend.checks import as_floats
from xpcluster.backend.transfer import fetch

SAMPLED_ROWS = 2000  # that are searched for steps
_TOLERANCE = 0.02  # of a step, for readings that were scaled in float32
_SAME_VALUE = 1e-6  # of the column's range


def column_steps(X: Array) -> HostArray:
    """The step of each column whose readings all lie on an even grid, and 0 for the other columns.

    Any two values lie on a grid. If no column has more than two, they are taken as states and not as steps.
    """
    xp = namespace(X)
    ordered = as_float64(xp.sort(X[:: cdiv(X.shape[0], SAMPLED_ROWS), :], axis=0))
    gaps = ordered[1:, :] - ordered[:-1, :]
    is_gap = gaps > _SAME_VALUE * (ordered[-1, :] - ordered[0, :])
    smallest = xp.min(xp.where(is_gap, gaps, xp.max(gaps) + xp.ones_like(gaps)), axis=0)
    multiples = gaps / smallest
    steps, n_gaps, misfit = fetch(
        smallest, xp.sum(xp.astype(is_gap, xp.float64), axis=0), xp.max(xp.abs(multiples - xp.round(multiples)), axis=0)
    )
    return np.where((misfit < _TOLERANCE) & (n_gaps > 0) & (n_gaps.max() > 1), steps, 0.0)


def checked_resolution(resolution: Any, n_columns: int) -> HostArray | None:
    """The steps as an array, or None if they are still to be found."""
    if isinstance(resolution, str) and resolution == "auto":
        return None
    if resolution is None:
        return np.zeros(n_columns)
    steps: HostArray = np.empty(0) if isinstance(resolution, str) else to_host(as_floats(resolution, "resolution"))
    if steps.ndim not in (1, 2) or steps.shape[-1] != n_columns or not np.isfinite(steps).all():
        raise ValueError(
            f"resolution must be 'auto', None, or finite steps of shape ({n_columns},) or (m, {n_columns})."
        )
    return steps.astype(np.float64)


def rounding_noise(steps: HostArray, n_rows: int, rng: np.random.Generator) -> HostArray:
    """Noise that spreads each rounded reading evenly over its step. `steps` has shape (d,) or (m, d)."""
    shares = rng.random((n_rows, len(steps))) - 0.5
    return shares * steps if steps.ndim == 1 else shares @ steps


def rounding_variance(steps: HostArray) -> float:
    """The variance of that noise, summed over the columns."""
    return float((steps**2).sum() / 12)
