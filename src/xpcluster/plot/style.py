"""What the figures share."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from xpcluster.backend.arrays import HostArray


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def colors(count: int) -> HostArray:
    """RGB rows: ten strong colours, ten pale ones, and then evenly scattered hues."""
    listed = colormaps["tab20"](np.r_[0:20:2, 1:20:2])
    return np.concatenate([listed, colormaps["turbo"](np.arange(max(count - 20, 0)) * 0.618034 % 1)])[:count, :3]


def plain(text: Any, longest: int = 32) -> str:
    """Users' text, short, and not read as a formula or as a hidden label."""
    shown = " ".join(str(text).split())
    shown = shown if len(shown) <= longest else shown[: longest - 1] + "…"
    return " " * shown.startswith("_") + shown.replace("$", r"\$")
