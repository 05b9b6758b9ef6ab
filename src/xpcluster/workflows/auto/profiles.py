"""The profile step: what each cluster is, in the table's own units and names."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import Array, HostArray, Place
from xpcluster.distances import Distance
from xpcluster.distances.built_in import EUCLIDEAN
from xpcluster.engine.protocols.cleaning import Readings
from xpcluster.estimator import Saveable, StateCheck, saveable
from xpcluster.workflows.auto.by_column import each_column
from xpcluster.workflows.auto.cleaning import Cleaned, LabelMoments
from xpcluster.workflows.monitoring.evidence import members

_TELLING_COLUMNS = 5
_TYPICAL_ROWS = 5
_MOST_COMPARED = 100  # Clusters.


@saveable
@dataclass
class Profiles(Saveable):
    """Frames with a row for each cluster. Missing readings and outliers do not count."""

    centers: pd.DataFrame
    spreads: pd.DataFrame
    contrasts: pd.DataFrame  # The centre less the other rows' mean, in standard deviations of the column.

    @staticmethod
    def fit(
        cleaned: Cleaned,
        labels: HostArray,
        numbers: HostArray,
        names: list[str],
        distance: Distance = EUCLIDEAN,
        backend: str = "auto",
    ) -> "Profiles":
        """`labels` has one for each row of the table, or −1. `numbers` has the cluster number for each label."""
        counts, means, spreads = cleaned.moments(labels, len(numbers), backend)
        total = counts.sum(axis=0)
        offsets = means - np.nansum(counts * means, axis=0) / total
        if not distance.has_mean:
            columns = each_column(cleaned.readings)
            by_column = [_of_angles(column.dense(), labels, len(numbers), distance, backend) for column in columns]
            means, spreads, offsets = map(np.hstack, zip(*by_column, strict=True))
        deviation = np.sqrt(np.nansum(counts * (spreads**2 + offsets**2), axis=0) / total)
        contrasts = np.nan_to_num(offsets * total / (total - counts) / deviation, posinf=0, neginf=0)
        index = pd.Index(numbers, name="cluster")
        return Profiles(*(pd.DataFrame(values, index, names).sort_index() for values in (means, spreads, contrasts)))

    def describe(self, rows: pd.DataFrame) -> list[dict[str, Any]]:
        """Each cluster's size, most telling columns and most typical rows, from a table like `rows_`.

        Typical rows are the nearest to the centre, among those with the fewest missing readings and outliers.
        """
        numbers = self.centers.index
        clusters = members(numbers.get_indexer(rows["cluster"]), len(numbers))
        distances, repairs = rows["distance"].to_numpy(), rows["filled"].to_numpy() + rows["wild"].to_numpy()
        centers, spreads, contrasts = self.centers.to_numpy(), self.spreads.to_numpy(), self.contrasts.to_numpy()
        separations = _separations(contrasts, np.array(list(map(len, clusters))))
        levels = np.where(np.abs(contrasts) < separations / 2, "medium", np.where(contrasts > 0, "high", "low"))
        return [
            {
                "cluster": int(number),
                "size": len(own),
                "typical_rows": _most_typical(own, distances[own], repairs[own]),
                "set_apart_by": [
                    {
                        "column": self.centers.columns[j],
                        "center": float(centers[i, j]),
                        "spread": float(spreads[i, j]),
                        "contrast": float(contrasts[i, j]),
                        "separation": float(separations[i, j]),
                        "level": str(levels[i, j]),
                    }
                    for j in np.argsort(-separations[i], kind="stable")[:_TELLING_COLUMNS]
                    if separations[i, j]
                ],
            }
            for i, (number, own) in enumerate(zip(numbers, clusters, strict=True))
        ]

    def sizes(self, rows: pd.DataFrame) -> list[dict[str, int]]:
        """How many of these rows each cluster has."""
        numbers = self.centers.index
        sizes = np.bincount(numbers.get_indexer(rows["cluster"]) + 1, minlength=len(numbers) + 1)[1:]
        return [
            {"cluster": number, "size": size} for number, size in zip(numbers.tolist(), sizes.tolist(), strict=True)
        ]

    def has_clusters(self, numbers: HostArray) -> bool:
        return np.array_equal(self.centers.index, np.unique(numbers))

    def validate_state(self, check: StateCheck) -> None:
        for name in ("centers", "spreads", "contrasts"):
            check.require(name, check.of_type(name, pd.DataFrame).index.dtype.kind == "i")


def _most_typical(rows: HostArray, distances: HostArray, repairs: HostArray) -> list[int]:
    if np.count_nonzero(is_whole := (repairs == 0) & ~np.isnan(distances)) > _TYPICAL_ROWS:  # Few rows need sorting.
        is_near = is_whole & (distances <= np.partition(distances[is_whole], _TYPICAL_ROWS)[_TYPICAL_ROWS])
        rows, distances, repairs = rows[is_near], distances[is_near], repairs[is_near]
    return rows[np.lexsort((distances, repairs))[:_TYPICAL_ROWS]].tolist()


def _separations(contrasts: HostArray, sizes: HostArray) -> HostArray:
    """How far each centre lies from the other rows' centres on average, in standard deviations of the column.

    Unlike the contrast, this does not vanish for a state that lies between two others.
    """
    shares = sizes / max(sizes.sum(), 1)
    if not 2 < len(sizes) <= _MOST_COMPARED or shares.max() == 1:
        return np.abs(contrasts)
    offsets = contrasts * (1 - shares)[:, None]
    return np.stack([shares @ np.abs(offsets - own) for own in offsets]) / (1 - shares)[:, None]


def _of_angles(angles: Array, labels: HostArray, k: int, distance: Any, backend: str) -> tuple[HostArray, ...]:
    """For one column: each cluster's mean direction, its spread about that, and its turn from the overall direction."""

    def moments(values: Array, labels: HostArray, k: int) -> LabelMoments:
        return Cleaned.without_outliers(Readings.of(values)).moments(labels, k, backend)

    directions = distance.transformed(angles)
    means = distance.restored(moments(directions, labels, k).means)
    overall = distance.restored(moments(directions, np.zeros_like(labels), 1).means)
    squares = moments(turn(angles - Place.of(angles).put(means[labels]), distance) ** 2, labels, k).means
    return means, np.sqrt(squares), turn(means - overall, distance)


def turn(differences: Array, distance: Any) -> Array:
    """Differences between angles, taken the short way round. `distance` is a periodic one."""
    period = distance.transform.period
    return (differences + period / 2) % period - period / 2
