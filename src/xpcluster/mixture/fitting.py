"""Whole mixture jobs on rows: the best of several runs."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce

import numpy as np

from xpcluster.mixture.em import Run
from xpcluster.mixture.maximization import Maximizer
from xpcluster.mixture.parameters import Mixture
from xpcluster.mixture.regularization import Regularizer
from xpcluster.mixture.scales import column_scales, sampled_rows
from xpcluster.mixture.starts import random_start, relocated
from xpcluster.rows import Rows

Runner = Callable[[Maximizer, Mixture], Run]  # It makes one run from a start.

_SEARCH_STARTS = 8
_SEARCH_MOVES = 10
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


def searched_run(maximizer: Maximizer, k: int, method: str, run: Runner, rng: np.random.Generator) -> Run:
    """The fit for ``n_init="auto"``.

    With many rows, the search runs on a sample and its result starts a run on all rows. One more start then comes
    from all the rows, because the sample may lack a rare cluster.
    """
    rows = maximizer.rows
    size = max(_SEARCH_ROWS, _SEARCH_ROWS_PER_PARAMETER * k * rows.n_columns)
    if rows.n_rows <= 2 * size or k == 1:
        return _search(maximizer, k, method, run, rng)
    starts = [random_start(maximizer, k, method, 1, rng)]
    if len(chosen := sampled_rows(rows, size, rng)) >= k:
        starts.append(_search(maximizer.on(rows.subset(chosen)), k, method, run, rng).mixture)
    return best_run(run(maximizer, start) for start in starts)


def _search(maximizer: Maximizer, k: int, method: str, run: Runner, rng: np.random.Generator) -> Run:
    """The best of several starts, improved by moving one component at a time to another place."""
    best = best_run(run(maximizer, start) for start in random_starts(maximizer, k, method, _SEARCH_STARTS, rng))
    if k == 1 or not best.mixture.weights.all():
        return best
    for _ in range(_SEARCH_MOVES):
        trial = run(maximizer, relocated(maximizer, best.mixture, rng))
        # A component on too few rows gains likelihood by collapsing, which is no better fit.
        if _count_underfilled(maximizer, trial.mixture) <= _count_underfilled(maximizer, best.mixture):
            best = best_run([best, trial])
    return best


def _count_underfilled(maximizer: Maximizer, mixture: Mixture) -> int:
    """The components with too few rows to determine their covariance."""
    needed = maximizer.rows.n_columns + 1 if mixture.covariance_type == "full" else 2
    return int(np.count_nonzero(mixture.weights * maximizer.rows.n_rows < needed + 0.5))


def growing_mixtures(maximizer: Maximizer, ks: list[int], run: Runner, rng: np.random.Generator) -> Iterator[Mixture]:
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
