"""Passes over a table that has missing readings and outliers."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, block_rows, fill_where, namespace, round_up, spans
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.cleaning import LabelSums, Limits, Readings, Repairs, Scales
from xpcluster.runtime import scratch

_TEMPORARIES = 4  # About so many float64 copies of a block exist at once.


class PortableCleaning:
    def interleaved_extremes(self, readings: Readings, n_sets: int) -> tuple[Array, Array, Array]:
        place, (n, d) = Place.of(readings.values), readings.shape
        xp = place.xp
        least = place.zeros((n_sets, d), xp.float64) + np.inf
        greatest = -least
        counts = place.zeros(d, xp.int64)
        for span in spans(n, round_up(block_rows(readings.values, _TEMPORARIES * d), n_sets)):
            block = readings.rows(span).dense()
            padding = place.zeros((-block.shape[0] % n_sets, d), xp.float64) + np.nan
            block = xp.reshape(xp.concat([block, padding]), (-1, n_sets, d))
            is_missing = xp.isnan(block)
            least = xp.minimum(least, xp.min(fill_where(block, is_missing, np.inf), axis=0))
            greatest = xp.maximum(greatest, xp.max(fill_where(block, is_missing, -np.inf), axis=0))
            counts += _count(~is_missing, (0, 1))
        return least, greatest, counts

    def label_sums(self, readings: Readings, limits: Limits, groups: HostArray, labels: HostArray, k: int) -> LabelSums:
        place = Place.of(readings.values)
        xp = place.xp
        limits_of = _by_row(place, (limits.low, limits.high), groups)
        all_labels = place.put(labels, xp.int64)

        def block_sums(span: slice) -> LabelSums:
            block, (low, high) = readings.rows(span).dense(), limits_of(span)
            is_skipped = ~((block >= low) & (block <= high))
            # The array API has no scatter-add, so a matrix of zeros and ones picks each label's rows.
            members = xp.astype(all_labels[span] == place.arange(k)[:, None], xp.float64)
            counts = members @ xp.astype(~is_skipped, xp.float64)
            origins = members @ fill_where(block, is_skipped, 0.0) / fill_where(counts, counts == 0, 1.0)
            gaps = fill_where(block - members.T @ origins, is_skipped | (all_labels[span] < 0)[:, None], 0.0)
            return LabelSums(counts, origins, members @ gaps, members @ (gaps * gaps))

        return reduce(LabelSums.merge, map(block_sums, _blocks(readings, k)))

    def clean(
        self, readings: Readings, limits: Limits, scales: Scales, groups: HostArray, dtype: str
    ) -> tuple[Array, Repairs]:
        place, (n, d) = Place.of(readings.values), readings.shape
        xp = place.xp
        result = scratch.empty((n, d), dtype) if place.is_host else place.empty((n, d), getattr(xp, dtype))
        by_row, by_column = place.zeros((2, n), xp.int32), place.zeros((2, d), xp.int64)
        rules_of = _by_row(place, (*limits, *scales), groups)
        for span in _blocks(readings):
            block = readings.rows(span).dense()
            low, high, least, greatest, fill, shift, factor = rules_of(span)
            is_missing, is_low, is_high = xp.isnan(block), block < low, block > high
            block = xp.where(is_missing, fill, xp.where(is_low, least, xp.where(is_high, greatest, block)))
            result[span, :] = xp.astype((block - shift) * factor, result.dtype, copy=False)
            for kind, marks in enumerate((is_missing, is_low | is_high)):
                by_row[kind, span] = xp.astype(_count(marks, 1), xp.int32)
                by_column[kind, :] += _count(marks, 0)
        by_row, by_column = fetch(by_row, by_column)
        return result, Repairs(*by_row, *by_column)


def _blocks(readings: Readings, least_width: int = 1) -> Iterator[slice]:
    n, d = readings.shape
    return spans(n, block_rows(readings.values, _TEMPORARIES * max(d, least_width)))


def _by_row(place: Place, by_group: tuple[HostArray, ...], groups: HostArray) -> Callable[[slice], list[Array]]:
    """A function that gives these arrays for a span of rows. The values of a single group are broadcast instead."""
    stacked = place.put(np.stack(by_group))
    arrays = [stacked[index, ...] for index in range(len(by_group))]
    if stacked.shape[1] == 1:
        return lambda span: arrays
    numbers = place.put(groups)
    return lambda span: [place.xp.take(array, numbers[span], axis=0) for array in arrays]


def _count(marks: Array, axis: int | tuple[int, ...]) -> Array:
    xp = namespace(marks)
    return xp.sum(xp.astype(marks, xp.int64), axis=axis)
