"""From a sample of rows to a model: trials, the choice of K, and the last fit."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from xpcluster.backend.arrays import HostArray
from xpcluster.mixture.parameters import Mixture
from xpcluster.runtime.blas import blas
from xpcluster.runtime.progress import Progress
from xpcluster.workflows.automatic.choice import Choice, choose, weigh_evidence
from xpcluster.workflows.automatic.model import GroupedGaussians
from xpcluster.workflows.automatic.sample import Sample
from xpcluster.workflows.automatic.space import Space, gaussians_of
from xpcluster.workflows.automatic.trials import MOST_CLUSTERS, agreements, n_components, overlaps, run_trials


class Answer(NamedTuple):
    model: GroupedGaussians
    choice: Choice
    evidence: pd.DataFrame


def search(
    sample: Sample, ks: list[int], groups: HostArray | None, rng: np.random.Generator, progress: Progress
) -> Answer:
    """`ks` rise, and `groups` numbers the group of each sampled row."""
    with blas.one_thread():
        space = Space.of(sample)
        most = max((k for k in ks if k <= MOST_CLUSTERS), default=1)
        trials = run_trials(space, most, groups, rng, progress)
        evidence = weigh_evidence(trials)
        choice = choose(evidence, ks, space.column_valleys)
        if choice.is_merged:
            labels = _majority([trial[choice.k].labels for trial in trials if choice.k in trial], choice.k)
            mixture, clusters = _cover(space, labels, most, rng)
        else:
            mixture = space.fit_mixture(np.arange(len(space.points)), choice.k, rng, thorough=True)
            clusters = np.arange(len(mixture.weights))
    model = GroupedGaussians(
        sample.mean,
        space.column_factors,
        np.ascontiguousarray(space.axes),  # A model file restores this order, and sums depend on it.
        float(space.residual_variance),
        np.maximum(mixture.weights, 1e-300),
        np.ascontiguousarray(mixture.means),
        np.ascontiguousarray(mixture.factors),
        clusters,
    )
    return Answer(model, choice, evidence)


def _majority(partitions: list[HostArray], k: int) -> HostArray:
    """The cluster that most trials give each point, once their clusters are matched to the most typical trial's."""
    typical = partitions[agreements(partitions, k).sum(axis=1).argmax()]
    points = np.arange(len(typical))
    votes = 0.5 * np.eye(k)[typical]  # This breaks ties.
    for labels in partitions:
        matches = linear_sum_assignment(overlaps(labels, typical, k), maximize=True)[1]
        votes[points, matches[labels]] += 1
    winners = votes.argmax(axis=1)
    return winners if len(np.unique(winners)) == k else typical


def _cover(space: Space, labels: HostArray, most_clusters: int, rng: np.random.Generator) -> tuple[Mixture, HostArray]:
    """A mixture for all points in which each component lies within one of these clusters, and the cluster of each."""
    sizes = np.bincount(labels)
    total = n_components(len(labels), space.points.shape[1], most_clusters)
    counts = np.ceil(total * sizes / len(labels)).astype(int).clip(max=sizes)
    components, firsts = np.empty_like(labels), np.cumsum(counts) - counts
    for cluster, count in enumerate(counts):
        members = labels == cluster
        components[members] = firsts[cluster] + space.kmeans_labels(members, int(count), rng)
    clusters = np.repeat(np.arange(len(sizes)), counts)[np.unique(components)]
    return gaussians_of(space.points, components)[0], clusters
