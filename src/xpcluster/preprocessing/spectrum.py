"""The leading eigenvectors of the rows' covariance, by whichever route is cheapest. All are exact."""

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, in_row_order, namespace, spans, to_host
from xpcluster.backend.checks import NotFiniteError, require_finite
from xpcluster.engine.protocols.statistics import Moments
from xpcluster.preprocessing.krylov import krylov_pays, leading_by_krylov, orthonormal, scatter_times
from xpcluster.rows import Rows
from xpcluster.runtime.memory import require_memory
from xpcluster.runtime.progress import Progress

# An eigenvalue that the scatter's rounding may change by more than this share is computed again in float64.
_TRUSTED_ERROR = 1e-4
# `eigh` errs in proportion to the largest eigenvalue, so those below this share of it are measured
# again from the rows, with the strong axes left out.
_WEAK = 1e-8
_WELL_ABOVE_ROUNDING = 1e-5
# An eigenvalue below this share of the largest may be rounding alone. It is, if columns have standard deviations of
# `_WIDEST_RATIO` times their interquartile range.
_MAY_BE_LOST, _WIDEST_RATIO, _SAMPLE_ROWS = 1e-20, 1e12, 65
_SWEEPS = 3  # each removes 16 digits of the strong axes from the weak ones; float32 spans 38


class Spectrum(NamedTuple):
    """Scatter is variance times N − 1. These small arrays are on the host, where steps cost less."""

    mean: HostArray
    column_scatter: HostArray  # (d,)
    axis_scatter: HostArray  # (k,), falling
    axes: HostArray  # (k, d)
    left_out: float  # the scatter along all other axes

    @staticmethod
    def of(*arrays: Array, left_out: float) -> "Spectrum":
        """Each axis's largest loading is made positive; of loadings equal but for rounding, the first."""
        mean, column_scatter, axis_scatter, axes = map(to_host, arrays)
        sizes = np.abs(axes)
        largest = np.argmax(sizes >= sizes.max(axis=1, keepdims=True) * (1 - 1e-6), axis=1, keepdims=True)
        return Spectrum(
            mean, column_scatter, axis_scatter, axes * np.sign(np.take_along_axis(axes, largest, axis=1)), left_out
        )

    def scatter_of_parts(self) -> HostArray:
        """What each axis would hold if its columns were independent: the size of its rounding errors."""
        return np.einsum("ij,ij,j->i", self.axes, self.axes, self.column_scatter)

    def survives(self, rounding: float) -> bool:
        """Whether such a relative error in each entry of the scatter matrix would leave all of this right."""
        parts = self.scatter_of_parts()
        errors = rounding * np.append(parts, self.column_scatter.sum() - parts.sum())
        return bool((errors <= _TRUSTED_ERROR * np.append(self.axis_scatter, self.left_out)).all())


def principal_axes(rows: Rows, wanted: int | float, progress: Progress) -> Spectrum:
    """`wanted` is a count, or a share of the variance."""
    if isinstance(wanted, int) and krylov_pays(rows, wanted):
        rows = rows.persist()
        moments = rows.moments()
        found = leading_by_krylov(rows, moments, wanted, progress)
        if found is not None:
            return Spectrum.of(
                moments.mean,
                moments.scatter,
                *found,
                left_out=float(rows.place.xp.sum(moments.scatter) - rows.place.xp.sum(found[0])),
            )
    if rows.n_columns > rows.n_rows:
        spectrum = _from_gram(rows.in_memory(), wanted)
    else:
        spectrum = _from_scatter(rows, wanted, precise=wanted == rows.n_columns)  # The last axes need float64.
    if spectrum.axis_scatter[-1] < _MAY_BE_LOST * spectrum.axis_scatter[0]:
        _require_no_overload(rows, spectrum.column_scatter)
    return spectrum


def _require_no_overload(rows: Rows, column_scatter: HostArray) -> None:
    """Refuses a row so large in several columns that rounding its values swamps the spread of the usual rows.

    One such column does no harm, because it is an axis by itself. The owner of the rows names the largest cell.
    """
    picks = np.unique(np.linspace(0, rows.n_rows - 1, _SAMPLE_ROWS).astype(np.intp))
    usual = np.ptp(np.quantile(to_host(rows.take(picks)), [0.25, 0.75], axis=0, method="nearest"), axis=0)
    is_swamped = (usual > 0) & (np.sqrt(column_scatter / rows.n_rows) / _WIDEST_RATIO > usual)
    if np.count_nonzero(is_swamped) > 1:
        raise NotFiniteError


def scatter_of(rows: Rows, precise: bool) -> Moments:
    purpose = f"The covariance of {rows.n_columns:,} columns"
    require_memory(rows.place, 4 * 8 * rows.n_columns**2, purpose, "A fit of a few components needs far less.")
    return rows.reduce(lambda block: block.engine.scatter(block.values, precise), Moments.merge)


