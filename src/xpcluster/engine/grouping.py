"""Putting neighbouring centres side by side, so that one lower bound can stand for a group of them."""

import numpy as np

from xpcluster.backend.arrays import HostArray, cdiv


def order_by_group(centers: HostArray, size: int) -> HostArray:
    """An order of the centres in which each run of `size` lies close together.

    It affects speed alone: any order gives the same labels.
    """
    order = np.arange(len(centers), dtype=np.int32)
    if 1 < size < len(centers):
        with np.errstate(all="ignore"):
            _bisect(centers, order, size)
    return order


def _bisect(centers: HostArray, order: HostArray, size: int) -> None:
    n_groups = cdiv(len(order), size)
    if n_groups == 1:
        return
    points = centers[order]
    points -= points.mean(axis=0)
    # Power iteration toward the widest direction. einsum leaves the BLAS threads asleep.
    positions = np.einsum("ij,j->i", points, points[0])
    for _ in range(2):
        direction = np.einsum("i,ij->j", np.sign(positions), points)
        positions = np.einsum("ij,j->i", points, direction)
    order[:] = order[np.argsort(positions, kind="stable")]
    middle = n_groups // 2 * size
    _bisect(centers, order[:middle], size)
    _bisect(centers, order[middle:], size)
