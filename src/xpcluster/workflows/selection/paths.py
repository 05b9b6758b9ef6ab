"""The path over K of any clusterer: its own if it offers one, and otherwise one fit for each K."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.distances import Distance
from xpcluster.distances.built_in import SQUARED
from xpcluster.estimator import PathOverK, PathStep, k_parameter, set_existing_params, trial_fit
from xpcluster.rows import Rows
from xpcluster.rows.partition import Partition


def path_of(estimator: Any) -> PathOverK:
    if isinstance(estimator, PathOverK):
        return estimator
    if not isinstance(estimator, BaseEstimator) or not (
        hasattr(estimator, "fit_predict") or hasattr(estimator, "predict")
    ):
        raise ValueError(
            "estimator must be a clusterer with scikit-learn's protocol, or a Pipeline that ends in one; "
            f"got {estimator!r}."
        )
    k_parameter(estimator)
    if get_tags(estimator).input_tags.pairwise:
        raise ValueError("Choosing K needs the rows themselves, to hold some out, and not a precomputed matrix.")
    return SeparateFits(estimator)


def with_clusters(estimator: Any, k: int, backend: str, seed: Any) -> Any:
    """An unfitted copy of any clusterer that stops at K, with this backend and seed if it takes them."""
    if isinstance(seed, np.random.Generator) and not isinstance(estimator, PathOverK):
        seed = int(seed.integers(2**32))  # scikit-learn takes no Generator.
    return set_existing_params(_with_k(estimator, k), backend=backend, random_state=seed)


def _with_k(estimator: Any, k: int) -> Any:
    if isinstance(estimator, PathOverK):
        return estimator.with_k(k)
    copy = clone(estimator)
    if isinstance(copy, Pipeline):
        name, last = copy.steps[-1]
        return copy.set_params(**{name: _with_k(last, k)})
    return set_existing_params(copy.set_params(**{k_parameter(copy): k}), distance_threshold=None)


class SeparateFits(PathOverK):
    """The path of a clusterer that offers none. It gets the rows in their own array library, on their own device.

    With `score_samples`, a held-out row pays its negative log-likelihood. Otherwise it pays its squared distance to the
    mean of its cluster. Without `predict`, its cluster is that of the nearest training row.
    """

    def __init__(self, estimator: BaseEstimator) -> None:
        self._estimator = estimator

    def held_out_distance(self) -> Distance | None:
        return None if hasattr(self._estimator, "score_samples") else SQUARED

    def path_over_k(
        self, train: Rows, held_out: Rows, ks: list[int], distance: Any, rng: np.random.Generator
    ) -> Iterator[PathStep]:
        if distance is None:
            return (_likelihood_step(self._fit(k, train, rng), train, held_out) for k in ks)
        return self._distance_steps(train, held_out, ks, rng)

    def _fit(self, k: int, train: Rows, rng: np.random.Generator) -> Any:
        return trial_fit(_with_k(self._estimator, k), train, rng)

    def _distance_steps(
        self, train: Rows, held_out: Rows, ks: list[int], rng: np.random.Generator
    ) -> Iterator[PathStep]:
        X, new = train.whole(), held_out.whole()
        can_predict = hasattr(self._estimator, "predict")
        nearest = None if can_predict else to_host(train.engine.closest(SQUARED, new, X)[0])
        for k in ks:
            if k == 1:  # Some clusterers refuse it.
                yield _distance_step(train, np.zeros(train.n_rows), held_out, np.zeros(held_out.n_rows), k)
                continue
            model = self._fit(k, train, rng)
            labels = to_host(model.labels_ if hasattr(model, "labels_") else model.predict(X))
            new_labels = to_host(model.predict(new)) if can_predict else labels[nearest]
            yield _distance_step(train, labels, held_out, new_labels, k)


def _likelihood_step(model: Any, train: Rows, held_out: Rows) -> PathStep:
    new = held_out.whole()
    bic = float(model.bic(train.whole())) if hasattr(model, "bic") else np.nan
    return PathStep(to_host(model.predict(new)), -to_host(model.score_samples(new)), bic)


def _distance_step(train: Rows, labels: HostArray, held_out: Rows, new_labels: HostArray, k: int) -> PathStep:
    """Labels may be any numbers. A held-out row whose label no training row has goes to the nearest mean."""
    names, numbers = np.unique(labels, return_inverse=True)
    if len(names) > k:
        raise ValueError(f"The estimator gave {len(names)} different labels when it was asked for {k} clusters.")
    means = Partition.of(train, numbers.astype(np.int32), len(names)).means
    engine, new = held_out.engine, held_out.whole()
    new_numbers = np.searchsorted(names, new_labels).astype(np.int32)
    if (is_unknown := ~np.isin(new_labels, names)).any():
        new_numbers[is_unknown] = to_host(engine.closest(SQUARED, new, means)[0])[is_unknown]
    return PathStep(new_numbers, to_host(engine.own_distances(SQUARED, new, means, held_out.place.put(new_numbers))))
