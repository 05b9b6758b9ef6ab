"""What the report shows of the fitted rows. It is kept in memory, and never in a model file."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import Array, HostArray, like_input, to_host
from xpcluster.backend.checks import as_generator
from xpcluster.distances import Distance
from xpcluster.metrics.silhouette import silhouettes
from xpcluster.preprocessing.pca import PCA
from xpcluster.rows import Rows, as_rows, measuring, open_rows
from xpcluster.runtime.progress import Progress
from xpcluster.workflows.auto.chain import Fit
from xpcluster.workflows.auto.ordering import LaterOrder
from xpcluster.workflows.auto.time_chain import TimeFit
from xpcluster.workflows.over_time.order import Order

SILHOUETTE_SAMPLE = 10_000


class View(NamedTuple):
    rows: pd.DataFrame
    points: HostArray  # The rows that have a cluster, on two principal components.
    projection: PCA | None  # The PCA that gave the points.
    sampled: HostArray  # The numbers of the rows that have a silhouette.
    silhouettes: HostArray
    times: pd.Series | None
    known: pd.Series | None
    order: Order | LaterOrder | None = None  # None if the rows have no order.


def view_of(fit: Fit | TimeFit, times: pd.Series | None, known: pd.Series | None, random_state: Any) -> View:
    if isinstance(fit, TimeFit):
        # The rows of a segment share one window, so they share its point, and the first stands for its silhouette.
        trace, backend = fit.labelled.trace, fit.chain.estimator.backend
        labels = trace.labels[trace.firsts]
        points, pca, picks, widths = _look_at(trace.points, labels, fit.chain.distance, None, backend, random_state)
        sampled = fit.labelled.order.rows[trace.firsts[picks]]
        return View(fit.frame, fit.labelled.for_every_row(points), pca, sampled, widths, times, known)
    rows, labels, chain = fit.labelled.rows, fit.labelled.labels, fit.chain
    points, pca, picks, widths = _look_at(rows.scores, labels, chain.distance, chain.pca, fit.backend, random_state)
    return View(fit.frame, points, pca, rows.gaps.rows[picks], widths, times, known)


def _look_at(
    X: Array, labels: HostArray, distance: Distance, pca: PCA | None, backend: str, random_state: Any
) -> tuple[HostArray, PCA | None, HostArray, HostArray]:
    """The points of the rows that have a cluster, the PCA that gave them, and some rows with their silhouettes."""
    members = np.flatnonzero(labels >= 0)
    with open_rows(as_rows(X), None, backend) as scores:
        picks = as_generator(random_state).choice(len(members), min(len(members), SILHOUETTE_SAMPLE), replace=False)
        picks, widths = _silhouettes(scores, distance, labels, members[np.sort(picks)])
        # Silhouettes take the most temporary memory, so the points are made after them.
        points, pca = _flat_points(X, scores, distance, pca)
    if len(members) < len(labels):
        points = points[members]
    return points, pca, picks, widths


def _flat_points(X: Array, rows: Rows, distance: Distance, pca: PCA | None) -> tuple[HostArray, PCA | None]:
    """X's first two principal components. `rows` are X's, and `pca` is the one that gave X, if any did."""
    if pca is None and rows.n_rows > 1:
        if (transformed := measuring.transformed_rows(rows, distance)) is not rows:
            X = like_input(transformed.output(lambda block: block.values, transformed.n_columns), X)
        pca = PCA(min(2, *X.shape), backend=rows.backend, progress=False).set_output(transform="default")
        X = pca.fit_transform(X)
    points = to_host(X[:, : min(2, X.shape[1])])
    return np.column_stack([points, np.zeros((len(points), 2 - points.shape[1]))]), pca


def _silhouettes(rows: Rows, distance: Distance, labels: HostArray, picks: HostArray) -> tuple[HostArray, HostArray]:
    """The picked rows and their silhouettes, or none if silhouettes are undefined for them."""
    if not 1 < len(np.unique(labels[picks])) < len(picks):
        return picks[:0], np.empty(0)
    sample = measuring.transformed_rows(rows.subset(picks), distance)
    return picks, silhouettes(sample, distance, labels[picks], Progress())
