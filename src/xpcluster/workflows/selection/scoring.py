"""Every score of every K, on each split of the rows."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray, as_float64
from xpcluster.distances import Distance
from xpcluster.distances.built_in import EUCLIDEAN, SQUARED
from xpcluster.estimator import PathOverK, PathStep
from xpcluster.metrics import spread
from xpcluster.metrics.agreement import adjusted_rand
from xpcluster.metrics.silhouette import silhouettes_of_matrix
from xpcluster.rows import Rows
from xpcluster.rows.partition import Partition
from xpcluster.runtime.progress import Progress
from xpcluster.workflows.selection.resolution import rounding_noise
from xpcluster.workflows.selection.splits import Split
from xpcluster.workflows.selection.structureless import Structureless
from xpcluster.workflows.selection.valleys import Layout, SplitRows, Valleys

SAMPLED_ROWS = 1000  # the most probes, and the most held-out rows of a split that silhouettes and valleys use
SHAPE_SCORES = "silhouette", "calinski_harabasz", "davies_bouldin", "scatter_ratio"
_REFERENCE_ROWS = 2000
_MOST_COMPARED_SPLITS = 5


class Trials(NamedTuple):
    """Arrays have a column for each K, and a row for each split, structureless draw, or pair of splits."""

    errors: HostArray  # the held-out rows' mean cost
    sizes: HostArray  # how many rows each split holds out
    references: HostArray  # the same errors, for structureless rows
    others: dict[str, HostArray]  # the other scores, by name
    valleys: list[Valleys]  # for each K; empty if they were not counted
    is_likelihood: bool  # whether a cost is a negative log-likelihood, and not a distance


@dataclass
class Experiment:
    """The rows that K is chosen on, and how models are judged on them."""

    rows: Rows
    distance: Distance | None  # what a held-out row pays; None stands for its negative log-likelihood
    splits: list[Split]
    probes: HostArray  # rows that the models of all splits label, so that they can be compared
    steps: HostArray | None  # the resolution of the columns; None if valleys are not to be counted

    def run(self, path: PathOverK, ks: list[int], rng: np.random.Generator, progress: Progress) -> Trials:
        shape = len(self.splits), len(ks)
        errors, bics = np.empty((2, *shape))
        shape_scores = np.empty((len(SHAPE_SCORES), *shape))
        probe_labels = np.empty((*shape, len(self.probes)), np.int32)
        valleys: list[Valleys] = []
        for i, split in enumerate(self.splits):
            judge = SplitJudge(self, split, rng)
            for j, step in enumerate(
                path.path_over_k(self.rows.subset(split.train), judge.rows, ks, self.distance, rng)
            ):
                progress.show("choosing K", i * len(ks) + j, 2 * errors.size)
                errors[i, j], bics[i, j] = judge.error(step), step.bic
                shape_scores[:, i, j] = judge.shape_scores(step)
                probe_labels[i, j] = judge.probe_labels(step)
                if self.steps is not None and i == 0:
                    valleys.append(Valleys(judge.layout(step, ks[j]), probe_labels[i, j]))
                elif self.steps is not None:
                    valleys[j].add(judge.layout(step, ks[j]), probe_labels[i, j])
        others = dict(zip(SHAPE_SCORES, shape_scores, strict=True)) | {"stability": _agreements(probe_labels)}
        if not np.isnan(bics).all():
            others["bic"] = bics
        sizes = np.array([len(split.test) for split in self.splits])
        references = self._reference_errors(path, ks, rng, progress)
        return Trials(errors, sizes, references, others, valleys, self.distance is None)

    def _reference_errors(
        self, path: PathOverK, ks: list[int], rng: np.random.Generator, progress: Progress
    ) -> HostArray:
        """The held-out errors of the same clusterer on structureless rows, drawn anew for each split."""
        structureless = Structureless(self.rows, self.distance, ks[-1])
        errors = np.empty((len(self.splits), len(ks)))
        for i, split in enumerate(self.splits):
            train = structureless.draw(min(len(split.train), max(_REFERENCE_ROWS, 50 * ks[-1])), rng)
            held_out = structureless.draw(_REFERENCE_ROWS, rng)
            for j, step in enumerate(path.path_over_k(train, held_out, ks, self.distance, rng)):
                progress.show("choosing K", errors.size + i * len(ks) + j, 2 * errors.size)
                errors[i, j] = step.costs.mean() + structureless.constant_cost
        return errors


def sampled(n_rows: int, rng: np.random.Generator) -> HostArray:
    """Some row numbers, in rising order."""
    return np.sort(rng.choice(n_rows, min(n_rows, SAMPLED_ROWS), replace=False))


def _agreements(labels: HostArray) -> HostArray:
    """The adjusted Rand index of each pair of splits. It has no meaning at K = 1."""
    pairs = combinations(labels[:_MOST_COMPARED_SPLITS], 2)
    return np.array([[np.nan, *map(adjusted_rand, first[1:], second[1:])] for first, second in pairs])


class SplitJudge:
    """Scores the models of one split. `rows` are for them to label: the held-out rows, and then the probes."""

    def __init__(self, experiment: Experiment, split: Split, rng: np.random.Generator) -> None:
        engine = experiment.rows.engine
        self.rows = Rows([experiment.rows.take(np.concatenate([split.test, experiment.probes]))], engine)
        self._n_held_out = len(split.test)
        self._held_out = self.rows.subset(np.arange(self._n_held_out))
        self._picks = sampled(self._n_held_out, rng)
        distance = EUCLIDEAN if experiment.distance is None or experiment.distance is SQUARED else experiment.distance
        picked = self._held_out.subset(self._picks).whole()
        transformed = engine.transformed(distance, picked)
        self._distances = engine.distances(distance, transformed, transformed, precise=False)
        if experiment.steps is None:
            return
        if experiment.steps.any():
            # A generator of its own leaves the fits the same, whichever criterion is asked for.
            noise = rounding_noise(experiment.steps, len(self._picks), np.random.default_rng(int(split.test[0])))
            transformed = as_float64(transformed) + self.rows.place.put(noise)
        self._training = self._n_held_out + np.flatnonzero(~np.isin(experiment.probes, split.test))
        self._split_rows = SplitRows(engine, engine.transformed(distance, self.rows.take(self._training)), transformed)

    def error(self, step: PathStep) -> float:
        return float(step.costs[: self._n_held_out].mean())

    def probe_labels(self, step: PathStep) -> HostArray:
        return step.labels[self._n_held_out :]

    def layout(self, step: PathStep, k: int) -> Layout:
        return self._split_rows.layout(step.labels[self._training], step.labels[self._picks], k)

    def shape_scores(self, step: PathStep) -> list[float]:
        """The scores that need only rows and labels, in the order of `SHAPE_SCORES`."""
        labels, picked = step.labels[: self._n_held_out], step.labels[self._picks]
        if not 1 < len(np.unique(picked)) < len(picked):
            return [np.nan] * len(SHAPE_SCORES)
        partition = Partition.of(self._held_out, labels, int(labels.max()) + 1)
        return [
            float(silhouettes_of_matrix(self.rows.engine, self._distances, picked).mean()),
            spread.partition_calinski_harabasz(partition),
            spread.partition_davies_bouldin(self._held_out, partition),
            spread.partition_scatter_ratio(partition),
        ]