def axes_of_scatter(rows: Rows, moments: Moments, wanted: int | float) -> tuple[Spectrum, Array, Array]:
    """Also returns eigenvalues and axes: all of them, if the wanted ones are weak or leave next to nothing out."""
    xp, diagonal = rows.place.xp, rows.place.xp.linalg.diagonal(moments.scatter)
    values, axes = _falling_eigh(rows, moments.scatter, wanted + 1 if isinstance(wanted, int) else None)
    if values.shape[0] < rows.n_columns:
        if values[-1] > _WELL_ABOVE_ROUNDING * values[0]:
            left_out = float(xp.sum(diagonal) - xp.sum(values[:-1]))
            return Spectrum.of(moments.mean, diagonal, values[:-1], axes[:-1, :], left_out=left_out), values, axes
        values, axes = _falling_eigh(rows, moments.scatter)
    return _leading(moments.mean, diagonal, values, axes, _count(to_host(values), wanted)[0]), values, axes


def _from_scatter(rows: Rows, wanted: int | float, precise: bool) -> Spectrum:
    xp, moments = rows.place.xp, scatter_of(rows, precise)
    (_, mean, scatter, rounding), (spectrum, values, axes) = moments, axes_of_scatter(rows, moments, wanted)
    count, n_strong = _count(to_host(values), wanted)
    if rounding > 1e-15 and not spectrum.survives(rounding):
        return _from_scatter(rows, wanted, precise=True)
    if not 0 < n_strong <= min(count, rows.n_columns - 1):
        return spectrum
    strong, weak = axes[:n_strong, :], axes[n_strong:, :]
    pull = (strong @ scatter).T / values[:n_strong]
    for _ in range(_SWEEPS):
        weak = weak - (weak @ pull) @ strong
    weak_values, mixes = _falling_eigh(rows, weak @ scatter_times(rows, mean, weak.T))
    values, axes = xp.concat([values[:n_strong], weak_values]), xp.concat([strong, mixes @ weak])
    return _leading(mean, spectrum.column_scatter, values, axes, count)


def _from_gram(rows: Rows, wanted: int | float) -> Spectrum:
    """With more columns than rows, the N × N products of rows have the same eigenvalues."""
    xp, (_, mean, column_scatter, _) = rows.place.xp, rows.moments()
    X = rows.whole()

    def slabs() -> Iterator[Array]:
        for columns in spans(rows.n_columns, max((1 << 20) // rows.n_rows, 1024)):
            yield X[:, columns] - mean[columns]

    values, mixes = _falling_eigh(rows, reduce(add, (rows.engine.gram(slab) for slab in slabs())))
    count, n_strong = _count(to_host(values), wanted)
    mixes = in_row_order(mixes[:count, :] if count < n_strong else mixes)
    rough, n_known = xp.concat([rows.engine.multiply(mixes, slab) for slab in slabs()], axis=1), min(count, n_strong)
    axes = rough[:n_known, :] / xp.sqrt(values[:n_known])[:, None]
    if n_strong <= count and n_strong < rows.n_rows:
        weak_values, weak = _weak_axes(rough[n_strong:, :], axes)
        values, axes = xp.concat([values[:n_strong], weak_values]), xp.concat([axes, weak])
    return _leading(mean, column_scatter, values, axes, count)


def _weak_axes(rough: Array, strong: Array) -> tuple[Array, Array]:
    """Axes beside the strong ones. Where the rows have no variance to point the way, any will do."""
    xp = namespace(rough)
    for _ in range(_SWEEPS):
        rough = rough - (rough @ strong.T) @ strong
    _, lengths, axes = xp.linalg.svd(rough, full_matrices=False)
    is_lost = xp.sum((axes @ strong.T) ** 2, axis=1, keepdims=True) > 1e-6
    arbitrary = Place.of(rough).put(np.random.default_rng(0).standard_normal(rough.shape))
    return lengths**2, orthonormal(xp.where(is_lost, arbitrary, axes), strong)


def _leading(mean: Array, column_scatter: Array, values: Array, axes: Array, count: int) -> Spectrum:
    found = to_host(values)
    return Spectrum.of(mean, column_scatter, found[:count], axes[:count, :], left_out=float(found[count:].sum()))


def _falling_eigh(rows: Rows, matrix: Array, count: int | None = None) -> tuple[Array, Array]:
    """Eigenvalues, none below zero, and eigenvectors as rows."""
    xp = rows.place.xp
    require_finite(float(xp.linalg.trace(matrix)))
    values, vectors = rows.engine.eigh(matrix, count)
    return xp.flip(xp.maximum(values, xp.zeros_like(values))), xp.flip(vectors.T, axis=0)


def _count(values: HostArray, wanted: int | float) -> tuple[int, int]:
    """How many are wanted, and how many are strong. A share takes the fewest that explain it."""
    n_strong = int(np.count_nonzero(values > _WEAK * values[0]))
    if isinstance(wanted, int):
        return wanted, n_strong
    explained = np.cumsum(values)
    return 1 + int(np.count_nonzero(explained[:-1] < wanted * explained[-1])), n_strong
