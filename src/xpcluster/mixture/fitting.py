"""Whole mixture jobs on rows: the best of several runs."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce

import numpy as np

from xpcluster.mixture.em import Run
from xpcluster.mixture.maximization import Maximizer
from xpcluster.mixture.parameters import Mixture
from xpcluster.mixture.regularization import Regularizer
from xpcluster.mixture.scales import column_scales, sampled_rows
from xpcluster.mixture.starts import random_start
from xpcluster.rows import Rows

SEARCH_STARTS = 10
_SEARCH_ROWS = 10_000
_SEARCH_ROWS_PER_PARAMETER = 10  # For each component and column, so that a sample can hold up full covariances.


def maximizer_for(rows: Rows, covariance_type: str, reg_covar: float | None = None) -> Maximizer:
    """What `run_em` and the starts need to know about the rows. Without `reg_covar`, the default floor holds."""
    rows = rows.persist()
    scales = column_scales(rows)
    return Maximizer(rows, covariance_type, scales, Regularizer.of(scales, reg_covar))


def random_starts(maximizer: Maximizer, k: int, method: str, count: int, rng: np.random.Generator) -> Iterator[Mixture]:
    """With one component, all starts would be the same."""
    return (random_start(maximizer, k, method, number, rng) for number in range(count if k > 1 else 1))


def searched_starts(
    maximizer: Maximizer, k: int, method: str, run: Callable[[Maximizer, Mixture], Run], rng: np.random.Generator
) -> Iterator[Mixture]:
    """The starts for ``n_init="auto"``.

    Few rows get ten starts. With many rows those ten run on a sample, and only the best goes on. One more start then
    comes from all the rows, because the sample may lack a rare cluster.
    """
    rows = maximizer.rows
    size = max(_SEARCH_ROWS, _SEARCH_ROWS_PER_PARAMETER * k * rows.n_columns)
    if rows.n_rows <= 2 * size or k == 1:
        yield from random_starts(maximizer, k, method, SEARCH_STARTS, rng)
        return
    if len(chosen := sampled_rows(rows, size, rng)) >= k:
        sample = maximizer.on(rows.subset(chosen))
        yield best_run(run(sample, start) for start in random_starts(sample, k, method, SEARCH_STARTS, rng)).mixture
    yield random_start(maximizer, k, method, 1, rng)


def growing_mixtures(
    maximizer: Maximizer, ks: list[int], run: Callable[[Maximizer, Mixture], Run], rng: np.random.Generator
) -> Iterator[Mixture]:
    """A mixture for each of the rising `ks`: the better of a start from k-means and a split of the one before."""
    mixture = None
    for k in ks:
        starts = [random_start(maximizer, k, "kmeans", 1, rng)]
        if mixture is not None:
            starts.append(maximizer.grown(mixture, k))
        mixture = best_run(run(maximizer, start) for start in starts).mixture
        yield mixture


def best_run(runs: Iterable[Run]) -> Run:
    """The most likely run. A later one must win by more than rounding, or engines would keep different ones."""
    return reduce(lambda best, run: run if run.log_likelihood > best.log_likelihood + 1e-7 else best, runs)
