"""Help for clusterers whose result depends on their start.

Beside many noise columns, most starts of k-means end on a cut through the noise, though the true split costs less.
"""

from typing import Any

import numpy as np
from sklearn.base import clone

from xpcluster.backend.arrays import to_host
from xpcluster.distances.built_in import SQUARED
from xpcluster.estimator import PathOverK, PathStep, set_existing_params, trial_fit
from xpcluster.metrics.agreement import adjusted_rand
from xpcluster.rows import Rows
from xpcluster.rows.partition import Partition
from xpcluster.workflows.selection.choosing import Curve
from xpcluster.workflows.selection.default_rule import STABLE
from xpcluster.workflows.selection.scoring import Experiment, SplitJudge, Trials
from xpcluster.workflows.selection.valleys import Valleys

_RESTARTS = 64
_MOST_ROWS = 2000
_LEAST_ROWS_PER_COLUMN = 20  # With fewer, the best cut through noise gains as much as a true split would.
_SAME_CLUSTERING = 0.95  # an adjusted Rand index


def takes_centers(estimator: Any) -> bool:
    """Whether it is a clusterer like k-means: it restarts, and it can be given its starting centres."""
    parameters = estimator.get_params(deep=False)
    return "n_init" in parameters and isinstance(parameters.get("init"), str) and "n_clusters" in parameters


def retry_two_clusters(
    estimator: Any, experiment: Experiment, trials: Trials, ks: list[int], rng: np.random.Generator
) -> None:
    """Where no valley is seen and the splits disagree at K = 2, tries many starts. Replaces the valleys of that K."""
    split, rows = experiment.splits[0], experiment.rows
    train = np.sort(rng.permutation(split.train)[:_MOST_ROWS])
    if ks[1:2] != [2] or len(train) < _LEAST_ROWS_PER_COLUMN * rows.n_columns or not isinstance(estimator, PathOverK):
        return
    if Curve.of(trials.others["stability"]).values[1] >= STABLE:
        return
    if any(k > 1 and len(valleys.mode_shares()) == k for k, valleys in zip(ks, trials.valleys, strict=True)):
        return
    model = trial_fit(set_existing_params(estimator.with_k(2), n_init=_RESTARTS), rows.subset(train), rng)
    judge = SplitJudge(experiment, split, rng)
    step = PathStep(to_host(model.predict(judge.rows.whole())), np.empty(0))
    trials.valleys[1] = Valleys(judge.layout(step, 2), judge.probe_labels(step))


def fitted_to_modes(model: Any, X: Any, probes: Rows, trials: Trials) -> Any:
    """`model` was fitted on X with a K that valleys chose. If it missed their modes, it is started from them."""
    k = model.n_clusters
    modes = next((each for valleys in trials.valleys if (each := valleys.probe_modes).max() == k - 1), None)
    if modes is None or not hasattr(model, "cluster_centers_") or len(np.unique(modes[modes >= 0])) < k:
        return model
    probes, modes = probes.subset(np.flatnonzero(modes >= 0)), modes[modes >= 0]

    def agreement(fitted: Any) -> float:
        centers = probes.place.put(fitted.cluster_centers_, probes.dtype)
        return adjusted_rand(modes, to_host(probes.engine.closest(SQUARED, probes.whole(), centers)[0]))

    if agreement(model) >= _SAME_CLUSTERING:
        return model
    other = clone(model).set_params(init=to_host(Partition.of(probes, modes, k).means), n_init=1).fit(X)
    if agreement(other) <= agreement(model) + (1 - _SAME_CLUSTERING):
        return model
    # A fit keeps the numbers of a given start, and clusters are to be numbered by falling size.
    order = np.argsort(-np.bincount(to_host(other.predict(X)), minlength=k), kind="stable")
    return other.set_params(init=to_host(other.cluster_centers_)[order]).fit(X)
