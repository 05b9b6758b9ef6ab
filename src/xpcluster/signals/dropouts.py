"""Filling in missing readings from their neighbours in time."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, fill_where, namespace
from xpcluster.signals.timeline import first_rows


def interpolated(X: Array, lengths: HostArray) -> Array:
    """X in float64, with each NaN on the straight line between the readings before and after it.

    The rows are consecutive stretches of these lengths, and each is filled by itself. At the ends of a stretch the
    nearest reading is repeated. A column with no reading in a stretch stays NaN there.
    """
    place = Place.of(X)
    xp = place.xp
    n, d = X.shape
    X = as_float64(X)
    rows = xp.broadcast_to(place.arange(n)[:, None], (n, d))
    reach = int(lengths.max())
    before = _running_maximum(fill_where(rows, xp.isnan(X), -1), reach)
    after = -xp.flip(_running_maximum(xp.flip(fill_where(-rows, xp.isnan(X), -n), axis=0), reach), axis=0)

    has_before = before >= place.put(np.repeat(first_rows(lengths), lengths))[:, None]
    has_after = after < place.put(np.repeat(np.cumsum(lengths), lengths))[:, None]
    before = xp.where(has_before, before, xp.where(has_after, after, rows))
    after = xp.where(has_after, after, before)

    def readings(at: Array) -> Array:
        cells = xp.reshape(at * d + place.arange(d), (-1,))
        return xp.reshape(xp.take(xp.reshape(X, (-1,)), cells), (n, d))

    share = as_float64(rows - before) / as_float64(fill_where(after - before, after == before, 1))
    earlier = readings(before)
    return earlier + share * (readings(after) - earlier)


def _running_maximum(values: Array, reach: int) -> Array:
    """Down each column, over at least the last `reach` rows. The array API has no such scan, so the reach doubles."""
    xp = namespace(values)
    shift = 1
    while shift < reach:
        values = xp.concat([values[:shift, :], xp.maximum(values[shift:, :], values[:-shift, :])])
        shift *= 2
    return values
