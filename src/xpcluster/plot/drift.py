"""Figures that compare new data with the fitted data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from xpcluster.plot.style import ALARM_COLOR, Names, axes_or_new, cluster_texts, colors_of, largest, plain

MOST_BARS = 12
_FITTED_COLOR = "0.78"


def shares(summary: Mapping[str, Any], *, names: Names = None, ax: Axes | None = None) -> Axes:
    """Draw each cluster's share of new rows beside its share of the fitted rows.

    The figure shows whether the plant was run differently. Another mix of the same clusters is not drift. The 12
    clusters with the largest share in either table are drawn.

    Parameters
    ----------
    summary : dict
        The summary that `AutoCluster.assess` gives for the new rows.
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
    shifts : How far the columns have moved.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X, states = xc.datasets.make_sensor_data(600, 6, 2, random_state=0)
    >>> summary = xc.AutoCluster(2, "kmeans").fit(X[::2]).assess(X[1::2]).summary
    >>> xc.plot.shares(summary).get_xlabel()
    'Share of the rows'
    """
    by_cluster = _drift_of(summary)["shares"]
    ax = axes_or_new(ax)
    fitted, new = (np.array([share[key] for share in by_cluster.values()]) for key in ("fitted", "new"))
    shown = largest(np.maximum(fitted, new), MOST_BARS)
    numbers = np.array([int(number) for number in by_cluster])[shown]  # JSON turns the keys into text.
    y = np.arange(len(shown))
    ax.barh(y - 0.25, fitted[shown], 0.25, color=_FITTED_COLOR)
    ax.barh(y + 0.1, new[shown], 0.45, color=colors_of(numbers))
    ax.set_yticks(y, cluster_texts(numbers, names), size="small")
    ax.set(xlabel="Share of the rows", xlim=(0, None), ylim=(len(shown) - 0.5, -0.5))
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    keys = [Patch(color=_FITTED_COLOR, label="fitted"), Patch(color=colors_of(numbers)[0], label="new (in colour)")]
    ax.legend(handles=keys, frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    return ax


def shifts(summary: Mapping[str, Any], *, ax: Axes | None = None) -> Axes:
    """Draw how far the columns that drifted in new rows have moved from their usual values.

    The figure shows which sensors to look at when a model no longer fits. Shifts are measured in standard deviations
    within the clusters, so that columns with different units can be compared. The 12 largest are drawn.

    Parameters
    ----------
    summary : dict
        The summary that `AutoCluster.assess` gives for the new rows.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    See Also
    --------
    shares : How the clusters' shares have changed.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X, states = xc.datasets.make_sensor_data(600, 6, 2, random_state=0)
    >>> model = xc.AutoCluster(2, "kmeans").fit(X[::2])
    >>> new = X[1::2].copy()
    >>> new[:, 3] += X[:, 3].std()
    >>> xc.plot.shifts(model.assess(new).summary).get_yticklabels()[0].get_text()
    'x3'
    """
    drift = _drift_of(summary)
    ax = axes_or_new(ax)
    sizes = drift["sizes"]
    columns = drift["columns"][:MOST_BARS]
    if not columns:
        ax.set_title("No column has drifted")
    ax.barh(range(len(columns)), [sizes[name] for name in columns], 0.6, color=ALARM_COLOR)
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.set_yticks(range(len(columns)), [plain(name, 28) for name in columns], size="small")
    limit = 1.05 * max([1, *(abs(sizes[name]) for name in columns)])
    ax.set(xlabel="Shift, in standard deviations", xlim=(-limit, limit), ylim=(max(len(columns), 1) - 0.5, -0.5))
    ax.xaxis.set_major_locator(MaxNLocator(5, symmetric=True))
    return ax


def _drift_of(summary: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(summary, Mapping) or "drift" not in summary:
        raise ValueError(
            "This figure needs the summary that AutoCluster.assess gives for new rows, with its entry 'drift'. "
            "A model from an earlier release gives none; fit it again."
        )
    return summary["drift"]
