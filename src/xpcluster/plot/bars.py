"""Figures made of bars or bands."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from xpcluster.backend.arrays import to_host
from xpcluster.backend.checks import as_floats
from xpcluster.metrics.labels import ranked
from xpcluster.plot.style import Names, add_legend, axes_or_new, cluster_texts, colors_of, largest, part_of, plain
from xpcluster.plot.times import drawable_times, label_dates

_TIME_BINS = 200
MOST_BANDS = 24
_MOST_STACKED = 40


def explained_variance(pca: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each principal component's share of the variance, and the running total.

    The figure helps to choose how many components to keep. Past the point where the bars flatten out, further
    components mostly hold noise.

    Parameters
    ----------
    pca : PCA
        A fitted `xpcluster.PCA`, such as `AutoCluster.pca_`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    See Also
    --------
    clusters : The rows on two of the components.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X, states = xc.datasets.make_sensor_data(300, 8, 3, random_state=0)
    >>> xc.plot.explained_variance(xc.PCA(4).fit(X)).get_ylabel()
    'Share of the variance'
    """
    shares = to_host(part_of(pca, "explained_variance_ratio_", "a fitted PCA"))
    ax = axes_or_new(ax)
    ax.stairs(shares, np.arange(len(shares) + 1) + 0.5, fill=True, label="each component")
    ax.plot(np.arange(len(shares)) + 1, np.cumsum(shares), color="C1", marker="." * (len(shares) <= 40), label="so far")
    ax.set(xlabel="Component", ylabel="Share of the variance", ylim=(0, 1.02))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    return ax


def silhouettes(values: Any, labels: Any, *, names: Names = None, ax: Axes | None = None) -> Axes:
    """Draw a band of sorted silhouettes for each cluster.

    The figure shows which clusters are well apart. A row with a silhouette near 1 lies deep in its cluster, and one
    below 0 is on average nearer to another. The 24 largest clusters are drawn, and a dotted line marks the mean.

    Parameters
    ----------
    values : array of shape (n_rows,)
        The silhouette of each row, from `xpcluster.metrics.silhouette_samples`.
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

    References
    ----------
    * P. J. Rousseeuw, "Silhouettes: a graphical aid to the interpretation and validation of cluster analysis",
      Journal of Computational and Applied Mathematics 20, 1987.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X, labels = [[0.0], [1.0], [10.0], [11.0]], [0, 0, 1, 1]
    >>> xc.plot.silhouettes(xc.metrics.silhouette_samples(X, labels), labels).get_xlabel()
    'Silhouette (mean 0.90, dotted)'
    """
    widths = to_host(as_floats(values, "values"))
    if widths.ndim != 1:
        raise ValueError(
            f"values must be one silhouette for each row, from silhouette_samples; got shape {widths.shape}."
        )
    distinct, ranks = ranked(labels, len(widths))
    ax = axes_or_new(ax)
    sizes = np.bincount(ranks)
    palette = colors_of(distinct)
    shown = largest(sizes, MOST_BANDS)
    levels = np.linspace(0, 1, 100)
    total = sizes[shown].sum()
    top = 0.0
    middles = []
    for rank in shown:
        height = max(sizes[rank], 0.08 * total)  # A small cluster still needs room for its name.
        band = np.quantile(widths[ranks == rank], 1 - levels)
        ax.fill_betweenx(top + height * levels, band, color=palette[rank], linewidth=0)
        middles.append(top + height / 2)
        top += height + 0.01 * total
    ax.axvline(widths.mean(), color="0.3", linestyle=":")
    ax.set_yticks(middles, cluster_texts(distinct[shown], names), size="small")
    ax.set(xlabel=f"Silhouette (mean {widths.mean():.2f}, dotted)", ylabel="Cluster", ylim=(top, 0))
    ax.locator_params("x", nbins=6)
    return ax


def timeline(times: Any, labels: Any, *, names: Names = None, ax: Axes | None = None) -> Axes:
    """Draw each cluster's share of the rows over time.

    The figure shows when each cluster is common, also where the rows are in no order or the clusters change from
    row to row. Time is cut into at most 200 bins, and the 40 largest clusters are drawn.

    Parameters
    ----------
    times : array of shape (n_rows,)
        Numbers, dates, or ISO 8601 text. Other text, such as 01/02/2027, is not guessed at: the rows then keep their
        order.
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

    See Also
    --------
    traces : The readings themselves over time, with the states shaded.

    Examples
    --------
    >>> import xpcluster as xc
    >>> xc.plot.timeline(["2027-01-02", "2027-01-05", "2027-02-01"], [0, 1, 0]).get_ylabel()
    'Share of the rows'
    """
    column = pd.Series(times).reset_index(drop=True)
    distinct, ranks = ranked(labels, len(column))
    ax = axes_or_new(ax)
    when = drawable_times(column)
    axis_name = plain("Time" if column.name is None else column.name, 60)
    if when is None:
        when = pd.Series(np.arange(len(column)))
        axis_name = "Row, in the table's order"
    is_date = when.dtype.kind == "M"
    is_timed = when.notna().to_numpy()
    values = when[is_timed].to_numpy("datetime64[us]" if is_date else np.float64).astype(np.float64)

    n_bins = min(_TIME_BINS, len(np.unique(values)))
    one_second = 1e6 if is_date else 1
    edges = np.linspace(values.min(), values.max() + one_second * (n_bins == 1), n_bins + 1)
    bins = np.minimum(np.searchsorted(edges, values, side="right") - 1, n_bins - 1)
    cells = ranks[is_timed] * np.int64(len(edges)) + bins
    counts = np.bincount(cells, minlength=len(distinct) * len(edges)).reshape(len(distinct), -1)
    shown = largest(counts.sum(axis=1), _MOST_STACKED)
    shares = counts[shown] / np.maximum(counts.sum(axis=0), 1)

    x = edges.astype("datetime64[us]") if is_date else edges
    ax.stackplot(x, shares, colors=colors_of(distinct)[shown], step="post", linewidth=0)
    if is_date:
        label_dates(ax)
        axis_name += f", from {when.min():%Y-%m-%d}"
    ax.set(xlabel=axis_name, ylabel="Share of the rows", ylim=(0, 1), xmargin=0)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, distinct, np.bincount(ranks), names)
    return ax
