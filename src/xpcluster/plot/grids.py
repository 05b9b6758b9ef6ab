"""Figures that are tables of colour."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from xpcluster.metrics.labels import ranked
from xpcluster.plot.style import Names, axes_or_new, cluster_texts, largest, letters_across, part_of, plain

MOST_PROFILES = 20
_MOST_ROWS = 30
_MOST_CLUSTERS = 40
_MOST_WRITTEN = 400


def profiles(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how far each cluster lies from the other rows, column by column.

    The figure shows at a glance what tells the clusters apart. A red cell means that the cluster's mean is above that
    of the other rows, and a blue one that it is below. The 30 most telling columns and the first 20 clusters are drawn.

    Parameters
    ----------
    model : AutoCluster
        A fitted or loaded model. The figure shows its `contrasts_`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X, states = xc.datasets.make_sensor_data(300, 8, 3, random_state=0)
    >>> xc.plot.profiles(xc.AutoCluster(3, "kmeans").fit(X)).images[0].get_array().shape
    (8, 3)
    """
    contrasts = part_of(model, "contrasts_", "a fitted AutoCluster").iloc[:MOST_PROFILES]
    # This lists the most distinctive column of each cluster, then the second of each, and so on.
    by_rank = np.argsort(-contrasts.abs().to_numpy(), axis=1, kind="stable").T.ravel()
    chosen = contrasts.iloc[:, pd.unique(by_rank)[:_MOST_ROWS]]
    chosen = chosen.iloc[:, np.argsort(chosen.abs().to_numpy().argmax(axis=0), kind="stable")]
    ax = axes_or_new(ax)
    limit = float(np.clip(chosen.abs().to_numpy().max(), 1, 3))
    image = _grid(ax, chosen.T, None, "RdBu_r", -limit, limit)
    bar = ax.inset_axes((1.04, 0, 0.05, 1))
    ax.figure.colorbar(image, bar, label="Standard deviations", ticks=MaxNLocator(4, symmetric=True))
    return ax


def contingency(known: Any, labels: Any, *, names: Names = None, ax: Axes | None = None) -> Axes:
    """Draw how the rows of each known label are shared among the clusters.

    The figure shows which known labels the clusters find, split or mix up. A cell's colour is its share of the known
    label's rows, and its text is their number. The 30 commonest known labels and the 40 largest clusters are drawn.

    Parameters
    ----------
    known : array of shape (n_rows,)
        The known label of each row.
    labels : array of shape (n_rows,)
        The cluster of each row.
    names : dict, optional
        What to call each label, such as `AutoCluster.names_`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import xpcluster as xc
    >>> ax = xc.plot.contingency(["walk", "walk", "sit", "sit"], [0, 0, 0, 1])
    >>> ax.images[0].get_array().tolist()
    [[0.5, 0.5], [1.0, 0.0]]
    """
    table = count_table(known, labels)
    ax = axes_or_new(ax)
    shares = table.div(table.sum(axis=1).clip(lower=1), axis=0)
    _grid(ax, shares, names, "Blues", 0, 1)
    for row, column in np.argwhere(table.to_numpy() > 0) if table.size <= _MOST_WRITTEN else ():
        color = "white" if shares.iloc[row, column] > 0.55 else "black"
        ax.text(column, row, f"{table.iloc[row, column]:,}", ha="center", va="center", color=color, size="small")
    ax.set_ylabel("Known label")
    return ax


def count_table(known: Any, labels: Any) -> pd.DataFrame:
    """The 30 commonest known labels by the 40 largest clusters."""
    classes, rows = ranked(known, len(labels), "known")
    clusters, columns = ranked(labels, len(labels))
    shown_rows = largest(np.bincount(rows), _MOST_ROWS)
    shown_columns = largest(np.bincount(columns), _MOST_CLUSTERS)
    is_shown = np.isin(rows, shown_rows) & np.isin(columns, shown_columns)
    counts = np.zeros((len(shown_rows), len(shown_columns)), np.int64)
    cells = np.searchsorted(shown_rows, rows[is_shown]), np.searchsorted(shown_columns, columns[is_shown])
    np.add.at(counts, cells, 1)
    return pd.DataFrame(counts, classes[shown_rows], clusters[shown_columns])


def _grid(ax: Axes, table: pd.DataFrame, names: Names, colormap: str, low: float, high: float) -> Any:
    texts = cluster_texts(table.columns, names)
    # The names of the rows take up to half of the width.
    is_crowded = len(texts) * (max(map(len, texts)) + 1) > letters_across(ax) / 2
    size = "small" if len(texts) <= 16 else "xx-small"
    ax.set_xticks(range(len(texts)), texts, size=size, rotation=90 if is_crowded else 0)
    ax.set_yticks(range(table.shape[0]), [plain(name) for name in table.index], size="small")
    ax.set_xlabel("Cluster")
    return ax.imshow(table.to_numpy(), colormap, vmin=low, vmax=high, aspect="auto", interpolation="nearest")
