"""The leading eigenvectors of the rows' covariance, by whichever route is cheapest. All are exact."""

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, in_row_order, namespace, spans, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocol import Moments
from xpcluster.preprocessing.krylov import krylov_pays, leading_by_krylov, orthonormal
from xpcluster.progress import Progress
from xpcluster.rows import Rows

# An eigenvalue that the scatter's rounding may change by more than this share is computed again in float64.
_TRUSTED_ERROR = 1e-4
# `eigh` errs in proportion to the largest eigenvalue, so those below this share of it are measured
# again from the rows, with the strong axes left out.
_WEAK = 1e-8
NOISE_FLOOR = 1e-28  # below this share of the largest, float64 leaves nothing of an eigenvalue


class Spectrum(NamedTuple):
    """Scatter is variance times N − 1. These are small, and on the host: a GPU charges for each step."""

    mean: HostArray
    column_scatter: HostArray  # (d,)
    axis_scatter: HostArray  # (k,), falling
    axes: HostArray  # (k, d)

    @staticmethod
    def of(*arrays: Array) -> "Spectrum":
        """Each axis's largest loading is made positive; of loadings equal but for rounding, the first."""
        mean, column_scatter, axis_scatter, axes = map(to_host, arrays)
        sizes = np.abs(axes)
        largest = np.argmax(sizes >= sizes.max(axis=1, keepdims=True) * (1 - 1e-6), axis=1, keepdims=True)
        return Spectrum(mean, column_scatter, axis_scatter, axes * np.sign(np.take_along_axis(axes, largest, axis=1)))

    def scatter_of_parts(self) -> HostArray:
        """What each axis would hold if its columns were independent: the size of its rounding errors."""
        return np.einsum("ij,ij,j->i", self.axes, self.axes, self.column_scatter)


def principal_axes(rows: Rows, wanted: int | float, progress: Progress) -> Spectrum:
    """`wanted` is a count, or a share of the variance."""
    if isinstance(wanted, int) and krylov_pays(rows, wanted):
        moments = rows.moments()
        found = leading_by_krylov(rows, moments, wanted, progress)
        if found is not None:
            return Spectrum.of(moments.mean, moments.scatter, *found)
    if rows.n_columns > rows.n_rows:
        return _from_gram(rows, wanted)
    return _from_scatter(rows, wanted, precise=wanted == rows.n_columns)  # the last axes would ask for it


def _from_scatter(rows: Rows, wanted: int | float, precise: bool) -> Spectrum:
    xp, engine = rows.place.xp, rows.engine
    _, mean, scatter, rounding = rows.reduce(lambda block: engine.scatter(block.values, precise), Moments.merge)
    values, axes = _falling_eigh(scatter)
    count, n_strong = _count(to_host(values), wanted)
    spectrum = Spectrum.of(mean, xp.linalg.diagonal(scatter), values[:count], axes[:count, :])
    if rounding > 1e-15 and np.any(_TRUSTED_ERROR * spectrum.axis_scatter < rounding * spectrum.scatter_of_parts()):
        return _from_scatter(rows, wanted, precise=True)
    if not 0 < n_strong < count:
        return spectrum
    weak = axes[n_strong:, :]
    weak_values, mixes = _falling_eigh(
        weak @ rows.reduce(lambda block: engine.scatter_times(block.values, mean, weak.T), add)
    )
    values, axes = xp.concat([values[:n_strong], weak_values]), xp.concat([axes[:n_strong, :], mixes @ weak])
    return Spectrum.of(mean, spectrum.column_scatter, values[:count], axes[:count, :])


def _from_gram(rows: Rows, wanted: int | float) -> Spectrum:
    """With more columns than rows, the N × N products of rows have the same eigenvalues."""
    xp, (_, mean, column_scatter, _) = rows.place.xp, rows.moments()
    X = rows.gather(rows.map(lambda block: block.values))

    def slabs() -> Iterator[Array]:
        for columns in spans(rows.n_columns, max((1 << 20) // rows.n_rows, 1024)):
            yield X[:, columns] - mean[columns]

    values, mixes = _falling_eigh(reduce(add, (rows.engine.gram(slab) for slab in slabs())))
    count, n_strong = _count(to_host(values), wanted)
    mixes = in_row_order(mixes[:count, :] if count <= n_strong else mixes)
    rough = xp.concat([rows.engine.multiply(mixes, slab) for slab in slabs()], axis=1)
    values = values[: min(count, n_strong)]
    axes = rough[: values.shape[0], :] / xp.sqrt(values)[:, None]
    if count > n_strong:
        weak_values, weak = _weak_axes(rough[n_strong:, :], axes, count - n_strong, float(values[0]) if n_strong else 0)
        values, axes = xp.concat([values, weak_values]), xp.concat([axes, weak])
    return Spectrum.of(mean, column_scatter, values, axes)


def _weak_axes(rough: Array, strong: Array, count: int, largest: float) -> tuple[Array, Array]:
    """Axes beside the strong ones. Where the rows have no variance to point the way, any will do."""
    xp = namespace(rough)
    _, lengths, axes = xp.linalg.svd(rough - (rough @ strong.T) @ strong, full_matrices=False)
    values, arbitrary = lengths[:count] ** 2, np.random.default_rng(0).standard_normal((count, rough.shape[1]))
    axes = xp.where((values > NOISE_FLOOR * largest)[:, None], axes[:count, :], Place.of(rough).put(arbitrary))
    return values, orthonormal(axes, strong)


def _falling_eigh(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues, none below zero, and eigenvectors as rows."""
    xp = namespace(matrix)
    require_finite(float(xp.linalg.trace(matrix)))
    values, vectors = xp.linalg.eigh(matrix)
    return xp.flip(xp.maximum(values, xp.zeros_like(values))), xp.flip(vectors.T, axis=0)


def _count(values: HostArray, wanted: int | float) -> tuple[int, int]:
    """How many are wanted, and how many are strong. A share takes the fewest that explain it."""
    n_strong = int(np.count_nonzero(values > _WEAK * values[0]))
    if isinstance(wanted, int):
        return wanted, n_strong
    explained = np.cumsum(values)
    return 1 + int(np.count_nonzero(explained[:-1] < wanted * explained[-1])), n_strong
