"""What the figures share."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from xpcluster.backend.arrays import HostArray

_MOST_IN_LEGEND = 20


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def part_of(model: Any, name: str, kind: str) -> Any:
    if not hasattr(model, name):
        raise ValueError(f"This figure needs {kind}; got {model!r}.")
    return getattr(model, name)


def colors_of(names: HostArray) -> HostArray:
    """An RGB row for each sorted label: ten strong colours, ten pale ones, and then scattered hues.

    A cluster number always gets the same colour, whichever other numbers are present.
    """
    numbers = names if names.dtype.kind in "iu" and names.min() >= 0 else np.arange(len(names))
    listed = colormaps["tab20"](np.r_[0:20:2, 1:20:2])[numbers % 20]
    return np.where(numbers[:, None] < 20, listed, colormaps["turbo"](numbers * 0.618034 % 1))[:, :3]


def largest(sizes: HostArray, most: int) -> HostArray:
    """The indices of the `most` largest groups, in rising order. In a tie, the earlier group is chosen."""
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def add_legend(ax: Axes, names: HostArray, ranks: HostArray) -> None:
    """Draw a legend of the largest groups beside the axes."""
    listed, palette = largest(np.bincount(ranks), _MOST_IN_LEGEND), colors_of(names)
    dots = [Line2D([], [], marker="o", linestyle="", color=palette[i], label=plain(names[i])) for i in listed]
    title = None if len(listed) == len(names) else f"{len(listed)} of {len(names):,}"
    ax.legend(
        handles=dots,
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
        labelspacing=0.2,
    )


def plain(text: Any, longest: int = 32) -> str:
    """The user's text, shortened, and escaped so that Matplotlib does not take it for a formula or a hidden label."""
    shown = " ".join(str(text).split())
    shown = shown if len(shown) <= longest else shown[: longest - 1] + "…"
    return " " * shown.startswith("_") + shown.replace("$", r"\$")
