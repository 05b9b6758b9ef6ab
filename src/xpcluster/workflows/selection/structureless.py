"""Rows with the data's spread and no clusters."""

import numpy as np

from xpcluster.backend.arrays import as_float64, to_host
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Squares
from xpcluster.preprocessing.pca import PCA
from xpcluster.rows import Rows

_LEAST_AXES = 32


class Structureless:
    """Rows that are uniform in a box along the data's leading principal axes, with the data's variance along each.

    Of all shapes with one peak and that spread, a box gains the most from being cut. The other axes are too short to
    be cut. With a squared distance they add only `constant_cost` to each row, so they are left out. Otherwise they are
    filled with the data's residuals, shuffled in each column.
    """

    def __init__(self, rows: Rows, distance: Distance | None, most_clusters: int) -> None:
        X, xp = rows.whole(), rows.place.xp
        n_axes = min(*X.shape, max(_LEAST_AXES, 2 * most_clusters))
        pca = PCA(n_axes, backend=rows.backend, progress=False).set_output(transform="default").fit(X)
        self._rows = rows
        self._variances = to_host(pca.explained_variance_)
        self._residuals = None
        self.constant_cost = 0.0
        if distance and isinstance(distance.formula, Squares) and distance.mean_is_best and distance.transform is None:
            left_out = float(xp.sum(rows.moments().scatter)) / (rows.n_rows - 1) - self._variances.sum()
            self.constant_cost = distance.formula.finish(max(left_out, 0.0), 0)
            return
        self._axes = as_float64(pca.components_)
        self._mean = pca.mean_
        self._residuals = xp.reshape(X - pca.inverse_transform(pca.transform(X)), (-1,))
        # Some distances may be defined only within the range of the data.
        is_bounded = distance is not None and (distance.formula is None or distance.needs_positive_centers)
        self._range = (xp.min(X, axis=0), xp.max(X, axis=0)) if is_bounded else None

    def draw(self, count: int, rng: np.random.Generator) -> Rows:
        rows = self._rows
        xp, put = rows.place.xp, rows.place.put
        values = put((rng.random((count, len(self._variances))) - 0.5) * np.sqrt(12 * self._variances))
        if self._residuals is not None:
            d = rows.n_columns
            cells = rng.integers(rows.n_rows, size=(count, d)) * d + np.arange(d)
            shuffled = xp.reshape(xp.take(self._residuals, put(cells.ravel())), (count, d))
            values = self._mean + rows.engine.multiply(values, self._axes) + shuffled
            if self._range is not None:
                values = xp.minimum(xp.maximum(values, self._range[0]), self._range[1])
        return Rows([rows.engine.in_row_order(put(values, rows.dtype))], rows.engine)
