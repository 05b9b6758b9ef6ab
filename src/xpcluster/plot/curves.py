"""Figures of one number against another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from xpcluster.plot.style import axes_or_new, part_of, plain


def selection(result: Any, scores: Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the scores that chose the number of clusters.

    The figure shows how clear the choice was. Each score is drawn against the number of clusters, K, in a band of one
    standard error. A dotted line marks the chosen K.

    Parameters
    ----------
    result : Selection
        What `xpcluster.select_k` gives, or `AutoCluster.selection_`.
    scores : str or list of str, optional
        The columns of `result.scores` to draw. By default it is the one that decided.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    See Also
    --------
    xpcluster.select_k : Computes the scores.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X, states = xc.datasets.make_sensor_data(300, 8, 3, random_state=0)
    >>> xc.plot.selection(xc.select_k(X, range(1, 5), random_state=0)).get_xlabel()
    'Number of clusters'
    """
    criterion = part_of(result, "criterion", "the result of select_k")
    names = [criterion] if scores is None else [scores] if isinstance(scores, str) else list(scores)
    for name in names:
        if f"{name}_spread" not in result.scores:
            raise ValueError(f"{name!r} is not a score; there are {', '.join(result.scores.columns[::2])}.")
    ax = axes_or_new(ax)
    table = result.scores
    for name in names:
        values = table[name].to_numpy()
        spread = table[f"{name}_spread"].to_numpy()
        (line,) = ax.plot(table.index, values, marker=".", label=name)
        ax.fill_between(table.index, values - spread, values + spread, color=line.get_color(), alpha=0.25, linewidth=0)
    ax.axvline(result.best_k, color="0.3", linestyle=":", label=f"K = {result.best_k}")
    ax.set(xlabel="Number of clusters", ylabel="Score on held-out rows")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(frameon=False)
    return ax


def cost_history(fits: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cost of k-means fits against the iteration.

    The figure shows whether a fit has converged, and compares how fast several fits get there.

    Parameters
    ----------
    fits : estimator, list or dict
        A fitted model that has `cost_history_`, a list of such models, or a dict of them by name. In a dict, a list of
        costs may stand for a model.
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
    >>> ax = xc.plot.cost_history({"Lloyd": xc.KMeans(3, random_state=0).fit(X), "by hand": [9e6, 4e6, 3e6]})
    >>> len(ax.lines)
    2
    """
    if not isinstance(fits, Mapping):
        models = fits if isinstance(fits, list | tuple) else [fits]
        fits = {f"{number}: {type(model).__name__}": model for number, model in enumerate(models, 1)}
    curves = {name: np.asarray(getattr(fit, "cost_history_", fit)) for name, fit in fits.items()}
    for name, costs in curves.items():
        if costs.ndim != 1:
            raise ValueError(f"{name} is not a fitted k-means model, nor a list of costs.")
    ax = axes_or_new(ax)
    for name, costs in curves.items():
        ax.plot(costs, marker="." if len(costs) <= 60 else "", label=plain(name))
    ax.set(xlabel="Iteration", ylabel="Cost")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax
