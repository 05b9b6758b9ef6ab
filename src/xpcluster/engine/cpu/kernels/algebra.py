"""Matrix products on all cores. BLAS rounds differently for each number of its own threads, so it is
held to one, and the work is cut into pieces that depend on the shapes alone."""

import numpy as np

from xpcluster.backend.arrays import HostArray, spans
from xpcluster.runtime.blas import blas
from xpcluster.runtime.threads import is_alone

WIDEST_FOR_ONE_THREAD = 1024  # The side of a square product. Threads share a wider one.
_PANEL = 128


def multiply(left: HostArray, right: HostArray) -> HostArray:
    """For a wide `right`, which the threads share by columns."""
    result = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    blas.run_all(
        lambda part: np.matmul(left, right[:, part], out=result[:, part]), list(spans(right.shape[1], 4 * _PANEL))
    )
    return result


def gram(vectors: HostArray) -> HostArray:
    result = np.empty((len(vectors), len(vectors)), vectors.dtype)

    def fill(panel: slice) -> None:
        result[panel, panel.start :] = products = vectors[panel] @ vectors[panel.start :].T
        result[panel.stop :, panel] = products[:, len(products) :].T

    blas.run_all(fill, list(spans(len(vectors), max(_PANEL, len(vectors) // 16))))
    return result


def eigh(matrix: HostArray, count: int | None = None) -> tuple[HostArray, HostArray]:
    if len(matrix) > WIDEST_FOR_ONE_THREAD and not is_alone.get():
        return blas.run_aside(lambda: np.linalg.eigh(matrix))
    with blas.one_thread():
        if count is None or 6 * count > len(matrix) or len(matrix) < 64:
            return np.linalg.eigh(matrix)
        import scipy.linalg

        return scipy.linalg.eigh(matrix, subset_by_index=(len(matrix) - count, len(matrix) - 1), check_finite=False)
