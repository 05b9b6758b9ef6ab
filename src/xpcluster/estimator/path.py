"""How a clusterer offers its own path over K: models with ever more clusters, for `select_k` to judge."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.distances import Distance
from xpcluster.estimator.convergence import quietly
from xpcluster.rows import Rows, measuring


class PathStep(NamedTuple):
    """What the model with one number of clusters makes of the held-out rows."""

    labels: HostArray  # each held-out row's cluster, from 0
    costs: HostArray  # what each held-out row pays: a distance, or its negative log-likelihood
    bic: float = np.nan  # on the training rows, if the model has a likelihood


class PathOverK(ABC):
    """A clusterer that can fit many numbers of clusters faster, or better, than by fitting each from the start."""

    @abstractmethod
    def held_out_distance(self) -> Distance | None:
        """The distance that a held-out row pays to its cluster, or None if it pays its negative log-likelihood."""

    @abstractmethod
    def path_over_k(
        self, train: Rows, held_out: Rows, ks: list[int], distance: Any, rng: np.random.Generator
    ) -> Iterator[PathStep]:
        """Fit `train` with each of `ks`, which rise from 1, and apply each model to `held_out`.

        Both sets of rows are in memory on one device. `distance` is `held_out_distance()`, with anything that it must
        learn from the data. The estimator itself is left unchanged.
        """

    def with_k(self, k: int) -> Self:
        """An unfitted copy that stops at K clusters, and at nothing else."""
        copy = clone(self)
        return copy.set_params(**{k_parameter(copy): k})


def k_parameter(estimator: BaseEstimator) -> str:
    """The name of the parameter that sets the number of clusters."""
    parameters = estimator.get_params(deep=False)
    for name in ("n_clusters", "n_components"):
        if name in parameters:
            return name
    raise ValueError(f"{type(estimator).__name__} has no parameter n_clusters or n_components, so K cannot be set.")


def set_existing_params(estimator: Any, **values: Any) -> Any:
    """Sets those of the parameters that the estimator has, also in the estimators that it holds."""
    leaves = {name: name.rpartition("__")[2] for name in estimator.get_params()}
    return estimator.set_params(**{name: values[leaf] for name, leaf in leaves.items() if leaf in values})


def trial_fit(estimator: Any, rows: Rows, rng: np.random.Generator | None = None) -> Any:
    """Fits the estimator on the rows' own device, with no progress bar or warning. `rng` gives it a new seed."""
    seed = {} if rng is None else {"random_state": int(rng.integers(2**32))}
    with quietly():
        return set_existing_params(estimator, backend=rows.backend, progress=False, **seed).fit(rows.whole())


def steps_of_centers(all_centers: Iterable[Array], held_out: Rows, distance: Distance) -> Iterator[PathStep]:
    """The path of a model that gives each row to its nearest centre."""
    transformed = measuring.transformed_rows(held_out, distance).whole()
    for centers in all_centers:
        labels, costs = held_out.engine.closest(distance, transformed, distance.transformed(centers))
        yield PathStep(to_host(labels), to_host(costs))
