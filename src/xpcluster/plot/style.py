"""What the figures share: their axes, the clusters' colours, legends, and the user's text."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from xpcluster.backend.arrays import HostArray, cdiv

ALARM_COLOR = "#d10000"
NO_CLUSTER_COLOR = (0.88, 0.88, 0.88)
LONGEST_CLUSTER_NAME = 24
_MOST_IN_LEGEND = 20
_MOST_LEGEND_ROWS = 5
# The order in which "tab20" is used. Red and grey come late, because they mark alarms and rows with no cluster.
_STRONG_COLORS = np.array([0, 2, 4, 8, 18, 16, 10, 12, 14, 6])
_INCHES_PER_LETTER = 0.075

Names = Mapping[Any, Any] | None


def axes_or_new(ax: Axes | None, inches: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=inches, layout="constrained")[1]


def part_of(model: Any, name: str, kind: str) -> Any:
    if not hasattr(model, name):
        raise ValueError(f"This figure needs {kind}; got {model!r}.")
    return getattr(model, name)


def letters_across(ax: Axes) -> int:
    """About how many small letters fit side by side in the width of the axes."""
    return int(ax.bbox.width / ax.figure.dpi / _INCHES_PER_LETTER)


def colors_of(labels: HostArray) -> HostArray:
    """An RGB row for each distinct label: ten strong colours, ten pale ones, and then scattered hues.

    A cluster number always gets the same colour, whichever other numbers are present. A negative one gets grey.
    """
    numbers = labels if labels.dtype.kind in "iu" else np.arange(len(labels))
    listed = colormaps["tab20"](np.r_[_STRONG_COLORS, _STRONG_COLORS + 1])[numbers % 20]
    colors = np.where(numbers[:, None] < 20, listed, colormaps["turbo"](numbers * 0.618034 % 1))[:, :3]
    return np.where(numbers[:, None] < 0, NO_CLUSTER_COLOR, colors)


def largest(sizes: HostArray, most: int) -> HostArray:
    """The indices of the `most` largest groups, in rising order. In a tie, the earlier group is chosen."""
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def add_legend(ax: Axes, labels: HostArray, sizes: HostArray, names: Names, *, above: bool = False) -> None:
    """Draw a legend of the largest clusters, beside the axes or above them. `labels` are the distinct labels."""
    listed = largest(sizes, _MOST_IN_LEGEND)
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    if above:
        longest = max(map(len, cluster_texts(labels[listed], names)))
        n_columns = max(letters_across(ax) // (longest + 4), 1)
        listed = largest(sizes, min(_MOST_IN_LEGEND, n_columns * _MOST_LEGEND_ROWS))
        n_columns = cdiv(len(listed), cdiv(len(listed), n_columns))  # This fills the legend's rows evenly.
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": n_columns, "borderaxespad": 0}
    dots = [Line2D([], [], marker="s", linestyle="", color=color) for color in colors_of(labels)[listed]]
    ax.legend(
        dots,
        cluster_texts(labels[listed], names),
        title=None if len(listed) == len(labels) else f"The {len(listed)} largest of {len(labels):,}",
        title_fontsize="small",
        alignment="left",
        frameon=False,
        fontsize="small",
        labelspacing=0.2,
        columnspacing=1,
        handlelength=1,
        handletextpad=0.4,
        **place,
    )


def cluster_texts(labels: Any, names: Names) -> list[str]:
    """What a figure calls each of these clusters: its name if it has one, or else its label."""
    return [plain((names or {}).get(label, label), LONGEST_CLUSTER_NAME) for label in labels]


def plain(text: Any, longest: int = 32) -> str:
    """The user's text, shortened, and escaped so that Matplotlib does not take it for a formula or a hidden label."""
    shown = shortened(text, longest)
    return " " * shown.startswith("_") + shown.replace("$", r"\$")


def shortened(text: Any, longest: int) -> str:
    """The text on one line. A long one loses its middle, because the tags of sensors often differ only at the end."""
    shown = " ".join(str(text).encode("utf-8", "replace").decode().split())
    if len(shown) <= longest:
        return shown
    n_last = (longest - 1) // 2
    return f"{shown[: longest - 1 - n_last]}…{shown[-n_last:]}"
