"""The page's figures, as PNG."""

import io
import threading
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from xpcluster import plot
from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.plot.scatter import component_names, draw_points
from xpcluster.workflows.auto.estimator import AutoCluster

DOTS_PER_INCH = 120
_WIDTH_INCHES = 6.0
_drawing = threading.Lock()  # Overlapping `catch_warnings` blocks would leave all warnings switched off.


class Picture(NamedTuple):
    title: str
    caption: str
    png: bytes


class _Plan(NamedTuple):
    title: str
    caption: str
    draw: Callable[..., Any]  # It takes the axes as `ax`.
    height_inches: float = 4


def pictures(model: AutoCluster) -> list[Picture]:
    return [Picture(plan.title, plan.caption, _png(plan.draw, plan.height_inches)) for plan in _plans(model)]


def _plans(model: AutoCluster) -> Iterator[_Plan]:
    view = model.view()
    clusters = view.rows["cluster"].to_numpy()
    has_cluster = clusters >= 0
    labels = clusters[has_cluster]
    draw = partial(draw_points, view.points, labels, component_names(view.projection, [1, 2]))
    of_what = " of their windows' features" if model.summary_.get("over_time", {}).get("window") else ""
    yield _Plan("Clusters", f"All rows, on the first two principal components{of_what}.", draw)
    if model.selection_ and len(model.selection_.scores):
        caption = model.selection_.notes[0] + " The band is one standard error." * (
            model.selection_.criterion != "score"
        )
        yield _Plan("Choice of K", caption, partial(plot.selection, model.selection_))
    if model.n_clusters_ > 1:
        caption = "The columns that best tell the clusters apart. Red is above the other rows, and blue is below."
        height = float(np.clip(1.2 + 0.13 * model.centers_.shape[1], 3, 5))
        yield _Plan("Cluster profiles", caption, partial(plot.profiles, model), height)
    if len(view.sampled):
        source = "all rows" if len(view.sampled) == len(labels) else f"a seeded sample of {len(view.sampled):,} rows"
        caption = f"From {source}. Near 1 a row lies deep in its cluster; below 0 another is nearer on average."
        yield _Plan("Silhouettes", caption, partial(plot.silhouettes, view.silhouettes, clusters[view.sampled]))
    if model.pca_:
        pca = model.summary_["pca"]
        caption = f"The {pca['components']} components kept hold {pca['variance']:.1%} of the variance."
        yield _Plan("Explained variance", caption, partial(plot.explained_variance, model.pca_))
    if len(tree := getattr(model.model_, "linkage_matrix_", ())):
        caption = "The top of the tree, truncated to 30 branches."
        fitted = clusters[has_cluster | view.rows["novel"].to_numpy()]  # Noise is in the tree too.
        yield _Plan("Dendrogram", caption, partial(plot.dendrogram, tree, _leaf_labels(model.model_, fitted)))
    caption = "Each cluster's share of the rows."
    order = view.order if model.over_time else None
    if order is not None and (order.times is None or len(order.lengths) > 1):
        # Recordings may overlap in time, so they are shown side by side.
        rows = pd.Series(np.arange(len(labels)), name="Row, with one recording after the other")
        yield _Plan("Clusters over time", caption, partial(plot.timeline, rows, labels[order.rows]))
    elif order is not None:
        yield _Plan("Clusters over time", caption, partial(plot.timeline, order.times, labels[order.rows]))
    elif view.times is not None:
        yield _Plan("Clusters over time", caption, partial(plot.timeline, view.times[has_cluster], labels))


def _leaf_labels(clusterer: Any, labels: HostArray) -> HostArray:
    """The cluster of each leaf of the tree. Leaves are prototypes, rows, or (in a divisive tree) the clusters.

    `labels` are the rows' clusters as the report numbers them, which may differ from the clusterer's own numbers.
    """
    own_labels = to_host(clusterer.labels_)
    new_numbers = labels[np.unique(own_labels, return_index=True)[1]]
    if (prototype_labels := getattr(clusterer, "prototype_labels_", None)) is not None:
        return new_numbers[to_host(prototype_labels)]
    return labels if len(clusterer.linkage_matrix_) + 1 == len(labels) else new_numbers


def _png(draw: Callable[..., Any], height: float) -> bytes:
    figure = Figure((_WIDTH_INCHES, height), DOTS_PER_INCH, layout="constrained")
    file = io.BytesIO()
    ax = figure.subplots()
    ax.spines[["top", "right"]].set_visible(False)
    with _drawing, warnings.catch_warnings(action="ignore"):  # A name may have letters that the font lacks.
        draw(ax=ax)
        figure.savefig(file, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return file.getvalue()
