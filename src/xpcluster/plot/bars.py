"""Figures made of bars or bands."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from xpcluster.backend.arrays import to_host
from xpcluster.backend.checks import as_floats
from xpcluster.metrics.labels import ranked
from xpcluster.plot.style import add_legend, axes_or_new, colors_of, largest, part_of, plain
from xpcluster.tables.roles import epoch_unit

_TIME_BINS, _MOST_BANDS = 200, 40


def explained_variance(pca: Any, *, ax: Axes | None = None) -> Axes:
    """Each component's share of the variance, and their running sum, for a fitted `PCA`."""
    ax, shares = axes_or_new(ax), to_host(part_of(pca, "explained_variance_ratio_", "a fitted PCA"))
    ax.stairs(shares, np.arange(len(shares) + 1) + 0.5, fill=True, label="each component")
    ax.plot(np.arange(len(shares)) + 1, np.cumsum(shares), color="C1", marker="." * (len(shares) <= 40), label="so far")
    ax.set(xlabel="Component", ylabel="Share of the variance", ylim=(0, 1.02))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, loc="center right")
    return ax


def silhouettes(values: Any, labels: Any, *, ax: Axes | None = None) -> Axes:
    """A band of sorted silhouettes for each cluster, from `metrics.silhouette_samples`. Up to 40 are drawn."""
    widths, ax = to_host(as_floats(values, "values")), axes_or_new(ax)
    if widths.ndim != 1:
        raise ValueError(
            f"values must be one silhouette for each row, from silhouette_samples; got shape {widths.shape}."
        )
    names, ranks = ranked(labels, len(widths))
    sizes = np.bincount(ranks)
    palette = colors_of(names)
    top = 0.0
    middles = []
    shown = largest(sizes, _MOST_BANDS)
    for rank in shown:
        height, levels = max(sizes[rank], 0.03 * sizes[shown].sum()), np.linspace(0, 1, 100)
        ax.fill_betweenx(
            top + height * levels, np.quantile(widths[ranks == rank], 1 - levels), color=palette[rank], linewidth=0
        )
        middles.append(top + height / 2)
        top += height + 0.01 * sizes[shown].sum()
    ax.axvline(widths.mean(), color="0.3", linestyle=":")
    ax.set_yticks(middles, [plain(name) for name in names[shown]], size="small")
    ax.set(xlabel=f"Silhouette (mean {widths.mean():.2f}, dotted)", ylabel="Cluster", ylim=(top, 0))
    return ax


def timeline(times: Any, labels: Any, *, ax: Axes | None = None) -> Axes:
    """Each cluster's share of the rows over time.

    Times are numbers, dates, or ISO 8601 text. For other text, such as 01/02/2027, rows keep their order.
    """
    column, ax = pd.Series(times).reset_index(drop=True), axes_or_new(ax)
    names, ranks = ranked(labels, len(column))
    when, axis_name = _as_times(column), plain("Time" if column.name is None else column.name, 60)
    if when is None or (when := _drawable(when)).isna().all():
        when, axis_name = pd.Series(np.arange(len(column))), "Row, in the table's order"
    is_date, is_timed = when.dtype.kind == "M", when.notna().to_numpy()
    values = when[is_timed].to_numpy("datetime64[us]" if is_date else np.float64).astype(np.float64)
    n_bins = min(_TIME_BINS, len(np.unique(values)))
    edges = np.linspace(
        values.min(), max(values.max(), values.min() + (1e6 if is_date else 1) * (n_bins == 1)), n_bins + 1
    )
    bins = np.minimum(np.searchsorted(edges, values, side="right") - 1, len(edges) - 2)
    counts = np.bincount(ranks[is_timed] * np.int64(len(edges)) + bins, minlength=len(names) * len(edges)).reshape(
        len(names), -1
    )
    shown, palette = largest(counts.sum(axis=1), _MOST_BANDS), colors_of(names)
    shares = counts[shown] / np.maximum(counts.sum(axis=0), 1)
    ax.stackplot(
        edges.astype("datetime64[us]") if is_date else edges, shares, colors=palette[shown], step="post", linewidth=0
    )
    if is_date:
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.set(xlabel=axis_name, ylabel="Share of the rows", ylim=(0, 1), xmargin=0)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, names, ranks)
    return ax


def _as_times(column: pd.Series) -> pd.Series | None:
    """The column as dates or numbers, or None if it holds neither."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds()
    if column.dtype.kind != "M" and (numbers := _parsed(column, pd.to_numeric)) is not None:
        numbers = numbers.astype(np.float64).where(np.isfinite)
        unit = epoch_unit(numbers.min(), numbers.max())
        return pd.to_datetime(numbers, unit=unit) if unit else numbers
    dates = _parsed(column, partial(pd.to_datetime, format="ISO8601", utc=True))
    return None if dates is None else dates.dt.tz_localize(None)


def _drawable(when: pd.Series) -> pd.Series:
    """Blank out placeholders such as 9999-12-31, which are not real times and which Matplotlib cannot draw."""
    return when.where(when.between("1678", "2262") if when.dtype.kind == "M" else when.abs() < 1e150)


def _parsed(column: pd.Series, parse: Callable[..., pd.Series]) -> pd.Series | None:
    return parse(column, errors="coerce") if parse(column[:100], errors="coerce").notna().mean() > 0.5 else None
