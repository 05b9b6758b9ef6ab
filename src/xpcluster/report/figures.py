"""The page's figures, as PNG."""

import io
import threading
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from xpcluster import plot
from xpcluster.backend.arrays import to_host
from xpcluster.plot.scatter import component_names, draw_points
from xpcluster.workflows.auto.estimator import AutoCluster

DOTS_PER_INCH, _WIDTH = 120, 6.0


class Picture(NamedTuple):
    title: str
    caption: str
    png: bytes


def pictures(model: AutoCluster) -> list[Picture]:
    return [Picture(title, caption, _png(draw, height)) for title, caption, draw, height in _plans(model)]


def _plans(model: AutoCluster) -> Iterator[tuple[str, str, Callable[..., Any], float]]:
    view, summary = model.view(), model.summary_
    clusters = view.rows["cluster"].to_numpy()
    kept = clusters >= 0
    axes = component_names(view.projection, [1, 2])
    yield (
        "Clusters",
        "All rows, on the first two principal components.",
        partial(draw_points, view.points, clusters[kept], axes),
        4,
    )
    if model.selection_:
        yield (
            "Choice of K",
            model.selection_.notes[0] + " The band is one standard error.",
            partial(plot.selection, model.selection_),
            4,
        )
    if model.n_clusters_ > 1:
        height = float(np.clip(1.2 + 0.13 * len(model.columns_), 3, 5))
        yield (
            "Cluster profiles",
            "The columns that tell most. Red is above the other rows, blue below.",
            partial(plot.profiles, model),
            height,
        )
    if len(view.sampled):
        source = "all rows" if len(view.sampled) == kept.sum() else f"a seeded sample of {len(view.sampled):,} rows"
        caption = f"From {source}. Near 1 a row lies deep in its cluster; below 0 another is nearer on average."
        yield "Silhouettes", caption, partial(plot.silhouettes, view.silhouettes, clusters[view.sampled]), 4
    if model.pca_:
        caption = (
            f"The {summary['pca']['components']} components kept hold {summary['pca']['variance']:.1%} of the variance."
        )
        yield "Explained variance", caption, partial(plot.explained_variance, model.pca_), 4
    if len(tree := getattr(model.model_, "linkage_matrix_", ())):
        own = to_host(model.model_.labels_)
        numbers, of_prototypes = (
            clusters[kept][np.unique(own, return_index=True)[1]],
            getattr(model.model_, "prototype_labels_", None),
        )
        if of_prototypes is not None:
            leaves = numbers[to_host(of_prototypes)]
        else:
            leaves = clusters[kept] if len(tree) + 1 == len(own) else numbers
        yield "Dendrogram", "The top of the tree, truncated to 30 branches.", partial(plot.dendrogram, tree, leaves), 4
    if view.times is not None:
        yield (
            "Clusters over time",
            "Each cluster's share of the rows.",
            partial(plot.timeline, view.times[kept], clusters[kept]),
            4,
        )


_drawing = threading.Lock()  # overlapping `catch_warnings` blocks would leave all warnings off


def _png(draw: Callable[..., Any], height: float) -> bytes:
    figure, file = Figure((_WIDTH, height), DOTS_PER_INCH, layout="constrained"), io.BytesIO()
    ax = figure.subplots()
    ax.spines[["top", "right"]].set_visible(False)
    with _drawing, warnings.catch_warnings(action="ignore"):  # a name may have letters that the font lacks
        draw(ax=ax)
        figure.savefig(file, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return file.getvalue()
