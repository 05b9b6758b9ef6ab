"""Fitting a hidden Markov model from given parameters, by Baum-Welch, on rows in memory."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, round_up
from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocols.mixtures import Densities
from xpcluster.engine.protocols.sequences import Posteriors
from xpcluster.mixture.maximization import Maximizer
from xpcluster.rows import Rows
from xpcluster.runtime.memory import require_memory
from xpcluster.states.markov_model import LEAST_PROBABILITY, MarkovModel

_ARRAYS_OF_SCORES = 5  # The passes over time hold about this many float64 arrays of shape (N, K).


class Settings(NamedTuple):
    n_iter: int
    tol: float  # For the gain in total log-likelihood.
    updated: str = "stmc"  # The initials of what may change: start, transitions, means and covariances.
    extra_starts: HostArray | float = 0.0  # The priors, as counts that are added to the expected ones.
    extra_transitions: HostArray | float = 0.0


class MarkovRun(NamedTuple):
    model: MarkovModel
    log_likelihoods: list[float]  # The total before each iteration.
    converged: bool


def baum_welch(
    maximizer: Maximizer,
    is_first: HostArray,
    model: MarkovModel,
    settings: Settings,
    observe: Callable[[int, float], None] | None = None,
) -> MarkovRun:
    """`observe` is told the number of each iteration, from 1, and the log-likelihood that it began with."""
    rows, history, previous = maximizer.rows, [], -np.inf
    for iteration in range(1, settings.n_iter + 1):
        densities = maximizer.densities(model.emissions, weighted=False)
        posteriors = rows.engine.forward_backward(state_scores(rows, densities), is_first, model.chain())
        history.append(require_finite(posteriors.log_likelihood))
        model, is_repaired = _updated(maximizer, model, densities, posteriors, settings)
        del posteriors  # Its memory serves the next iteration.
        if observe is not None:
            observe(iteration, history[-1])
        if abs(history[-1] - previous) < settings.tol and not is_repaired:
            return MarkovRun(model, history, True)
        previous = -np.inf if is_repaired else history[-1]
    return MarkovRun(model, history, False)


def state_scores(rows: Rows, densities: Densities) -> Array:
    """Each row's log-density under each state, once it is known that the passes over time have room."""
    require_memory_for_passes(rows, len(densities.constants))
    scores = rows.engine.log_densities(rows.whole(), densities)
    require_finite(float(rows.place.xp.min(scores)))
    return scores


def require_memory_for_passes(rows: Rows, k: int) -> None:
    purpose = f"A hidden Markov model of {k} states on {rows.n_rows:,} rows"
    require_memory(rows.place, pass_bytes(rows.n_rows, k), purpose, "Use fewer rows at a time, or fewer states.")


def pass_bytes(n_rows: int, k: int) -> int:
    return _ARRAYS_OF_SCORES * 8 * n_rows * round_up(k, 8)


def _updated(
    maximizer: Maximizer, model: MarkovModel, densities: Densities, posteriors: Posteriors, settings: Settings
) -> tuple[MarkovModel, bool]:
    """The maximisation step. It also says whether an empty state took over half of another."""
    start, transitions, old = model
    if "s" in settings.updated:
        start = _probabilities(posteriors.starts + settings.extra_starts, start)
    if "t" in settings.updated:
        transitions = _probabilities(posteriors.transitions + settings.extra_transitions, transitions)
    if not set("mc") & set(settings.updated):
        return MarkovModel(start, transitions, old), False

    rows = maximizer.rows
    about = densities if "m" in settings.updated else maximizer.about(old.means)
    moments = rows.engine.weighted_moments(rows.whole(), None, posteriors.shares, about)
    if "m" not in settings.updated:
        moments = moments._replace(sums=np.zeros_like(moments.sums))
    # Splitting a state would change parameters that are to stay, or allow transitions that are forbidden.
    may_split = set("tmc") <= set(settings.updated) and transitions.all()
    emissions, splits = maximizer.update(about, moments, fallback=None if may_split else old)
    if "c" not in settings.updated:
        emissions = emissions._replace(covariances=old.covariances, factors=old.factors)
    for empty, donor in splits:
        transitions[empty] = transitions[donor]
        for probabilities in (start, transitions) if "s" in settings.updated and start.all() else (transitions,):
            probabilities[..., [empty, donor]] = probabilities[..., [empty, donor]].mean(axis=-1, keepdims=True)
    return MarkovModel(start, transitions, emissions), bool(splits)


def _probabilities(counts: HostArray, old: HostArray) -> HostArray:
    """Counts as shares of their row. What was forbidden stays so, and a row with no counts stays as it was."""
    counts = np.where(old > 0, np.maximum(counts, 0), 0)
    totals = counts.sum(axis=-1, keepdims=True)
    shares = np.divide(counts, totals, out=old.copy(), where=totals > LEAST_PROBABILITY)
    return np.where(old > 0, np.maximum(shares, LEAST_PROBABILITY), 0)
