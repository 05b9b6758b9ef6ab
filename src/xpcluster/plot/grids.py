"""Figures that are tables of colour."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from xpcluster.metrics.labels import ranked
from xpcluster.plot.style import axes_or_new, largest, part_of, plain

_MOST_ROWS, _MOST_CLUSTERS, _MOST_WRITTEN = 30, 40, 400


def profiles(model: Any, *, ax: Axes | None = None) -> Axes:
    """How far each cluster of an `AutoCluster` lies from the other rows, in the 30 most distinctive columns."""
    contrasts = part_of(model, "contrasts_", "a fitted AutoCluster").iloc[:_MOST_CLUSTERS]
    # This lists the most distinctive column of each cluster, then the second of each, and so on.
    by_rank = np.argsort(-contrasts.abs().to_numpy(), axis=1, kind="stable").T.ravel()
    chosen = contrasts.iloc[:, pd.unique(by_rank)[:_MOST_ROWS]]
    chosen = chosen.iloc[:, np.argsort(chosen.abs().to_numpy().argmax(axis=0), kind="stable")]
    ax, limit = axes_or_new(ax), float(np.clip(chosen.abs().to_numpy().max(), 1, 3))
    image = _grid(ax, chosen.T, "RdBu_r", -limit, limit)
    ax.figure.colorbar(image, ax=ax, label="Standard deviations from the other rows", aspect=30)
    return ax


def contingency(known: Any, labels: Any, *, ax: Axes | None = None) -> Axes:
    """How the rows of each known label are shared among the clusters."""
    table, ax = count_table(known, labels), axes_or_new(ax)
    shares = table.div(table.sum(axis=1).clip(lower=1), axis=0)
    _grid(ax, shares, "Blues", 0, 1)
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


def _grid(ax: Axes, table: pd.DataFrame, colormap: str, low: float, high: float) -> Any:
    ax.set_xticks(range(table.shape[1]), [plain(name) for name in table.columns], size="small")
    ax.set_yticks(range(table.shape[0]), [plain(name, 40) for name in table.index], size="small")
    ax.set_xlabel("Cluster")
    return ax.imshow(table.to_numpy(), colormap, vmin=low, vmax=high, aspect="auto", interpolation="nearest")
