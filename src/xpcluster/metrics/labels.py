"""Rows with labels of any kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import array_api_compat as compat
import numpy as np

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.backend.checks import require_one_each
from xpcluster.rows import Rows, as_rows, open_rows
from xpcluster.rows.partition import Partition
from xpcluster.rows.sources import is_dask
from xpcluster.runtime.workload import LIGHT, Workload


@contextmanager
def labelled_rows(
    X: Any, labels: Any, sample_weight: Any, backend: str, workload: Workload = LIGHT
) -> Iterator[tuple[Rows, Partition]]:
    """The rows, and their clusters in the order of the sorted labels."""
    with open_rows(as_rows(X), sample_weight, backend, workload) as rows:
        if not (is_dask(X) and is_dask(labels)):
            names, ranks = ranked(labels, rows.n_rows)
            yield rows, Partition.of(rows, ranks, len(names))
            return
        given = rows.column_of(labels)
        names = rows.reduce(lambda block, part: ranked(part, block.n_rows, first_row=block.start)[0], _union, given)
        column = rows.column(
            lambda _, part: np.searchsorted(names, _as_labels(part, len(part), "labels")).astype(np.int32), given
        )
        yield rows, Partition.of_column(rows, column, len(names))


def _union(first: HostArray, second: HostArray) -> HostArray:
    return ranked(np.concatenate([first, second]), len(first) + len(second))[0]


def _as_labels(labels: Any, n_rows: int, name: str) -> HostArray:
    values = to_host(labels) if compat.is_array_api_obj(labels) else np.asarray(labels)
    require_one_each(values.shape, n_rows, name)
    return values


def ranked(labels: Any, n_rows: int, name: str = "labels", first_row: int = 0) -> tuple[HostArray, HostArray]:
    """The distinct labels in order, and each row's index among them."""
    values = _as_labels(labels, n_rows, name)
    if values.dtype.kind in "iu" and int(values.min()) == 0 and values.max() < n_rows:  # Counting avoids a sort.
        is_used = np.bincount(values.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[values]
    if values.dtype.kind in "fO":
        from pandas import isna

        for row in np.flatnonzero(isna(values))[:1]:
            raise ValueError(f"{name} has a missing value at row {first_row + row}.")
    try:
        names, ranks = np.unique(values, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"{name} must be all numbers or all text: {error}.") from None
    return names, ranks.astype(np.int32)


def require_clusters(weights: HostArray, score: str, n_rows: float = np.inf) -> None:
    """Refuse too few or too many clusters for a score. `weights` has the total weight of each cluster."""
    count = np.count_nonzero(weights)
    if not 2 <= count < n_rows:
        most = "" if n_rows == np.inf else f", and fewer clusters than rows (or their total weight, {n_rows:g})"
        raise ValueError(f"{score} needs at least 2 clusters{most}. Number of labels is {count}.")
