"""Rows on two principal components."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.backend.checks import as_matrix, positive_count
from xpcluster.metrics.labels import ranked
from xpcluster.plot.style import Names, add_legend, axes_or_new, colors_of
from xpcluster.preprocessing.pca import PCA

MOST_DOTS = 10_000
_BINS = 200


def clusters(
    X: Any,
    labels: Any,
    components: Sequence[int] = (1, 2),
    *,
    names: Names = None,
    ax: Axes | None = None,
    backend: str = "auto",
) -> Axes:
    """Draw the rows on two principal components, coloured by cluster.

    The figure gives a first look at how the clusters lie. Clusters that overlap here may still be apart in other
    directions. Past 10,000 rows the dots give way to a density map, in which every row still counts. A cell's hue is
    the mean of its rows' colours, and its depth grows with the logarithm of their number.

    Parameters
    ----------
    X : array of shape (n_rows, n_columns)
        The rows. Scale them first if the columns have different units.
    labels : array of shape (n_rows,)
        The cluster or the known label of each row.
    components : pair of int, default=(1, 2)
        The components on the x axis and the y axis, counted from 1.
    names : dict, optional
        What to call each label, such as `AutoCluster.names_`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.
    backend : str, default="auto"
        Where the principal components are computed, as for `xpcluster.KMeans`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    See Also
    --------
    explained_variance : How much of the data each component holds.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X, states = xc.datasets.make_sensor_data(300, 8, 2, random_state=0)
    >>> ax = xc.plot.clusters(xc.StandardScaler().fit_transform(X), states, names={0: "idle"})
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['idle', '1']
    """
    matrix = as_matrix(X)
    chosen = [positive_count(component, "Each component") for component in components]
    if len(chosen) != 2 or max(chosen) > min(matrix.shape):
        raise ValueError(f"components must be two numbers from 1 to {min(matrix.shape)}; got {components!r}.")
    pca = PCA(max(chosen), backend=backend).set_output(transform="default")
    points = to_host(pca.fit_transform(matrix))[:, np.subtract(chosen, 1)]
    return draw_points(points, labels, component_names(pca, chosen), names, ax)


def component_names(pca: PCA | None, numbers: Sequence[int]) -> list[str]:
    shares = () if pca is None else to_host(pca.explained_variance_ratio_)
    return [f"Component {i} ({shares[i - 1]:.1%} of the variance)" if i <= len(shares) else "" for i in numbers]


def draw_points(points: HostArray, labels: Any, axis_names: Sequence[str], names: Names, ax: Axes | None) -> Axes:
    distinct, ranks = ranked(labels, len(points))
    ax = axes_or_new(ax)
    palette = colors_of(distinct)
    (left, right), (bottom, top) = limits = [_limits(column) for column in points.T]
    inside = ((points >= (left, bottom)) & (points <= (right, top))).all(axis=1)
    if len(points) <= MOST_DOTS:
        order = np.random.default_rng(0).permutation(len(points))  # No cluster should hide the others.
        size = float(np.clip(20_000 / len(points), 4, 30))
        ax.scatter(points[order, 0], points[order, 1], c=palette[ranks[order]], s=size, alpha=0.7, linewidths=0)
    else:
        image = _density(points[inside], palette[ranks[inside]], limits)
        ax.imshow(image, extent=(left, right, bottom, top), origin="lower", aspect="auto", interpolation="nearest")
    ax.set(xlim=limits[0], ylim=limits[1], xlabel=axis_names[0], ylabel=axis_names[1])
    if not inside.all():
        ax.text(0.01, 0.01, f"{np.count_nonzero(~inside):,} far rows lie outside", transform=ax.transAxes, size="small")
    ax.locator_params(nbins=5)
    add_legend(ax, distinct, np.bincount(ranks), names, above=True)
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
