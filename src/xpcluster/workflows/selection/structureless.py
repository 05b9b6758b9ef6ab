"""Rows with the data's spread and no clusters."""

import numpy as np

from xpcluster.backend.arrays import Array, to_host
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
        self._axes, self._mean, values = to_host(pca.components_), to_host(pca.mean_), to_host(X)
        self._residuals = values - to_host(pca.inverse_transform(pca.transform(X)))
        # Other distances may be defined only where the data is.
        self._range = (
            (values.min(axis=0), values.max(axis=0)) if cost.formula is None or cost.needs_positive_centers else None
        )

    def draw(self, count: int, rng: np.random.Generator) -> Rows:
        values: Array = (rng.random((count, len(self._variances))) - 0.5) * np.sqrt(12 * self._variances)
        if self._residuals is not None:
            picks = rng.integers(len(self._residuals), size=(count, len(self._mean)))
            values = (
                self._mean + np.einsum("ij,jk->ik", values, self._axes) + np.take_along_axis(self._residuals, picks, 0)
            )
            values = values if self._range is None else np.clip(values, *self._range)
        return Rows([self._rows.place.put(values, self._rows.dtype)], self._rows.engine)
