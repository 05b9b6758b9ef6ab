"""What the report shows of the fitted rows. It is kept in memory, and never in a model file."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.distances import Distance
from xpcluster.metrics.silhouette import silhouettes
from xpcluster.preprocessing.pca import PCA
from xpcluster.rows import Rows, measuring
from xpcluster.runtime.progress import Progress

SILHOUETTE_SAMPLE = 10_000


class View(NamedTuple):
    rows: pd.DataFrame
    points: HostArray  # the clustered rows on two principal components
    projection: PCA | None  # that gave them
    sampled: HostArray  # row numbers, and their silhouettes
    silhouettes: HostArray
    times: pd.Series | None
    known: pd.Series | None


def flat_points(X: Array, rows: Rows, distance: Distance, pca: PCA | None) -> tuple[HostArray, PCA | None]:
    """`rows` are X's."""
    if pca is None and rows.n_rows > 1:
        if (transformed := measuring.transformed_rows(rows, distance)) is not rows:
            X = transformed.output(lambda block: block.values, transformed.n_columns)
        pca = PCA(min(2, *X.shape), backend=rows.backend, progress=False).set_output(transform="default")
        X = pca.fit_transform(X)
    points = to_host(X[:, : min(2, X.shape[1])])
    return np.column_stack([points, np.zeros((len(points), 2 - points.shape[1]))]), pca


def sampled_silhouettes(
    rows: Rows, distance: Distance, labels: HostArray, rng: np.random.Generator
) -> tuple[HostArray, HostArray]:
    picks = np.sort(rng.choice(rows.n_rows, min(rows.n_rows, SILHOUETTE_SAMPLE), replace=False))
    if not 1 < len(np.unique(labels[picks])) < len(picks):
        return picks[:0], np.empty(0)
    return picks, silhouettes(
        measuring.transformed_rows(rows.subset(picks), distance), distance, labels[picks], Progress()
    )
