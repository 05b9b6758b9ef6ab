"""What a chain of steps tells the monitor about a table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place
from xpcluster.engine.protocols import Engine
from xpcluster.runtime.blas import blas

T = TypeVar("T")
R = TypeVar("R")

JUST_NOVEL = 1 + 1e-6  # A row is novel if its novelty is above 1.


@dataclass
class Evidence(ABC):
    """The monitor judges samples. A sample is a row of the table, or a window that stands for several rows."""

    engine: Engine
    matrix: Array  # The samples to learn from, without outliers. `labels` may go on beyond them.
    labels: HostArray  # Each sample's cluster in the model's own order, or −1 for noise.
    samples: HostArray  # For each row of the table, its sample, or −1 if it has no reading.
    names: list[str]  # Of the samples' columns.
    sensors: list[str]  # The table's column behind each of those.
    lag: int  # Samples so far apart in time share no reading.
    is_novel: HostArray  # Marks the samples that are novel in any case, such as those that hold an outlier.
    farness: HostArray  # Each sample's distance by the model's own measure, as a multiple of its limit.

    @abstractmethod
    def values(self, positions: HostArray, as_they_came: bool = True) -> Array:
        """A copy of these samples, with NaN for a gap. Unless `as_they_came`, they are fit to learn from."""

    @abstractmethod
    def in_units(
        self, positions: HostArray, columns: HostArray, labels: HostArray, means: HostArray
    ) -> tuple[HostArray, HostArray]:
        """Some columns of these samples in the table's own units, and what is usual in the clusters `labels`.

        `means` has each cluster's mean of every column, on the scale of `values`.
        """

    @property
    def place(self) -> Place:
        return Place.of(self.matrix)

    @property
    def width(self) -> int:
        return len(self.names)

    def clusters(self, k: int, as_they_came: bool = False) -> list[HostArray]:
        """For each cluster, the samples to learn from, or else those that stand for rows. None of them overlap."""
        labels = self.labels[: self.matrix.shape[0]]
        if as_they_came and len(labels) < len(self.labels):
            labels = np.where(np.bincount(self.samples + 1, minlength=len(self.labels) + 1)[1:], self.labels, -1)
        return [own[:: self.lag] for own in members(labels, k)]

    def for_rows(self, values: HostArray, blank: float) -> HostArray:
        """A value for each sample becomes one for each row of the table."""
        return np.append(values, blank).astype(values.dtype, copy=False)[self.samples]

    def each(self, function: Callable[[T], R], tasks: Sequence[T], n_samples: int) -> list[R]:
        """`function` of each task. The results do not depend on the number of threads."""
        with self.engine.steady_algebra():
            return blas.run_in(self.place, function, list(tasks), 16 * n_samples * self.width)


def members(labels: HostArray, k: int) -> list[HostArray]:
    """The rising positions of each label from 0 to k − 1."""
    order = np.argsort(labels.astype(np.int16 if k < 1 << 15 else np.int32), kind="stable")  # It is a radix sort.
    return np.split(order, np.cumsum(np.bincount(labels + 1, minlength=k + 1)))[1:-1]


def some_of(positions: HostArray, most: int) -> HostArray:
    """One position from each of `most` equal parts. It is drawn at random, so as not to keep step with a cycle."""
    if len(positions) <= most:
        return positions
    edges = np.arange(most + 1) * len(positions) // most
    return positions[np.random.default_rng(0).integers(edges[:-1], edges[1:])]
