"""Passes over a table that has missing readings and outliers."""

from functools import reduce
from typing import TypeVar

import numpy as np

from xpcluster.backend.arrays import HostArray, cdiv, spans
from xpcluster.engine.cpu.kernels import cleaning
from xpcluster.engine.cpu.kernels.jit import read_only
from xpcluster.engine.protocols.cleaning import LabelSums, Limits, Readings, Repairs, Scales
from xpcluster.runtime import scratch
from xpcluster.runtime.threads import run_all

_VALUES_PER_TASK = 1 << 20
_MOST_TASKS = 16
_ROWS_PER_RESULT_ROW = 64  # Each task has results of its own, which must stay small beside its rows.

Arrays = TypeVar("Arrays", Readings, Limits, Scales)


class CpuCleaning:
    def interleaved_extremes(self, readings: Readings, n_sets: int) -> tuple[HostArray, HostArray, HostArray]:
        d = readings.shape[1]

        def extremes(span: slice) -> tuple[HostArray, HostArray]:
            minima, counts = np.full((2, n_sets, d), np.inf), np.zeros(d, np.int64)
            cleaning.update_extremes(_for_kernel(readings.rows(span)), span.start, minima, counts)
            return minima, counts

        minima, counts = zip(*run_all(extremes, _tasks(readings, n_sets)), strict=True)
        least, negated = reduce(np.minimum, minima)
        return least, -negated, np.add.reduce(counts)

    def label_sums(self, readings: Readings, limits: Limits, groups: HostArray, labels: HostArray, k: int) -> LabelSums:
        limits, labels = _for_kernel(limits), labels.astype(np.intp, copy=False)

        def sums(span: slice) -> LabelSums:
            result = LabelSums(*np.zeros((4, k, readings.shape[1])))
            cleaning.add_label_sums(_for_kernel(readings.rows(span)), limits, groups[span], labels[span], result)
            return result

        return reduce(LabelSums.merge, run_all(sums, _tasks(readings, k)))

    def clean(
        self, readings: Readings, limits: Limits, scales: Scales, groups: HostArray, dtype: str
    ) -> tuple[HostArray, Repairs]:
        n, d = readings.shape
        limits, scales = _for_kernel(limits), _for_kernel(scales)
        result, by_row = scratch.empty((n, d), dtype), np.zeros((n, 2), np.int32)

        def clean_span(span: slice) -> HostArray:
            part, by_column = _for_kernel(readings.rows(span)), np.zeros((2, d), np.int64)
            cleaning.clean(part, limits, scales, groups[span], result[span], by_row[span], by_column)
            return by_column

        by_column = np.add.reduce(run_all(clean_span, _tasks(readings, 0)))
        return result, Repairs(*by_row.T, *by_column)


def _tasks(readings: Readings, n_result_rows: int) -> list[slice]:
    """The table's shape alone decides the spans, so that sums do not depend on the number of threads."""
    n, d = readings.shape
    return list(spans(n, max(_VALUES_PER_TASK // d, cdiv(n, _MOST_TASKS), _ROWS_PER_RESULT_ROW * n_result_rows)))


def _for_kernel(arrays: Arrays) -> Arrays:
    """One layout for all input, so that each kernel is compiled only once for each float type."""
    return type(arrays)(*(read_only(np.ascontiguousarray(array)) for array in arrays))
