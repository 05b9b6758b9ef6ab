"""Figures of one number against another."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from xpcluster.plot.style import axes_or_new, plain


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
