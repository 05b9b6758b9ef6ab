"""Rows on two principal components."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.backend.checks import as_matrix, positive_count
from xpcluster.metrics.labels import ranked
from xpcluster.plot.style import add_legend, axes_or_new, colors_of
from xpcluster.preprocessing.pca import PCA

_MOST_DOTS, _BINS = 10_000, 200


def clusters(
    X: Any, labels: Any, components: Sequence[int] = (1, 2), *, ax: Axes | None = None, backend: str = "auto"
) -> Axes:
    """The rows of X on two of its principal components, counted from 1, coloured by cluster or by known label.

    Past 10,000 rows every row still counts, in a density map: hue is the mean of the rows' colours in a cell,
    and depth grows with the logarithm of their number.
    """
    matrix, chosen = as_matrix(X), [positive_count(component, "Each component") for component in components]
    if len(chosen) != 2 or max(chosen) > min(matrix.shape):
        raise ValueError(f"components must be two numbers from 1 to {min(matrix.shape)}; got {components!r}.")
    pca = PCA(max(chosen), backend=backend).set_output(transform="default")
    points = to_host(pca.fit_transform(matrix))[:, np.subtract(chosen, 1)]
    return draw_points(points, labels, component_names(pca, chosen), ax)


def component_names(pca: PCA | None, numbers: Sequence[int]) -> list[str]:
    shares = () if pca is None else to_host(pca.explained_variance_ratio_)
    return [f"Component {i} ({shares[i - 1]:.1%} of the variance)" if i <= len(shares) else "" for i in numbers]


def draw_points(points: HostArray, labels: Any, axis_names: Sequence[str], ax: Axes | None) -> Axes:
    names, ranks = ranked(labels, len(points))
    ax, palette = axes_or_new(ax), colors_of(names)
    (left, right), (bottom, top) = limits = [_limits(column) for column in points.T]
    inside = ((points >= (left, bottom)) & (points <= (right, top))).all(axis=1)
    if len(points) <= _MOST_DOTS:
        order = np.random.default_rng(0).permutation(len(points))  # No cluster should hide the others.
        size = float(np.clip(20_000 / len(points), 4, 30))
        ax.scatter(points[order, 0], points[order, 1], c=palette[ranks[order]], s=size, alpha=0.7, linewidths=0)
    else:
        image = _density(points[inside], palette[ranks[inside]], limits)
        ax.imshow(image, extent=(left, right, bottom, top), origin="lower", aspect="auto", interpolation="nearest")
    ax.set(xlim=limits[0], ylim=limits[1], xlabel=axis_names[0], ylabel=axis_names[1])
    if not inside.all():
        ax.text(0.01, 0.01, f"{np.count_nonzero(~inside):,} far rows lie outside", transform=ax.transAxes, size="small")
    add_legend(ax, names, ranks)
    return ax


def _limits(values: HostArray) -> tuple[float, float]:
    """Axis limits that include all values, except for a few outliers that would squeeze the rest into a corner."""
    low, high = np.quantile(values, [0.002, 0.998], method="nearest")
    shown = values[(values >= low - 2 * (high - low)) & (values <= high + 2 * (high - low))] if high > low else values
    margin = 0.03 * float(np.ptp(shown)) or 0.5
    return float(shown.min()) - margin, float(shown.max()) + margin


def _density(points: HostArray, tints: HostArray, limits: list[tuple[float, float]]) -> HostArray:
    x, y = (
        ((column - low) / (high - low) * _BINS).astype(np.intp)
        for column, (low, high) in zip(points.T, limits, strict=True)
    )
    counts, *sums = (np.bincount(y * _BINS + x, values, _BINS**2) for values in (None, *tints.T))
    depth = np.where(counts > 0, 0.3 + 0.7 * np.log1p(counts) / np.log1p(counts.max()), 0)
    return np.clip(np.stack([*(sums / np.maximum(counts, 1)), depth], axis=1), 0, 1).reshape(_BINS, _BINS, 4)
