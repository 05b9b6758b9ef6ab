"""What the report shows of the fitted rows, or of new ones. It is kept in memory, and never in a model file."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import Array, HostArray, Place, cdiv, like_input, to_host
from xpcluster.backend.checks import as_generator
from xpcluster.distances import Distance
from xpcluster.metrics.silhouette import silhouettes
from xpcluster.preprocessing.pca import PCA
from xpcluster.rows import Rows, as_rows, measuring, open_rows
from xpcluster.runtime.progress import Progress
from xpcluster.workflows.auto.chain import Chain, Fit
from xpcluster.workflows.auto.results import Results
from xpcluster.workflows.auto.time_chain import TimeChain, TimeFit
from xpcluster.workflows.over_time.order import Order

SILHOUETTE_SAMPLE = 10_000
_TELLING_COLUMNS, _BLAMED_COLUMNS = 3, 2
_LARGEST_CLUSTERS = 8
_FETCHED_ROWS = 10_000


class View(NamedTuple):
    """The fields up to `silhouettes` are empty for new data. The last five are None if the rows have no order."""

    points: HostArray  # The rows that have a cluster, on two principal components.
    projection: PCA | None  # The PCA that gave the points.
    sampled: HostArray  # The numbers of the rows that have a silhouette.
    silhouettes: HostArray
    rows: pd.DataFrame
    summary: dict[str, Any]
    times: pd.Series | None
    known: pd.Series | None
    order: Order | None
    readings: pd.DataFrame | None  # The few columns that are worth drawing.
    alarms: pd.DataFrame | None
    episodes: pd.DataFrame | None = None
    transitions: pd.DataFrame | None = None


def view_of(chain: Chain | TimeChain, results: Results, times: pd.Series | None, known: pd.Series | None) -> View:
    """A view with no points and no summary yet."""
    readings = None if results.order is None else _readings(chain, results)
    no_points = np.empty((0, 2)), None, np.empty(0, np.intp), np.empty(0)
    return View(*no_points, results.frame, {}, times, known, results.order, readings, results.alarms)


def with_points(view: View, fit: Fit | TimeFit, random_state: Any) -> View:
    if isinstance(fit, TimeFit):
        # The rows of a segment share one window, so they share its point, and the first stands for its silhouette.
        trace, backend = fit.labelled.trace, fit.chain.estimator.backend
        labels = trace.labels[trace.firsts]
        points, pca, picks, widths = _look_at(trace.points, labels, fit.chain.distance, None, backend, random_state)
        points, sampled = fit.labelled.for_every_row(points), fit.labelled.order.rows[trace.firsts[picks]]
    else:
        rows, labels, chain = fit.labelled.rows, fit.labelled.labels, fit.chain
        points, pca, picks, widths = _look_at(rows.scores, labels, chain.distance, chain.pca, fit.backend, random_state)
        sampled = rows.gaps.rows[picks]
    return view._replace(points=points, projection=pca, sampled=sampled, silhouettes=widths)


def _readings(chain: Chain | TimeChain, results: Results) -> pd.DataFrame:
    """First the columns that tell the clusters apart, and then those behind the worst alarms and the drift."""
    sensors, contrasts = chain.sensors, chain.profiles.contrasts.abs().to_numpy()
    ranked = np.argsort(-contrasts[:_LARGEST_CLUSTERS].mean(axis=0), kind="stable")
    telling = list(dict.fromkeys(sensors[j] for j in ranked))[:_TELLING_COLUMNS]
    blamed = [] if results.alarms is None else list(results.alarms["column"].unique()[:_BLAMED_COLUMNS])
    sensor_of = dict(zip(chain.profiles.centers.columns, sensors, strict=True))
    moved = [sensor_of.get(name, name) for name in (results.drift or {}).get("columns", [])[:_BLAMED_COLUMNS]]
    names = list(dict.fromkeys([*telling, *blamed, *moved]))
    readings = results.readings.select(np.array([chain.columns.columns.index(name) for name in names]))
    if Place.of(readings.values).is_host:
        return pd.DataFrame(readings.dense(), columns=names, copy=False)
    # A GPU sends only a sample and the most novel rows. Each stands for the rows up to the next.
    n = readings.shape[0]
    count = min(cdiv(n, 8), _FETCHED_ROWS)
    novel = np.argsort(-results.frame["novelty"].to_numpy(), kind="stable")[: cdiv(count, 4)]
    rows = np.unique(np.concatenate([np.arange(0, n, cdiv(n, count)), novel, np.minimum(novel + 1, n - 1)]))
    return pd.DataFrame(np.repeat(to_host(readings.rows(rows).dense()), np.diff(rows, append=n), axis=0), columns=names)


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
