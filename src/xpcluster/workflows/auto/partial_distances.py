"""Judging incomplete rows against cluster centres, on the columns that they have."""

from dataclasses import dataclass

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, fill_where, namespace, to_host
from xpcluster.backend.transfer import fetch
from xpcluster.distances import Distance
from xpcluster.distances.built_in import EUCLIDEAN
from xpcluster.distances.formulas import Euclidean
from xpcluster.engine.protocols.cleaning import take_rows
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable
from xpcluster.workflows.auto.gaps import partial_squares
from xpcluster.workflows.auto.projection import Projected, Projection

_REFINEMENTS = 3
_SAMPLE_ROWS = 1000


@saveable
@dataclass
class TypicalDistances(Saveable):
    """How far rows usually lie from their centres. A missing reading is charged its usual part of that."""

    by_cluster: HostArray
    column_shares: HostArray  # They add up to 1.

    @staticmethod
    def fit(
        rows: Projected, labels: HostArray, distances: HostArray, centers: HostArray, distance: Distance
    ) -> "TypicalDistances":
        """`distances` are those of the rows from their own centres. The shares come from a sample of the rows."""
        members, power = np.flatnonzero(labels >= 0), _power_of(distance)
        means = np.bincount(labels[members], distances[members] ** power) / np.bincount(labels[members])
        parts = np.ones(rows.matrix.shape[1])
        if distance.transform is None:  # Otherwise the columns have no separate parts, and count alike.
            place = Place.of(rows.scores)
            sample = members[:: len(members) // _SAMPLE_ROWS + 1]
            deviations = as_float64(take_rows(rows.scores, sample)) - place.put(
                centers[labels[sample]], place.xp.float64
            )
            sums = to_host(place.xp.sum(abs(rows.projection.in_columns(deviations)) ** power, axis=0))
            parts = sums if 0 < sums.sum() < np.inf else parts
        return TypicalDistances(means ** (1 / power), parts / parts.sum())

    def validate_state(self, check: StateCheck) -> None:
        check.array("by_cluster", FLOAT64, None)
        check.array("column_shares", FLOAT64, None)


def _power_of(distance: Distance) -> int:
    """The power of the distance to which the columns' contributions add up."""
    return 2 if isinstance(distance.formula, Euclidean) else 1


class PartialDistances:
    """The methods take a block of float64 rows in scaled columns, with its mask, on the device of the centres."""

    def __init__(self, distance: Distance, centers: Array, typical: TypicalDistances, projection: Projection) -> None:
        self._distance = distance
        self._centers = centers  # In the projection's space.
        self._column_centers = projection.restore(centers)
        self._has_residual = centers.shape[1] < self._column_centers.shape[1]
        self._typical = typical
        self._projection = projection

    def completed(self, rows: Array, is_missing: Array) -> Array:
        """The rows with their gaps filled from the nearest centre, which adds nothing to the distance from it."""
        xp = namespace(rows)
        nearest = xp.argmin(self._to_each_center(rows, is_missing), axis=1)
        result = xp.where(is_missing, xp.take(self._column_centers, nearest, axis=0), rows)
        if self._has_residual:
            # Readings that move together must do so in the gaps too, or the gaps would count as a large residual.
            for _ in range(_REFINEMENTS):
                result = xp.where(is_missing, self._without_residual(result), rows)
        if (is_undefined := self._distance.undefined_in(result)) is not None:
            result = xp.where(xp.reshape(is_undefined, (rows.shape[0], -1)), rows, result)
        return result

    def measures(self, rows: Array, is_missing: Array, labels: HostArray) -> tuple[HostArray, HostArray, HostArray]:
        """For completed rows: the distance that the monitor judges, the distance that is reported, and the margin.

        Each missing reading adds what its column usually adds in that cluster, so a row gains nothing by lacking it.
        If the row could as well belong to another cluster, the reported distance also takes up to half of what the
        missing readings would then add.
        """
        place, power = Place.of(rows), _power_of(self._distance)
        xp, own_labels = place.xp, place.put(labels, place.xp.int64)
        distances = self._to_each_center(self._without_residual(rows), is_missing)
        to_others = fill_where(distances, own_labels[:, None] == place.arange(distances.shape[1]), np.inf)
        own_center = xp.take(self._column_centers, own_labels, axis=0)
        rival_center = xp.take(self._column_centers, xp.argmin(to_others, axis=1), axis=0)
        own, rival, hidden, shares = fetch(
            xp.take_along_axis(distances, own_labels[:, None], axis=1)[:, 0],
            xp.min(to_others, axis=1),
            self._between(xp.where(is_missing, rival_center, own_center), xp.take(self._centers, own_labels, axis=0)),
            self._missing_shares(is_missing),
        )
        typical = self._typical.by_cluster[labels]
        own, rival = ((present**power + shares * typical**power) ** (1 / power) for present in (own, rival))
        margin = rival - own
        doubt = np.nan_to_num(np.clip(1 - margin / np.maximum(typical, 1e-300), 0, 1)) / 2
        return own, (own**power + doubt * np.nan_to_num(hidden, posinf=0) ** power) ** (1 / power), margin

    def to_clusters(self, rows: Array, is_missing: Array) -> HostArray:
        """For completed rows: the distance to each centre, to which a missing reading adds as in `measures`."""
        power = _power_of(self._distance)
        present, shares = fetch(
            self._to_each_center(self._without_residual(rows), is_missing), self._missing_shares(is_missing)
        )
        return (present**power + np.outer(shares, self._typical.by_cluster**power)) ** (1 / power)

    def _missing_shares(self, is_missing: Array) -> Array:
        place = Place.of(is_missing)
        return place.xp.astype(is_missing, place.xp.float64) @ place.put(self._typical.column_shares)

    def _without_residual(self, rows: Array) -> Array:
        return self._projection.restore(self._projection.apply(rows)) if self._has_residual else rows

    def _to_each_center(self, rows: Array, is_missing: Array) -> Array:
        xp = namespace(rows)
        if self._distance.name == EUCLIDEAN.name:
            return xp.sqrt(partial_squares(rows, is_missing, self._column_centers))
        distances = [
            self._between(xp.where(is_missing, self._column_centers[c, :], rows), self._centers[c : c + 1, :])
            for c in range(self._centers.shape[0])
        ]
        return xp.stack(distances, axis=1)

    def _between(self, rows: Array, centers: Array) -> Array:
        """From each row to its centre. Where that is undefined, as for a row of zeros under cosine, it is infinite."""
        scores = self._distance.transformed(self._projection.apply(rows))
        distances = self._distance.measure(scores, self._distance.transformed(centers))
        return fill_where(distances, namespace(rows).isnan(distances), np.inf)
