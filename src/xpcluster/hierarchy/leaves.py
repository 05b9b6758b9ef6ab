"""Rows that join another at height 0 before the tree begins: repeats, and rows of no weight."""

import numpy as np

from xpcluster.backend.arrays import HostArray, as_float64, block_rows, spans, to_host
from xpcluster.distances import Distance
from xpcluster.distances.precomputed import Precomputed
from xpcluster.rows import Rows


def representatives(rows: Rows, transformed: Rows, distance: Distance) -> HostArray:
    """For each row, the row that stands for it in the tree. For most rows that is the row itself."""
    result = np.arange(rows.n_rows)
    has_weight = rows.host_weights() > 0
    counted = np.flatnonzero(has_weight)
    weightless = np.flatnonzero(~has_weight)
    if not isinstance(distance, Precomputed):
        keys = _hashes(rows)
        order = counted[np.argsort(keys[counted], kind="stable")]
        repeats = np.flatnonzero(np.diff(keys[order]) == 0)
        # In this order equal rows are consecutive, and the first of each run stands for the others.
        run_starts = np.arange(len(order))
        run_starts[repeats[_are_equal(rows, order[repeats], order[repeats + 1])] + 1] = 0
        result[order] = order[np.maximum.accumulate(run_starts)]
    if len(weightless):
        nearest, _ = rows.engine.closest(distance, transformed.take(weightless), transformed.take(counted))
        result[weightless] = result[counted[to_host(nearest)]]
    return result


def _hashes(rows: Rows) -> HostArray:
    """A number that is the same for equal rows, and rarely for others. A repeat that is missed costs only time."""
    X, xp = rows.whole(), rows.place.xp
    factors = rows.place.put(np.sqrt(np.arange(rows.n_columns) + np.pi))
    origin = as_float64(X[0, :])
    parts = spans(rows.n_rows, block_rows(X, 8 * rows.n_columns))
    return to_host(xp.concat([xp.sum((X[part, :] - origin) * factors, axis=1) for part in parts]))


def _are_equal(rows: Rows, first: HostArray, second: HostArray) -> HostArray:
    equal = np.empty(len(first), bool)
    for part in spans(len(first), block_rows(rows.whole(), rows.n_columns)):
        equal[part] = to_host(rows.place.xp.all(rows.take(first[part]) == rows.take(second[part]), axis=1))
    return equal
