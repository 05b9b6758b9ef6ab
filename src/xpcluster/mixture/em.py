"""Expectation-maximisation from given parameters, for every device and every way of holding rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocols.mixtures import WeightedMoments
from xpcluster.mixture.maximization import Maximizer, block_moments
from xpcluster.mixture.parameters import Mixture

# It is told the number of each iteration, from 1, and the mean log-likelihood that the iteration began with.
Observer = Callable[[int, float], None]


class Run(NamedTuple):
    mixture: Mixture
    log_likelihoods: list[float]  # The mean over the rows before each iteration, as scikit-learn's `lower_bounds_`.
    converged: bool

    @property
    def log_likelihood(self) -> float:
        """That of the last parameters but one. The last are at least as likely."""
        return self.log_likelihoods[-1] if self.log_likelihoods else -math.inf


def run_em(
    maximizer: Maximizer,
    start: Mixture,
    max_iter: int = 100,
    tol: float = 1e-3,
    observe: Observer | None = None,
    previous: float = -math.inf,
) -> Run:
    """Iterates on the maximizer's rows until the mean log-likelihood changes by less than `tol`.

    `previous` is the last log-likelihood of the run that this one continues.
    """
    mixture, history = start, []
    for iteration in range(1, max_iter + 1):
        densities = maximizer.densities(mixture)
        moments = maximizer.rows.reduce(partial(block_moments, densities), WeightedMoments.merge)
        history.append(require_finite(maximizer.log_likelihood(densities, moments)))
        mixture, splits = maximizer.update(densities, moments)
        if observe is not None:
            observe(iteration, history[-1])
        if abs(history[-1] - previous) < tol and not splits:
            return Run(mixture, history, True)
        previous = -math.inf if splits else history[-1]
    return Run(mixture, history, False)
