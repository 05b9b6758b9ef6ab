"""Figures of one number against another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from xpcluster.plot.style import axes_or_new, part_of, plain


def selection(result: Any, scores: Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """Scores of `select_k` against K, with their spread; by default the one that chose K. That K is marked."""
    criterion = part_of(result, "criterion", "the result of select_k")
    names = [criterion] if scores is None else [scores] if isinstance(scores, str) else list(scores)
    for name in names:
        if f"{name}_spread" not in result.scores:
            raise ValueError(f"{name!r} is not a score; there are {', '.join(result.scores.columns[::2])}.")
    ax, table = axes_or_new(ax), result.scores
    for name in names:
        values, spread = table[name].to_numpy(), table[f"{name}_spread"].to_numpy()
        (line,) = ax.plot(table.index, values, marker=".", label=name)
        ax.fill_between(table.index, values - spread, values + spread, color=line.get_color(), alpha=0.25, linewidth=0)
    ax.axvline(result.best_k, color="0.3", linestyle=":", label=f"K = {result.best_k}")
    ax.set(xlabel="Number of clusters", ylabel="Score on held-out rows")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax


def cost_history(fits: Any, *, ax: Axes | None = None) -> Axes:
    """Cost against iteration. `fits` is a fitted model, a list of them, or a dict of them by name.

    A list of costs may stand for a model in a dict.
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
