"""Reaching a clusterer's path over K."""

from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from xpcluster.estimator import PathOverK, k_parameter, set_existing_params


def with_clusters(estimator: Any, k: int, backend: str, seed: Any) -> Any:
    """An unfitted copy of any clusterer that stops at K, with this backend and seed if it takes them."""
    return set_existing_params(_with_k(estimator, k), backend=backend, random_state=seed)


def _with_k(estimator: Any, k: int) -> Any:
    if isinstance(estimator, PathOverK):
        return estimator.with_k(k)
    copy = clone(estimator)
    if isinstance(copy, Pipeline):
        name, last = copy.steps[-1]
        return copy.set_params(**{name: _with_k(last, k)})
    return copy.set_params(**{k_parameter(copy): k})
