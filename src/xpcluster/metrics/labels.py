"""Rows with labels of any kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import array_api_compat as compat
import numpy as np

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.backend.checks import as_matrix, as_weights
from xpcluster.rows import Rows, open_rows


@contextmanager
def labelled_rows(
    X: Any, labels: Any, sample_weight: Any, backend: str, work: float = 1
) -> Iterator[tuple[Rows, HostArray, int]]:
    """The rows, their labels as ranks among the distinct labels, and how many those are."""
    matrix = as_matrix(X)
    names, ranks = ranked(labels, matrix.shape[0])
    with open_rows(matrix, as_weights(sample_weight, matrix.shape[0]), backend, work) as rows:
        yield rows, ranks, len(names)


def ranked(labels: Any, n_rows: int, name: str = "labels") -> tuple[HostArray, HostArray]:
    """The distinct labels in order, and each row's place among them."""
    values = to_host(labels) if compat.is_array_api_obj(labels) else np.asarray(labels)
    if values.shape != (n_rows,):
        raise ValueError(f"{name} must have shape ({n_rows},), one for each row; got {values.shape}.")
    if values.dtype.kind in "iu" and int(values.min()) == 0 and values.max() < n_rows:  # no need to sort
        is_used = np.bincount(values.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[values]
    if values.dtype.kind in "fO":
        from pandas import isna

        for row in np.flatnonzero(isna(values))[:1]:
            raise ValueError(f"{name} has a missing value at row {row}.")
    try:
        names, ranks = np.unique(values, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"{name} must be all numbers or all text: {error}.") from None
    return names, ranks.astype(np.int32)


def require_clusters(weights: HostArray, score: str, n_rows: float = np.inf) -> None:
    """`weights` are the clusters'."""
    count = np.count_nonzero(weights)
    if not 2 <= count < n_rows:
        most = "" if n_rows == np.inf else f", and fewer clusters than rows (or their total weight, {n_rows:g})"
        raise ValueError(f"{score} needs at least 2 clusters{most}. Number of labels is {count}.")
