"""Principal components, and the columns with structure that they would lose."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.estimator import Fields, StateCheck, saveable
from xpcluster.preprocessing.pca import PCA
from xpcluster.preprocessing.spectrum import Spectrum, principal_axes
from xpcluster.rows import Block, Rows
from xpcluster.runtime.blas import blas
from xpcluster.runtime.progress import Progress
from xpcluster.workflows.automatic.sample import SAMPLE_ROWS, Sample
from xpcluster.workflows.automatic.valleys import ColumnValleys, column_valleys

STRUCTURED = 4.5  # A column with one peak seldom has a valley this significant.
_MOST_MISPLACED = 0.1  # The share of the rows on one side of a valley that projecting may move to the other side.
_COLUMNS_AT_ONCE = 12
_NEGLIGIBLE = 1e-6  # A column's direction is within the axes if no more than this of its squared length is outside.


@saveable
class StructurePCA(PCA):
    """`PCA` that never drops a column that holds structure.

    A share of the variance can leave out one sensor beside many that agree, although only that one shows a fault.
    A column holds structure if its readings have more than one mode. Where the principal components would blur
    those modes, the column's own direction is added to them. Modes are sought in at most 5,000 rows.

    Parameters
    ----------
    n_components : int, float or None, default=0.95
        The principal components to keep, as for `PCA`. Added directions do not count toward it.
    whiten, backend, progress
        As for `PCA`.

    Attributes
    ----------
    components_ : array of shape (n_components_, d)
        Orthonormal: the principal components, and then one direction for each of `added_columns_`.
    added_columns_ : list of int
        The positions of the columns that were added.

    The other attributes are those of `PCA`, and cover the added directions too.
    """

    saved_fields = Fields("added_columns_")

    def __init__(
        self,
        n_components: int | float | None = 0.95,
        whiten: bool = False,
        *,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        super().__init__(n_components, whiten, backend=backend, progress=progress)

    @available_if(lambda _: False)
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Not offered, because modes cannot be found from the scatter matrix that `PCA` keeps between batches."""
        raise NotImplementedError

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        check.items("added_columns_", int)

    def _fit(self, rows: Rows, X: Any) -> None:
        wanted = self._wanted(rows.n_rows, rows.n_columns)
        with Progress(self.progress) as progress, rows.engine.steady_algebra():
            spectrum = principal_axes(rows, wanted, progress)
            self.added_columns_: list[int] = []
            if len(spectrum.axes) < rows.n_columns:
                values = Sample.draw(rows, SAMPLE_ROWS, np.random.default_rng(0)).values
                axes, self.added_columns_ = with_lost_columns(values, column_valleys(values), spectrum.axes)
            if self.added_columns_:
                spectrum = _extended(spectrum, axes[len(spectrum.axes) :], rows)
            self._learn(spectrum, rows.n_rows, rows.bits, X)
        self._scatter = None


def with_lost_columns(
    values: HostArray, valleys: ColumnValleys, axes: HostArray, most: int | None = None
) -> tuple[HostArray, list[int]]:
    """The orthonormal `axes` followed by the directions of the structured columns that they lose, and those columns.

    The column with the clearest valley goes first. It may bring back others that agree with it.
    """
    columns = np.flatnonzero(valleys.significance > STRUCTURED)
    columns = columns[np.argsort(-valleys.significance[columns], kind="stable")]
    added: list[int] = []
    with blas.one_thread():
        scores = axes @ values.T
        while len(columns) and len(added) != most:
            some = columns[:_COLUMNS_AT_ONCE]
            is_outside = 1 - np.einsum("ij,ij->j", axes[:, some], axes[:, some]) > _NEGLIGIBLE
            is_lost = is_outside & _are_lost(values.T[some], axes[:, some].T @ scores, valleys.position[some])
            if not is_lost.any():
                columns = columns[len(some) :]
                continue
            column, columns = int(some[is_lost.argmax()]), columns[is_lost.argmax() + 1 :]
            direction = -axes[:, column] @ axes
            direction[column] += 1
            direction -= (axes @ direction) @ axes  # A second pass removes what rounding left of the axes.
            direction /= np.linalg.norm(direction)
            axes, scores = np.vstack([axes, direction]), np.vstack([scores, values @ direction])
            added.append(column)
    return axes, added


def _are_lost(readings: HostArray, restored: HostArray, valleys: HostArray) -> HostArray:
    """Whether projecting moves many rows across each column's valley, or discards modes of its own.

    The first two arguments have a row for each column.
    """
    is_above = readings > valleys[:, None]
    has_moved = is_above != (restored > valleys[:, None])
    is_lost = column_valleys((readings - restored).T).significance > STRUCTURED
    for side in is_above, ~is_above:
        is_lost |= (has_moved & side).sum(axis=1) > _MOST_MISPLACED * side.sum(axis=1)
    return is_lost


def _extended(spectrum: Spectrum, directions: HostArray, rows: Rows) -> Spectrum:
    """The spectrum with these further axes, and the scatter of all rows along them."""
    scatter = to_host(rows.with_values(partial(_along, spectrum.mean, directions)).moments().scatter)
    return spectrum._replace(
        axes=np.vstack([spectrum.axes, directions]),
        axis_scatter=np.append(spectrum.axis_scatter, scatter),
        left_out=max(spectrum.left_out - float(scatter.sum()), 0.0),
    )


def _along(mean: HostArray, directions: HostArray, block: Block) -> Array:
    axes = block.place.put(directions.T, block.values.dtype)
    return block.engine.project(block.values, block.place.put(mean), axes)
