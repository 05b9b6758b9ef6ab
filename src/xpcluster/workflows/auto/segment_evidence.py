"""What the monitor is told of recordings whose states were found over time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, namespace, to_host
from xpcluster.engine.protocols import Engine
from xpcluster.workflows.monitoring.evidence import Evidence


class Segments(NamedTuple):
    """Runs of rows that share their state and their features. They are single rows, or stand for windows."""

    features: Array  # Without the outliers.
    labels: HostArray
    of_rows: HostArray  # The segment of each row of the table.
    lag: int
    names: list[str]  # Of the features.
    sensors: list[str]
    as_they_came: Callable[[bool], Array]  # The features with their outliers, and in their own units if so asked.
    coarseness: Callable[[Array], Array] | None = None  # The resolution of some features.
    centers: HostArray | None = None  # Each state's mean in its own units, if they differ from the units of `features`.


@dataclass
class SegmentEvidence(Evidence):
    """The samples are the segments. Outliers are left out, so that one glitch does not make a whole window novel.

    A row that holds an outlier has a sample of its own, after the others: its segment with the readings as they came.
    """

    features: Array  # Of all samples.
    origins: HostArray  # The segment behind each sample.
    segments: Segments

    @staticmethod
    def of(engine: Engine, segments: Segments, has_outlier: HostArray) -> "SegmentEvidence":
        features, n, xp = segments.features, len(segments.labels), namespace(segments.features)
        is_blank = to_host(xp.all(xp.isnan(features), axis=1))
        samples = np.where(is_blank[segments.of_rows], -1, segments.of_rows)
        affected, positions = np.unique(segments.of_rows[has_outlier], return_inverse=True)
        samples[has_outlier] = n + positions
        if len(affected):
            features = xp.concat([features, engine.take(segments.as_they_came(False), affected)])
        origins = np.append(np.arange(n), affected)
        return SegmentEvidence(
            engine=engine,
            matrix=segments.features,
            labels=np.append(np.where(is_blank, -1, segments.labels), segments.labels[affected]),
            samples=samples,
            names=segments.names,
            sensors=segments.sensors,
            lag=segments.lag,
            is_novel=np.arange(len(origins)) >= n,
            farness=np.zeros(len(origins)),
            features=features,
            origins=origins,
            segments=segments,
        )

    def values(self, positions: HostArray, as_they_came: bool = True) -> Array:
        values = self.engine.take(self.features, positions)
        if as_they_came or self.segments.coarseness is None:
            return values
        # No spread may be learned that is narrower than its feature's resolution, or one step would be a fault.
        noise = self.place.put(np.random.default_rng(0).normal(size=values.shape))
        return values + noise * self.segments.coarseness(values)

    def in_units(
        self, positions: HostArray, columns: HostArray, labels: HostArray, means: HostArray
    ) -> tuple[HostArray, HostArray]:
        values = self.engine.take(self._in_units, self.origins[positions])
        usual = means if self.segments.centers is None else self.segments.centers
        return to_host(self.place.xp.take(values, self.place.put(columns), axis=1)), usual[labels[:, None], columns]

    @cached_property
    def _in_units(self) -> Array:
        return self.segments.as_they_came(True)
