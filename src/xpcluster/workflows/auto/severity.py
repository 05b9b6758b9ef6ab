"""The distance of a row with a wild reading, measured from the readings as they came."""

import numpy as np

from xpcluster.backend.arrays import HostArray, block_rows, spans, to_host
from xpcluster.distances import Distance
from xpcluster.preprocessing.pca import PCA
from xpcluster.rows import as_rows, open_rows
from xpcluster.workflows.auto import space
from xpcluster.workflows.auto.cleaning import Cleaned


def true_distances(
    cleaned: Cleaned,
    kept: HostArray,
    labels: HostArray,
    distances: HostArray,
    pca: PCA | None,
    distance: Distance,
    centers: HostArray,
    backend: str,
) -> HostArray:
    """`labels` and `distances` are those of the `kept` rows, with their wild readings pulled in.

    Pulling a reading in keeps it from choosing the cluster, but would make a bad fault look milder than a small one.
    """
    result, wild = distances.copy(), np.flatnonzero(cleaned.by_row[1, kept])
    for span in spans(len(wild), block_rows(cleaned.matrix, cleaned.matrix.shape[1])):
        places, matrix = wild[span], cleaned.untamed(kept[wild[span]])
        scores = matrix if pca is None else to_host(pca.transform(matrix))
        if (is_undefined := distance.undefined_in(scores)) is not None:
            is_defined = ~is_undefined.reshape(len(scores), -1).any(axis=1)
            places, scores = places[is_defined], scores[is_defined]
        if len(places):
            with open_rows(as_rows(scores), None, backend) as rows:
                result[places] = space.measure(rows, distance, centers, labels[places]).distance
    return result
