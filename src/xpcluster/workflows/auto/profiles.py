"""What each cluster is, in the table's own units and names."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.distances import Distance
from xpcluster.engine.host.cells import Cells, Rules, moments_by_label

_TELLING_COLUMNS, _TYPICAL_ROWS = 5, 5


class Profiles(NamedTuple):
    """A row for each cluster and a column for each reading. Filled and wild cells do not count."""

    centers: pd.DataFrame
    spreads: pd.DataFrame
    contrasts: pd.DataFrame  # the centre less the other rows' mean, in standard deviations of the column


def profile(
    cells: Cells, rules: Rules, labels: HostArray, numbers: HostArray, names: list[str], distance: Distance
) -> Profiles:
    counts, means, spreads = moments_by_label(cells, rules, labels, len(numbers))
    with np.errstate(all="ignore"):
        total = counts.sum(axis=0)
        gaps = means - np.nansum(counts * means, axis=0) / total
        if not distance.has_mean:
            by_column = [_of_angles(angles[:, None], labels, len(numbers), distance) for angles in cells.each_column()]
            means, spreads, gaps = map(np.hstack, zip(*by_column, strict=True))
        deviation = np.sqrt(np.nansum(counts * (spreads**2 + gaps**2), axis=0) / total)
        contrasts = np.nan_to_num(gaps * total / (total - counts) / deviation, posinf=0, neginf=0)
    index = pd.Index(numbers, name="cluster")
    return Profiles(*(pd.DataFrame(values, index, names).sort_index() for values in (means, spreads, contrasts)))


def _of_angles(angles: HostArray, labels: HostArray, k: int, distance: Any) -> tuple[HostArray, HostArray, HostArray]:
    """Mean directions, the spread about them, and their turn from the overall one."""
    period, transformed = distance.transform.period, pd.DataFrame(distance.transformed(angles))
    means = distance.restored(transformed.groupby(labels).mean().reindex(range(k)).to_numpy())

    def turn(gaps: HostArray) -> HostArray:
        return (gaps + period / 2) % period - period / 2

    squares = pd.DataFrame(turn(angles - means[labels]) ** 2).groupby(labels).mean().reindex(range(k)).to_numpy()
    return means, np.sqrt(squares), turn(means - distance.restored(transformed.mean().to_numpy()[None]))


def describe_clusters(profiles: Profiles, rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Typical rows are the nearest to the centre, among those with the fewest filled or wild cells."""
    clusters = rows["cluster"].to_numpy()
    order = np.lexsort((rows["distance"], rows["filled"] + rows["wild"], rows["cluster"]))
    starts, stops = (np.searchsorted(clusters[order], profiles.centers.index, side) for side in ("left", "right"))
    centers, spreads, contrasts = (frame.to_numpy() for frame in profiles)
    return [
        {
            "cluster": int(number),
            "size": int(stop - start),
            "typical_rows": order[start : min(start + _TYPICAL_ROWS, stop)].tolist(),
            "set_apart_by": [
                {
                    "column": profiles.centers.columns[j],
                    "center": float(centers[i, j]),
                    "spread": float(spreads[i, j]),
                    "contrast": float(contrasts[i, j]),
                }
                for j in np.argsort(-np.abs(contrasts[i]), kind="stable")[:_TELLING_COLUMNS]
                if contrasts[i, j]
            ],
        }
        for i, (number, start, stop) in enumerate(zip(profiles.centers.index, starts, stops, strict=True))
    ]
