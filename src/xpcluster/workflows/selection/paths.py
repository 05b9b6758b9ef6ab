"""One family of models with ever more clusters, fitted on some rows and applied to others."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from xpcluster import distances
from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.distances import Distance
from xpcluster.distances.built_in import SQUARED
from xpcluster.estimator import quietly
from xpcluster.hierarchy.agglomerative import AgglomerativeClustering
from xpcluster.hierarchy.cutting import labels_after
from xpcluster.hierarchy.divisive import DivisiveClustering
from xpcluster.hierarchy.methods import as_distance, require_mean
from xpcluster.kmeans.breathing import Breathing
from xpcluster.kmeans.estimator import KMeans
from xpcluster.kmeans.gradient.estimator import GradientKMeans
from xpcluster.kmeans.plus_plus import more_centers
from xpcluster.rows import Rows, measuring
from xpcluster.rows.partition import Partition
from xpcluster.runtime.progress import Progress

Step = tuple[HostArray, HostArray]  # each new row's label, and its cost there


def cost_of(estimator: Any) -> Distance:
    """What a held-out row pays. Trees pay the distance to their cluster's mean, squared if it is Euclidean."""
    if isinstance(estimator, KMeans):
        return SQUARED
    if isinstance(estimator, GradientKMeans):
        return distances.get(estimator.distance)
    if not isinstance(estimator, AgglomerativeClustering | DivisiveClustering):
        raise ValueError(
            "estimator must be xpcluster's KMeans, GradientKMeans, AgglomerativeClustering or DivisiveClustering; "
            f"got {estimator!r}."
        )
    distance = as_distance(estimator.metric, None)
    require_mean(distance, "Choosing K for a tree")
    return SQUARED if distance.name == "euclidean" else distance


def with_clusters(estimator: Any, k: int, backend: str, seed: Any) -> Any:
    """The estimator, to stop at K and at nothing else."""
    wanted = {"n_clusters": k, "backend": backend, "random_state": seed, "max_error": None, "distance_threshold": None}
    return clone(estimator).set_params(**{name: value for name, value in wanted.items() if hasattr(estimator, name)})


def path(
    estimator: Any, cost: Distance, train: Rows, new: Rows, ks: list[int], rng: np.random.Generator
) -> Iterator[Step]:
    """`ks` rise from 1."""
    if isinstance(estimator, KMeans):
        return _by_centers(
            new, cost, (train.place.put(centers, train.dtype) for centers in Breathing(train, ks[-1], rng).path(ks))
        )
    template = with_clusters(estimator, ks[-1], train.backend, int(rng.integers(2**32))).set_params(progress=False)
    if isinstance(estimator, GradientKMeans):
        return _by_centers(new, cost, _gradient_centers(template.set_params(distance=cost), train, ks, rng))
    return _by_cuts(template, cost, train, new, ks)


def _gradient_centers(model: GradientKMeans, train: Rows, ks: list[int], rng: np.random.Generator) -> Iterator[Array]:
    distance = distances.get(model.distance)
    transformed = measuring.transformed_rows(train, distance)
    tracker, start = transformed.tracker(distance), distance.restored(transformed.take(np.zeros(1, np.intp)))
    for k in ks:
        if k > 1:
            start = more_centers(transformed, tracker, distance.transformed(model.cluster_centers_), k, rng, Progress())
            start = distance.restored(start)
        _fit_quietly(model.set_params(n_clusters=k, init=start, tol=max(model.tol, 1e-3)), train)
        yield model.cluster_centers_


def _by_centers(new: Rows, cost: Distance, all_centers: Iterator[Array]) -> Iterator[Step]:
    transformed = measuring.transformed_rows(new, cost).whole()
    for centers in all_centers:
        labels, costs = new.engine.closest(cost, transformed, cost.transformed(centers))
        yield to_host(labels), to_host(costs)


def _by_cuts(model: Any, cost: Distance, train: Rows, new: Rows, ks: list[int]) -> Iterator[Step]:
    """One tree. The clusters of its finest cut are the leaves that new rows are given to."""
    _fit_quietly(model, train)
    leaves, new_leaves, tree = to_host(model.labels_), to_host(model.predict(new.whole())), model.linkage_matrix_
    is_over_rows, transformed = (
        isinstance(model, AgglomerativeClustering),
        measuring.transformed_rows(new, cost).whole(),
    )
    of_tree = leaves if getattr(model, "prototype_labels_", None) is None else to_host(model.prototype_labels_)
    members = np.unique(of_tree, return_index=True)[1] if is_over_rows else slice(None)
    for k in (min(k, model.n_clusters_) for k in ks):
        merged = labels_after(tree, len(tree) + 1 - k, None)[members]
        means, labels = cost.transformed_means(Partition.of(train, merged[leaves], k).means), merged[new_leaves]
        yield labels, to_host(new.engine.own_distances(cost, transformed, means, new.place.put(labels)))


def _fit_quietly(model: Any, rows: Rows) -> None:
    """Running out of distinct rows is an answer here."""
    with quietly():
        model.fit(rows.whole())
