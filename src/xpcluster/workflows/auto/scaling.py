"""The scaling step: a matrix of comparable columns, with outliers and missing readings replaced."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, cdiv, fill_where, namespace, to_host
from xpcluster.distances import Distance
from xpcluster.distances.built_in import EUCLIDEAN
from xpcluster.distances.maths import maximum, minimum
from xpcluster.engine.protocols.cleaning import Readings, Repairs, Scales, take_rows
from xpcluster.estimator import FLOAT64, FLOATS, Saveable, StateCheck, saveable
from xpcluster.preprocessing.scaler import ROUNDING_NOISE
from xpcluster.runtime.blas import blas
from xpcluster.workflows.auto.by_column import column_batches, each_column, present_values
from xpcluster.workflows.auto.cleaning import Cleaned
from xpcluster.workflows.auto.gaps import Gaps
from xpcluster.workflows.auto.placement import engine_of
from xpcluster.workflows.selection.resolution import SAMPLED_ROWS, column_steps

SCALES = "standard", "robust", "none"

_FARTHEST = 1e100  # In scaled units. The squares of such values do not overflow.
_FLOAT32_FROM = 1 << 22  # Values in the table. Once scaled, float32 keeps seven digits of each column's spread.
_COARSEST_STEP, _COARSEST_SHARE = 49, 0.2  # In the column's own units, and as a share of its largest reading.
_NORMAL_QUARTILE_RANGE = 1.349  # In standard deviations.


class Scaled(NamedTuple):
    matrix: Array  # On the table's device. Later steps may overwrite the entries whose readings are missing.
    repairs: Repairs  # Blank rows are not counted.
    is_blank: HostArray  # Marks the rows that have no reading at all.
    cleaned: Cleaned
    scales: Scales

    @property
    def gaps(self) -> Gaps:
        return Gaps(self.cleaned.readings, np.arange(len(self.is_blank)), self.repairs.missing_by_row)

    @property
    def gaps_and_outliers(self) -> Gaps:
        """A false reading must not choose a row's cluster, so the clusterer takes it for a missing one."""
        missing, outliers = self.repairs.missing_by_row, self.repairs.outliers_by_row
        if not outliers.any():
            return self.gaps
        counts = np.where(missing + outliers < self.matrix.shape[1], missing + outliers, missing)
        return self.gaps._replace(counts=counts, limits=self.cleaned.limits, groups=self.cleaned.groups)

    def steps(self) -> HostArray:
        """The step in which each column is logged, in scaled units, or 0 if its readings lie on no grid."""
        readings = self.cleaned.readings
        sample = readings.rows(np.arange(0, readings.shape[0], cdiv(readings.shape[0], SAMPLED_ROWS))).dense()
        xp = namespace(sample)
        is_missing = xp.isnan(sample)
        greatest = xp.max(fill_where(sample, is_missing, -np.inf), axis=0)  # It lies on the grid, so it can fill gaps.
        sample = xp.where(is_missing, fill_where(greatest, xp.isinf(greatest), 0.0), sample)
        if sample.shape[0] == 1:
            return np.zeros(readings.shape[1])
        steps = column_steps(sample) * np.median(self.scales.factor, axis=0)
        return np.where(steps < self.coarsest_steps(), steps, 0.0)

    def coarsest_steps(self) -> HostArray:
        """No sensor is this coarse, in scaled units. Exact values so far apart, as 0 and 1,500, are set points."""
        limits = self.cleaned.limits
        largest = np.nan_to_num(np.maximum(abs(limits.least), abs(limits.greatest)), posinf=_FARTHEST).max(axis=0)
        return np.maximum(_COARSEST_STEP, _COARSEST_SHARE * largest) * np.median(self.scales.factor, axis=0)

    def with_outliers(self, rows: HostArray, backend: str) -> Array:
        """These rows scaled in float64, with their outliers left where they are."""
        readings, groups = self.cleaned.readings.rows(rows), self.cleaned.groups[rows]
        low = np.full_like(self.cleaned.limits.low, -np.inf)
        limits = self.cleaned.limits._replace(low=low, high=-low)
        matrix, _ = engine_of(self.matrix, backend).clean(readings, limits, self.scales, groups, "float64")
        return maximum(minimum(matrix, _FARTHEST), -_FARTHEST)


