"""The leading eigenvectors of the rows' covariance, by whichever route is cheapest. All are exact."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, namespace, spans, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocol import Moments
from xpcluster.preprocessing.krylov import krylov_pays, leading_by_krylov
from xpcluster.progress import Progress
from xpcluster.rows import Rows

# An eigenvalue that the scatter's rounding may change by more than this share is computed again in float64.
_TRUSTED_ERROR = 1e-4
# `eigh` errs in proportion to the largest eigenvalue, so those below this share of it need more care.
_WEAK = 1e-8


class Spectrum(NamedTuple):
    """Float64, on the rows' device. Scatter is variance times N − 1."""

    mean: Array
    column_scatter: Array  # (d,)
    axis_scatter: Array  # (k,), falling
    axes: Array  # (k, d)

    def scatter_of_parts(self) -> Array:
        """What each axis would hold if its columns were independent: the size of its rounding errors."""
        return (self.axes * self.axes) @ self.column_scatter


def principal_axes(rows: Rows, wanted: int | float, progress: Progress) -> Spectrum:
    """`wanted` is a count, or a share of the variance."""
    if isinstance(wanted, int) and krylov_pays(rows, wanted):
        moments = rows.moments()
        found = leading_by_krylov(rows, moments, wanted, progress)
        if found is not None:
            return _with_positive_signs(Spectrum(moments.mean, moments.scatter, *found))
    if rows.n_columns > rows.n_rows:
        return _with_positive_signs(_from_gram(rows, wanted))
    return _with_positive_signs(_from_scatter(rows, wanted, precise=wanted == rows.n_columns > 8))


def _from_scatter(rows: Rows, wanted: int | float, precise: bool) -> Spectrum:
    xp = rows.place.xp
    _, mean, scatter, rounding = rows.reduce(lambda block: rows.engine.scatter(block.values, precise), Moments.merge)
    spectrum = Spectrum(mean, xp.linalg.diagonal(scatter), *_leading(scatter, wanted))
    if rounding > 1e-15 and xp.any(_TRUSTED_ERROR * spectrum.axis_scatter < rounding * spectrum.scatter_of_parts()):
        return _from_scatter(rows, wanted, precise=True)
    return spectrum


def _from_gram(rows: Rows, wanted: int | float) -> Spectrum:
    """With more columns than rows, the N × N products of rows have the same eigenvalues."""
    xp, moments = rows.place.xp, rows.moments()
    X = rows.gather(rows.map(lambda block: block.values))
    slabs = list(spans(rows.n_columns, max((1 << 22) // rows.n_rows, 1024)))

    def centered(columns: slice) -> Array:
        return xp.astype(X[:, columns], xp.float64, copy=False) - moments.mean[columns]

    gram = rows.place.zeros((rows.n_rows, rows.n_rows), xp.float64)
    for slab in map(centered, slabs):
        gram += slab @ slab.T
    scatter, mixes = _leading(gram, wanted)
    axes = xp.concat([mixes @ slab for slab in map(centered, slabs)], axis=1)
    n_strong = _count_strong(to_host(scatter))
    strong = axes[:n_strong, :] / xp.sqrt(scatter[:n_strong])[:, None]
    if n_strong == axes.shape[0]:
        return Spectrum(moments.mean, moments.scatter, scatter, strong)
    weak_scatter, weak = _weak_axes(rows, axes[n_strong:, :], strong)
    return Spectrum(moments.mean, moments.scatter, xp.concat([scatter[:n_strong], weak_scatter]), xp.concat([strong, weak]))


def _weak_axes(rows: Rows, rough: Array, strong: Array) -> tuple[Array, Array]:
    """Orthonormal axes beside the strong ones, also where the rows have no variance to point the way."""
    xp = rows.place.xp
    rough = rough - (rough @ strong.T) @ strong
    _, lengths, axes = xp.linalg.svd(rough, full_matrices=False)
    if xp.any(xp.abs(axes @ strong.T) > 1e-10):
        axes = xp.linalg.qr(xp.concat([strong, axes]).T)[0].T[strong.shape[0] :, :]
    return lengths * lengths, axes


def _leading(matrix: Array, wanted: int | float) -> tuple[Array, Array]:
    """The wanted eigenvalues, falling, and their eigenvectors as rows."""
    xp = namespace(matrix)
    require_finite(float(xp.linalg.trace(matrix)))
    values, vectors = _falling_eigh(matrix)
    found = to_host(values)
    count, n_strong = _count_wanted(found, wanted), _count_strong(found)
    if 0 < n_strong < count:
        rest = vectors[n_strong:, :]
        weak_values, mixes = _falling_eigh(rest @ matrix @ rest.T)
        values, vectors = xp.concat([values[:n_strong], weak_values]), xp.concat([vectors[:n_strong, :], mixes @ rest])
    return xp.maximum(values, xp.zeros_like(values))[:count], vectors[:count, :]


def _falling_eigh(matrix: Array) -> tuple[Array, Array]:
    xp = namespace(matrix)
    values, vectors = xp.linalg.eigh(matrix)
    return xp.flip(values), xp.flip(vectors.T, axis=0)


def _count_strong(values: HostArray) -> int:
    return int(np.count_nonzero(values > _WEAK * values[0]))


def _count_wanted(values: HostArray, wanted: int | float) -> int:
    """For a share, the fewest that explain more than it, as in scikit-learn."""
    if isinstance(wanted, int):
        return wanted
    explained = np.cumsum(np.maximum(values, 0))
    return min(int(np.searchsorted(explained, wanted * explained[-1], "right")) + 1, max(np.count_nonzero(values > 0), 1))


def _with_positive_signs(spectrum: Spectrum) -> Spectrum:
    """The largest loading is positive; of loadings equal but for rounding, the first."""
    axes = spectrum.axes
    xp = namespace(axes)
    sizes = xp.abs(axes)
    leading = xp.astype(sizes >= xp.max(sizes, axis=1, keepdims=True) * (1 - 1e-6), xp.int8)
    loadings = xp.take_along_axis(axes, xp.argmax(leading, axis=1, keepdims=True), axis=1)
    return spectrum._replace(axes=axes * xp.sign(loadings))
