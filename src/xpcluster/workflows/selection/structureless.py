"""Rows with the data's spread and no clusters."""

import numpy as np

from xpcluster.backend.arrays import as_float64, to_host
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Squares
from xpcluster.preprocessing.pca import PCA
from xpcluster.rows import Rows


class Structureless:
    """Uniform in a box along the leading principal axes, with their variances.

    Of all shapes with one peak and that spread, a box gains the most from being cut. The other axes are too
    short to be cut: for a squared cost they are the constant `extra`, and otherwise shuffled residuals.
    """

    def __init__(self, rows: Rows, cost: Distance, most_clusters: int) -> None:
        X, self._rows = rows.whole(), rows
        pca = (
            PCA(min(*X.shape, max(32, 2 * most_clusters)), backend=rows.backend, progress=False)
            .set_output(transform="default")
            .fit(X)
        )
        self._variances, self._residuals, self.extra = to_host(pca.explained_variance_), None, 0.0
        if isinstance(cost.formula, Squares) and cost.mean_is_best and cost.transform is None:
            left = float(rows.place.xp.sum(rows.moments().scatter)) / (rows.n_rows - 1) - self._variances.sum()
            self.extra = cost.formula.finish(max(left, 0.0), 0)
            return
        xp = rows.place.xp
        self._axes, self._mean = as_float64(pca.components_), pca.mean_
        self._residuals = xp.reshape(X - pca.inverse_transform(pca.transform(X)), (-1,))
        # Other distances may be defined only where the data is.
        is_bounded = cost.formula is None or cost.needs_positive_centers
        self._range = (xp.min(X, axis=0), xp.max(X, axis=0)) if is_bounded else None

    def draw(self, count: int, rng: np.random.Generator) -> Rows:
        rows, (xp, put) = self._rows, (self._rows.place.xp, self._rows.place.put)
        values = put((rng.random((count, len(self._variances))) - 0.5) * np.sqrt(12 * self._variances))
        if self._residuals is not None:
            d = rows.n_columns
            cells = rng.integers(rows.n_rows, size=(count, d)) * d + np.arange(d)
            shuffled = xp.reshape(xp.take(self._residuals, put(cells.ravel())), (count, d))
            values = self._mean + rows.engine.multiply(values, self._axes) + shuffled
            if self._range is not None:
                values = xp.minimum(xp.maximum(values, self._range[0]), self._range[1])
        return Rows([rows.engine.in_row_order(put(values, rows.dtype))], rows.engine)
