"""Filling in missing readings from their neighbours in time."""

from collections.abc import Callable

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, fill_where, namespace, to_host
from xpcluster.signals.timeline import first_rows


def require_no_infinity(X: Array, row_number: Callable[[int], int] = int) -> None:
    """NaN is a missing reading, but infinity is a fault. `row_number` gives the user's number for a row of X."""
    xp = namespace(X)
    is_infinite = xp.reshape(xp.isinf(X), (-1,))
    if bool(xp.any(is_infinite)):
        row, column = divmod(int(xp.nonzero(is_infinite)[0][0]), X.shape[1])
        raise ValueError(f"X contains infinity at row {row_number(row)}, column {column}.")


def without_dropouts(windows: Array) -> Array:
    """Float64 windows of shape (windows, rows, channels), each interpolated by itself.

    A channel that lacks more than half of a window becomes all NaN there.
    """
    place = Place.of(windows)
    xp = place.xp
    n, window, d = windows.shape
    n_missing = to_host(xp.sum(xp.astype(xp.isnan(windows), xp.int64), axis=1))
    damaged = np.flatnonzero(n_missing.any(axis=1))
    if not len(damaged):
        return windows
    readings = xp.reshape(xp.take(windows, place.put(damaged), axis=0), (-1, d))
    filled = xp.reshape(interpolated(readings, np.full(len(damaged), window)), (-1, window, d))
    filled = fill_where(filled, place.put(2 * n_missing[damaged, None, :] > window), np.nan)
    sources = np.arange(n)
    sources[damaged] = n + np.arange(len(damaged))
    return xp.take(xp.concat([windows, filled]), place.put(sources), axis=0)


def interpolated(X: Array, lengths: HostArray, longest: int | None = None) -> Array:
    """X in float64, with each NaN on the straight line between the readings before and after it.

    The rows are consecutive stretches of these lengths, and each is filled by itself. At the ends of a stretch the
    nearest reading is repeated. A column with no reading in a stretch stays NaN there. So does a pause
    between readings that are more than `longest` rows apart.
    """
    place = Place.of(X)
    xp = place.xp
    n, d = X.shape
    X = as_float64(X)
    rows = xp.broadcast_to(place.arange(n)[:, None], (n, d))
    reach = int(lengths.max())
    before = _running_maximum(fill_where(rows, xp.isnan(X), -1), reach)
    after = -xp.flip(_running_maximum(xp.flip(fill_where(-rows, xp.isnan(X), -n), axis=0), reach), axis=0)

    starts = place.put(np.repeat(first_rows(lengths), lengths))[:, None]
    stops = place.put(np.repeat(np.cumsum(lengths), lengths))[:, None]
    has_before = before >= starts
    has_after = after < stops
    pauses = xp.minimum(after, stops) - xp.maximum(before, starts)
    before = xp.where(has_before, before, xp.where(has_after, after, rows))
    after = xp.where(has_after, after, before)

    def readings(at: Array) -> Array:
        cells = xp.reshape(at * d + place.arange(d), (-1,))
        return xp.reshape(xp.take(xp.reshape(X, (-1,)), cells), (n, d))

    share = as_float64(rows - before) / as_float64(fill_where(after - before, after == before, 1))
    earlier = readings(before)
    filled = earlier + share * (readings(after) - earlier)
    return filled if longest is None else fill_where(filled, pauses > longest, np.nan)


def noise_between_readings(X: Array) -> HostArray:
    """Each column's noise variance, from the steps between its readings, however many NaN lie between them.

    It is raised by three standard errors, because a few readings may lie close to each other by chance.
    """
    place = Place.of(X)
    xp = place.xp
    rows = xp.broadcast_to(place.arange(X.shape[0])[:, None], X.shape)
    latest = xp.take_along_axis(X, _running_maximum(fill_where(rows, xp.isnan(X), 0), X.shape[0]), axis=0)
    steps = X[1:, :] - latest[:-1, :]
    counts = np.maximum(to_host(xp.sum(xp.astype(~xp.isnan(steps), xp.int64), axis=0)), 1)
    squares = to_host(xp.sum(fill_where(steps * steps, xp.isnan(steps), 0.0), axis=0))
    return squares / (2 * counts) * (1 + 3 / np.sqrt(counts))


def _running_maximum(values: Array, reach: int) -> Array:
    """Down each column, over at least the last `reach` rows. The array API has no such scan, so the reach doubles."""
    xp = namespace(values)
    shift = 1
    while shift < reach:
        values = xp.concat([values[:shift, :], xp.maximum(values[shift:, :], values[:-shift, :])])
        shift *= 2
    return values
