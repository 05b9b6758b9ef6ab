"""Judging incomplete rows against cluster centres, on the columns that they have."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, fill_where, namespace
from xpcluster.backend.transfer import fetch
from xpcluster.distances import Distance
from xpcluster.distances.built_in import EUCLIDEAN
from xpcluster.distances.formulas import Euclidean
from xpcluster.workflows.auto.gaps import partial_squares
from xpcluster.workflows.auto.projection import Projection

_REFINEMENTS = 3


def power_of(distance: Distance) -> int:
    """The power of the distance to which the columns' contributions add up."""
    return 2 if isinstance(distance.formula, Euclidean) else 1


class PartialDistances:
    """The methods take a block of float64 rows in scaled columns, with its mask, on the device of the centres."""

    def __init__(self, distance: Distance, centers: Array, typical: HostArray, projection: Projection) -> None:
        self._distance = distance
        self._centers = centers  # In the projection's space.
        self._column_centers = projection.restore(centers)
        self._typical = typical
        self._projection = projection

    def completed(self, rows: Array, is_missing: Array) -> Array:
        """The rows with their gaps filled from the nearest centre, which adds nothing to the distance from it."""
        xp = namespace(rows)
        nearest = xp.argmin(self._to_each_center(rows, is_missing), axis=1)
        result = xp.where(is_missing, xp.take(self._column_centers, nearest, axis=0), rows)
        if self._centers.shape[1] < rows.shape[1]:
            # Readings that move together must do so in the gaps too, or the gaps would count as a large residual.
            for _ in range(_REFINEMENTS):
                result = xp.where(is_missing, self._projection.restore(self._projection.apply(result)), rows)
        if (is_undefined := self._distance.undefined_in(result)) is not None:
            result = xp.where(xp.reshape(is_undefined, (rows.shape[0], -1)), rows, result)
        return result

    def measures(
        self, rows: Array, is_missing: Array, labels: HostArray, measured: HostArray
    ) -> tuple[HostArray, HostArray, HostArray]:
        """The distance that the monitor judges, the distance that is reported, and the margin.

        `measured` is the distance of the completed rows from their own centres. Each missing reading adds what a
        reading usually adds in that cluster, so that a row gains nothing by lacking it. If the row could as well belong
        to another cluster, the reported distance also grows by up to half of what the missing readings would then add.
        """
        place, power = Place.of(rows), power_of(self._distance)
        xp, own_labels = place.xp, place.put(labels, place.xp.int64)
        distances = self._to_each_center(rows, is_missing)
        to_others = fill_where(distances, own_labels[:, None] == place.arange(len(self._typical)), np.inf)
        own_center = xp.take(self._column_centers, own_labels, axis=0)
        rival_center = xp.take(self._column_centers, xp.argmin(to_others, axis=1), axis=0)
        own, rival, hidden, shares = fetch(
            xp.take_along_axis(distances, own_labels[:, None], axis=1)[:, 0],
            xp.min(to_others, axis=1),
            self._between(xp.where(is_missing, rival_center, own_center), xp.take(self._centers, own_labels, axis=0)),
            xp.mean(xp.astype(is_missing, xp.float64), axis=1),
        )
        typical = self._typical[labels]

        def with_gaps(present: HostArray) -> HostArray:
            return (present**power + shares * typical**power) ** (1 / power)

        margin = with_gaps(rival) - with_gaps(own)
        doubt = np.nan_to_num(np.clip(1 - margin / np.maximum(typical, 1e-300), 0, 1)) / 2
        monitored = with_gaps(measured)
        reported = (monitored**power + doubt * np.nan_to_num(hidden, posinf=0) ** power) ** (1 / power)
        return monitored, reported, margin

    def _to_each_center(self, rows: Array, is_missing: Array) -> Array:
        xp = namespace(rows)
        if self._distance.name == EUCLIDEAN.name:
            return xp.sqrt(partial_squares(rows, is_missing, self._column_centers))
        distances = [
            self._between(xp.where(is_missing, self._column_centers[c, :], rows), self._centers[c : c + 1, :])
            for c in range(len(self._typical))
        ]
        return xp.stack(distances, axis=1)

    def _between(self, rows: Array, centers: Array) -> Array:
        """From each row to its centre. Where that is undefined, as for a row of zeros under cosine, it is infinite."""
        scores = self._distance.transformed(self._projection.apply(rows))
        distances = self._distance.measure(scores, self._distance.transformed(centers))
        return fill_where(distances, namespace(rows).isnan(distances), np.inf)
