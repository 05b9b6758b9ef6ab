"""The path over K of a tree: one fit, cut at each number of clusters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.distances import Distance
from xpcluster.distances.built_in import SQUARED
from xpcluster.estimator import PathStep
from xpcluster.hierarchy.cutting import labels_after
from xpcluster.hierarchy.methods import as_distance, require_mean
from xpcluster.rows import Rows, measuring
from xpcluster.rows.partition import Partition


def distance_to_means(metric: Any) -> Distance:
    """A held-out row pays its distance to its cluster's mean, squared if the metric is Euclidean."""
    distance = as_distance(metric, None)
    require_mean(distance, "Choosing K for a tree")
    return SQUARED if distance.name == "euclidean" else distance


def steps_of_cuts(
    model: Any, leaf_labels: HostArray, train: Rows, held_out: Rows, ks: list[int], distance: Distance
) -> Iterator[PathStep]:
    """`model` was fitted on `train` with the largest K. `leaf_labels` has its label for each leaf of its tree.

    Held-out rows are given to the model's clusters once, and then follow those clusters as they merge.
    """
    tree = model.linkage_matrix_
    train_labels = to_host(model.labels_)
    held_out_labels = to_host(model.predict(held_out.whole()))
    transformed = measuring.transformed_rows(held_out, distance).whole()
    leaf_of_cluster = np.unique(leaf_labels, return_index=True)[1]
    for wanted in ks:
        k = min(wanted, model.n_clusters_)
        merged = labels_after(tree, len(tree) + 1 - k, None)[leaf_of_cluster]
        means = distance.transformed_means(Partition.of(train, merged[train_labels], k).means)
        labels = merged[held_out_labels]
        costs = held_out.engine.own_distances(distance, transformed, means, held_out.place.put(labels))
        yield PathStep(labels, to_host(costs))
