"""What a fit learns about each column before it begins, so that its defaults do not depend on units."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, fill_where, namespace
from xpcluster.backend.transfer import fetch
from xpcluster.rows import Rows

_SAMPLED_ROWS = 8192
_OCCUPIED_SIGMAS = 2.5  # For normal data, the median gap times the number of values is about this many σ.


class ColumnScales(NamedTuple):
    """Float64 vectors with an entry for each column. The last three come from at most 8,192 rows."""

    mean: HostArray
    deviation: HostArray  # The standard deviation, or `spread` if the column is constant.
    median: HostArray
    spread: HostArray  # Like a standard deviation, but empty stretches and wild readings do not add to it.
    resolution: HostArray  # The least gap between two different readings, or 0 if there is none.


def column_scales(rows: Rows) -> ColumnScales:
    """It also checks that the rows are finite."""
    moments = rows.moments()
    sample = rows.take(sampled_rows(rows, _SAMPLED_ROWS, np.random.default_rng(0)))
    mean, scatter, median, spread, resolution = fetch(moments.mean, moments.scatter, *_from_gaps(sample))
    deviation = np.sqrt(scatter / moments.weight)
    spread = np.where(spread > 0, spread, deviation)
    if not spread.all():
        # A constant column has no scale of its own. Any will do, as it then adds the same to every log-density.
        borrowed = spread[spread > 0].min() if spread.any() else np.abs(mean).max() or 1.0
        spread = np.where(spread > 0, spread, borrowed)
    return ColumnScales(mean, np.where(deviation > 0, deviation, spread), median, spread, resolution)


def sampled_rows(rows: Rows, most: int, rng: np.random.Generator) -> HostArray:
    """The rising numbers of at most so many rows, none of which has weight 0."""
    counted = np.flatnonzero(rows.host_weights()) if rows.is_weighted else None
    count = rows.n_rows if counted is None else len(counted)
    chosen = np.arange(count) if count <= most else np.sort(rng.choice(count, most, replace=False, shuffle=False))
    return chosen if counted is None else counted[chosen]


def _from_gaps(sample: Array) -> tuple[Array, Array, Array]:
    """The median, spread and resolution. The last two depend only on which readings occur, and not on how often."""
    xp, n = namespace(sample), sample.shape[0]
    ordered = as_float64(xp.sort(sample.T, axis=1, stable=False))
    median = ordered[:, n // 2]
    if n == 1:
        return median, xp.zeros_like(median), xp.zeros_like(median)
    gaps = ordered[:, 1:] - ordered[:, :-1]
    counts = xp.sum(xp.astype(gaps > 0, xp.int64), axis=1)
    gaps = xp.sort(fill_where(gaps, gaps == 0, xp.inf), axis=1, stable=False)
    middle = xp.take_along_axis(gaps, (xp.abs(counts - 1) // 2)[:, None], axis=1)[:, 0]
    spread = middle * as_float64(counts + 1) / _OCCUPIED_SIGMAS
    return median, fill_where(spread, counts == 0, 0.0), fill_where(gaps[:, 0], counts == 0, 0.0)
