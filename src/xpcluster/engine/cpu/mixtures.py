"""Gaussian densities and weighted moments, by fused kernels on all cores."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from xpcluster.backend.arrays import HostArray, cdiv, round_up, spans
from xpcluster.engine.cpu.kernels import mixtures as kernels
from xpcluster.engine.cpu.kernels.distances import aligned_empty
from xpcluster.engine.cpu.kernels.jit import read_only
from xpcluster.engine.cpu.kernels.mixtures import CHUNK_ROWS, PANEL, TILE_ROWS, Model, Sums, Workspace
from xpcluster.engine.protocols.mixtures import Densities, TiedGaussians, WeightedMoments
from xpcluster.runtime.threads import run_all, thread_count

# In multiply-adds. A task repays waking a thread, and ends soon enough for Ctrl-C.
_LEAST_TASK_COST, _MOST_TASK_COST = 1e7, 4e8
_TASKS = 16
_PENDING_VALUES = 1 << 23  # Of the tasks' sums, before they are added up.
_NUMBERS = read_only(np.arange(CHUNK_ROWS))


class CpuMixtures:
    def log_densities(self, X: HostArray, densities: Densities) -> HostArray:
        model = _model(densities)
        result = np.empty((len(X), len(model.constants)))

        def measure(rows: slice) -> None:
            kernels.log_densities(read_only(X[rows]), model, _workspace(model), _staging(X), result[rows])

        run_all(measure, _tasks(len(X), model))
        return result

    def weighted_moments(
        self, X: HostArray, weights: HostArray | None, shares: HostArray, densities: Densities
    ) -> WeightedMoments:
        model, row_weights, shares = _model(densities), read_only(weights), read_only(np.ascontiguousarray(shares))

        def add(rows: slice, sums: Sums) -> float:
            kernels.weighted_moments(
                read_only(X[rows]), row_weights[rows], shares[rows], model, _workspace(model), sums
            )
            return 0.0

        return _summed(add, len(X), model)

    def mixture_moments(self, X: HostArray, weights: HostArray | None, densities: Densities) -> WeightedMoments:
        model, row_weights = _model(densities), read_only(weights)

        def add(rows: slice, sums: Sums) -> float:
            return kernels.mixture_moments(
                read_only(X[rows]), row_weights[rows], model, _workspace(model), _staging(X), sums
            )

        return _summed(add, len(X), model)


def _model(densities: Densities) -> Model:
    if isinstance(densities, TiedGaussians):
        centers = np.repeat(densities.origin[None, :], len(densities.constants), axis=0)
        form, factors, slopes = kernels.TIED, _panels(densities.factor), _panels(densities.slopes.T)
    elif densities.factors.ndim == 3:
        form, centers, factors, slopes = kernels.FULL, densities.centers, _panels(densities.factors), np.empty(0)
    else:
        form, centers, factors, slopes = kernels.DIAGONAL, densities.centers, densities.factors.ravel(), np.empty(0)
    arrays = centers, factors, slopes, densities.constants
    return Model(form, *(read_only(np.ascontiguousarray(array, np.float64)) for array in arrays))


def _panels(matrices: HostArray) -> HostArray:
    """Each matrix as consecutive panels of `PANEL` columns. The last is filled up with zeros."""
    *others, width = matrices.shape
    padded = np.zeros((*others, round_up(width, PANEL)))
    padded[..., :width] = matrices
    return padded.reshape(*others, -1, PANEL).swapaxes(-2, -3).ravel()


def _tasks(n_rows: int, model: Model) -> list[slice]:
    """Spans of rows that depend on the shapes alone, so that sums do not depend on the number of threads."""
    k, d = model.centers.shape
    cost_per_row = (k + 4) * (32 + d * (d / 2 + 4 if model.form == kernels.FULL else 3))
    rows = min(max(n_rows / _TASKS, _LEAST_TASK_COST / cost_per_row), _MOST_TASK_COST / cost_per_row)
    count = max(round(n_rows / max(rows, 2 * CHUNK_ROWS)), 1)
    return list(spans(n_rows, round_up(cdiv(n_rows, count), TILE_ROWS)))


def _workspace(model: Model) -> Workspace:
    k, d = model.centers.shape
    width = round_up(d, TILE_ROWS)
    return Workspace(
        tile=aligned_empty((width, TILE_ROWS), np.float64),
        gaps=aligned_empty((width, TILE_ROWS), np.float64),
        scores=aligned_empty((round_up(k, PANEL), CHUNK_ROWS), np.float64),
        gathered=aligned_empty((CHUNK_ROWS, width), np.float64),
        per_row=np.empty((2, CHUNK_ROWS)),
        members=np.empty(CHUNK_ROWS, np.int64),
        numbers=_NUMBERS,
    )


def _staging(X: HostArray) -> HostArray:
    """Room for a vector of X's type for each column."""
    return aligned_empty((round_up(X.shape[1], 8), 16), X.dtype)


def _summed(add: Callable[[slice, Sums], float], n_rows: int, model: Model) -> WeightedMoments:
    """`add` puts the moments of a span of rows into empty sums, and returns their log-likelihood."""
    k, d = model.centers.shape
    width = round_up(d, TILE_ROWS)
    lines = {kernels.FULL: width, kernels.DIAGONAL: 1, kernels.TIED: 0}[model.form]

    def task(rows: slice) -> WeightedMoments:
        sums = Sums(np.zeros(k), np.zeros((k, width)), np.zeros((k, lines, width)))
        log_likelihood = add(rows, sums)
        return WeightedMoments(sums.weights, sums.sums[:, :d], sums.squares[:, :d, :d], log_likelihood)

    tasks = _tasks(n_rows, model)
    waves = spans(len(tasks), max(_PENDING_VALUES // (k * (lines + 1) * width), thread_count()))
    total = reduce(WeightedMoments.merge, (part for wave in waves for part in run_all(task, tasks[wave])))
    if model.form == kernels.FULL:
        return total._replace(squares=np.where(np.tri(d, dtype=bool), total.squares, total.squares.mT))
    return total._replace(squares=total.squares[:, 0] if lines else np.empty(0))