@saveable
@dataclass
class Scaler(Saveable):
    kind: str  # One of `SCALES`.
    dtype: str
    scales: HostArray  # Shape (3, 1 + groups, d): the fields of `Scales`.

    @staticmethod
    def fit(cleaned: Cleaned, kind: str, distance: Distance = EUCLIDEAN, backend: str = "auto") -> "Scaler":
        readings, (n, d) = cleaned.readings, cleaned.readings.shape
        unscaled = np.stack(Scales(fill=np.zeros(d), shift=np.zeros(d), factor=np.ones(d)))
        overall = _scales(cleaned._replace(groups=np.zeros(n, np.intp)), kind, unscaled, backend)
        if not distance.has_mean:
            overall[0] = [_mean_direction(column, distance) for column in each_column(readings)]
        is_narrow = readings.values.dtype == namespace(readings.values).float32
        dtype = "float32" if is_narrow or (kind != "none" and n * d >= _FLOAT32_FROM) else "float64"
        return Scaler(kind, dtype, _for_all_groups(overall[:, None], cleaned, kind, backend))

    def apply(self, cleaned: Cleaned, backend: str = "auto") -> Scaled:
        """A group that the fit did not see is scaled by its own rows."""
        readings = cleaned.readings
        scales = Scales(*_for_all_groups(self.scales, cleaned, self.kind, backend))
        engine = engine_of(readings.values, backend)
        matrix, repairs = engine.clean(readings, cleaned.limits, scales, cleaned.groups, self.dtype)
        is_blank = repairs.missing_by_row == readings.shape[1]
        repairs.missing_by_row[is_blank] = 0
        repairs.missing_by_column[:] -= np.count_nonzero(is_blank)
        return Scaled(matrix, repairs, is_blank, cleaned, scales)

    def validate_state(self, check: StateCheck) -> None:
        check.require("kind", check.of_type("kind", str) in SCALES)
        check.require("dtype", check.of_type("dtype", str) in FLOATS)
        check.array("scales", FLOAT64, len(Scales._fields), None, None)


def _for_all_groups(known: HostArray, cleaned: Cleaned, kind: str, backend: str) -> HostArray:
    """The known scales, followed by those of each further group that `cleaned` has."""
    n_groups = len(cleaned.limits.low)
    if known.shape[1] == n_groups:
        return known
    order = np.argsort(cleaned.groups, kind="stable")
    members = np.split(order, np.searchsorted(cleaned.groups[order], np.arange(1, n_groups)))
    added = [_scales(cleaned.rows(rows), kind, known[:, 0], backend) for rows in members[known.shape[1] :]]
    return np.concatenate([known, np.stack(added, axis=1)], axis=1)


def _scales(cleaned: Cleaned, kind: str, fallback: HostArray, backend: str) -> HostArray:
    """The scales of these rows, as (3, d). Where a column has no reading or no spread, `fallback` is used."""
    _, (middles,), (spreads,) = cleaned.moments(np.zeros(len(cleaned.groups), np.intp), 1, backend)
    spreads[spreads <= ROUNDING_NOISE * np.abs(middles)] = np.nan
    if kind == "robust":
        lower, middles, upper = _quartiles(cleaned.readings).T
        spreads = np.where(upper > lower, (upper - lower) / _NORMAL_QUARTILE_RANGE, spreads)
    learned = np.stack(Scales(fill=middles, shift=middles, factor=1 / spreads))
    if kind == "none":
        learned[1:] = np.nan
    return np.where(np.isnan(learned), fallback, learned)


def _quartiles(readings: Readings) -> HostArray:
    """The three quartiles of each column, as (d, 3)."""
    place = Place.of(readings.values)
    return np.array(
        [row for batch in column_batches(readings) for row in blas.run_in(place, _column_quartiles, list(batch))]
    )


def _column_quartiles(column: Readings) -> HostArray:
    values = present_values(column)
    if not values.shape[0]:
        return np.full(3, np.nan)
    ranks = np.array([0.25, 0.5, 0.75]) * (values.shape[0] - 1)
    neighbors = np.concatenate([np.floor(ranks), np.ceil(ranks)]).astype(np.intp)
    below, above = to_host(take_rows(namespace(values).sort(values, stable=False), neighbors)).reshape(2, 3)
    return below + ranks % 1 * (above - below)


def _mean_direction(column: Readings, distance: Distance) -> float:
    """Angles have no mean, so their mean direction takes its place."""
    directions = distance.transformed(present_values(column)[:, None])
    return float(distance.restored(namespace(directions).mean(directions, axis=0, keepdims=True))[0, 0])
