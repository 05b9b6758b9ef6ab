"""The bounded sample of rows that is studied on the host."""

from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.mixture.scales import sampled_rows
from xpcluster.rows import Rows
from xpcluster.workflows.selection.resolution import checked_resolution

SAMPLE_ROWS = 5000


class Sample(NamedTuple):
    """Centred float64 rows in which each reading is dithered: moved at random within its column's resolution.

    Without dithering, a sensor that logs in steps would show a valley between any two steps.
    """

    values: HostArray
    numbers: HostArray  # Which rows these are.
    mean: HostArray
    shrinkage: HostArray  # The factor that gives each dithered column its former variance.
    backend: str  # The backend for work on the sample.

    @staticmethod
    def draw(
        rows: Rows, size: int, rng: np.random.Generator, resolution: Any = None, coarsest_steps: Any = None
    ) -> "Sample":
        """The last two arguments are as `MergedMixture.fit` takes them."""
        numbers = sampled_rows(rows, size, rng)
        values = to_host(rows.take(numbers)).astype(np.float64)
        mean = values[0] + (values - values[0]).mean(axis=0)  # This leaves a constant column at exactly zero.
        values -= mean
        scatter = np.einsum("ij,ij->j", values, values)
        require_finite(float(scatter.sum()))
        given = checked_resolution("auto" if resolution is None else resolution, rows.n_columns)
        steps = _typical_steps(values) if given is None else given
        if given is None and coarsest_steps is not None:
            steps[steps >= coarsest_steps] = 0
        has_step = steps.reshape(len(steps), -1).any(axis=1)  # A constant column must not change the draws.
        offsets = np.zeros((len(values), len(steps)))
        offsets[:, has_step] = rng.uniform(-0.5, 0.5, (len(values), np.count_nonzero(has_step)))
        values += offsets * steps if steps.ndim == 1 else np.einsum("ij,jk->ik", offsets, steps)
        dithered_scatter = np.einsum("ij,ij->j", values, values)
        shrinkage = np.sqrt(np.divide(scatter, dithered_scatter, out=np.ones_like(scatter), where=scatter > 0))
        backend = "numpy+portable" if rows.engine.name == "portable" else "numpy"
        return Sample(values, numbers, mean, shrinkage, backend)


def _typical_steps(values: HostArray) -> HostArray:
    """The median gap between each column's distinct readings. It is negligible unless the column is coarse."""
    steps = np.zeros(values.shape[1])
    for column, gaps in enumerate(np.diff(np.sort(values.T, axis=1), axis=1)):
        if count := np.count_nonzero(gaps):
            middle = len(gaps) - count + (count - 1) // 2  # The zeros come first.
            steps[column] = np.partition(gaps, middle)[middle]
    return steps
