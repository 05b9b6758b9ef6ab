"""The centroids and medoids of clusters whose rows have strengths of membership."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, to_host
from xpcluster.distances import Distance
from xpcluster.engine.portable.pairwise import tile_spans
from xpcluster.kmeans.ties import first_best
from xpcluster.rows import Rows
from xpcluster.runtime.progress import Progress


def members_of_clusters(labels: HostArray) -> list[HostArray]:
    """The row numbers of each cluster. Noise is left out."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels + 1)))[1:-1]


def centroids(rows: Rows, labels: HostArray, strengths: HostArray) -> Array:
    """Each cluster's mean, weighted by the strengths."""
    place = rows.place
    origins = rows.take(np.array([members[0] for members in members_of_clusters(labels)]))
    sums = rows.engine.group_sums(rows.whole(), place.put(strengths), origins, place.put(np.maximum(labels, 0)))
    return as_float64(origins) + sums.steps_to_means()


def medoid_rows(
    transformed: Rows, distance: Distance, labels: HostArray, strengths: HostArray, progress: Progress
) -> HostArray:
    """In each cluster, the row whose distances to the others, weighted by their strengths, have the least sum."""
    medoids = []
    for members in members_of_clusters(labels):
        X = transformed.take(members)
        weights = transformed.place.put(strengths[members])
        row_spans, column_spans = tile_spans(X, len(members), len(members))
        totals = np.empty(len(members))
        for rows in row_spans:
            progress.show("medoids", rows.start, len(members))
            with transformed.engine.steady_algebra():
                parts = (
                    transformed.engine.distances(distance, X[rows, :], X[some, :]) @ weights[some]
                    for some in column_spans
                )
                totals[rows] = to_host(sum(parts))
        medoids.append(members[first_best(totals)])
    return np.array(medoids)
