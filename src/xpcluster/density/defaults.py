"""Parameters that suit a table's size, for callers who give none."""

import math
from typing import Any

import numpy as np

from xpcluster.backend.arrays import cdiv
from xpcluster.density.points import Points, core_distances
from xpcluster.distances import Distance
from xpcluster.hierarchy.linkage import tree_workload
from xpcluster.hierarchy.methods import METHODS, as_distance
from xpcluster.rows import as_whole, measuring, open_rows
from xpcluster.runtime.progress import Progress

_CORE_SHARE = 0.95
_SAMPLE = 2000


def default_min_samples(n_rows: int) -> int:
    """About ln N, the rate at which a density estimate from nearest neighbours becomes consistent."""
    return min(max(round(math.log(n_rows)), 3), n_rows)


def hdbscan_defaults(n_rows: int) -> dict[str, int]:
    """A cluster needs √N rows, so that a longer table can show rarer states without breaking into fragments."""
    return {"min_cluster_size": max(math.isqrt(n_rows), 5), "min_samples": default_min_samples(n_rows)}


def dbscan_defaults(X: Any, metric: str | Distance = "euclidean", backend: str = "auto") -> dict[str, Any]:
    """The radius that holds twice `min_samples` around 95% of the distinct rows, judged on an even sample of them.

    A radius that only just makes core rows would break a thin cluster at its chance gaps.
    """
    matrix = as_whole(X)
    with open_rows(matrix, None, backend, tree_workload(matrix, METHODS["single"], metric)) as rows:
        points = Points(rows, measuring.fitted_distance(rows, as_distance(metric, rows.whole())))
        min_samples = default_min_samples(rows.n_rows)
        sample = np.arange(0, points.count, cdiv(points.count, _SAMPLE))
        cores, _, _ = core_distances(
            points.index, sample, points.weights, min(2 * min_samples, rows.n_rows), Progress()
        )
        eps = float(np.quantile(cores, _CORE_SHARE))
        if not eps and points.count > 1:  # Nearly all rows repeat, so a radius must reach the next distinct row.
            eps = float(np.median(points.index.k_nearest(sample, 2)[1][:, 1]))
    return {"eps": eps or 1.0, "min_samples": min_samples}
