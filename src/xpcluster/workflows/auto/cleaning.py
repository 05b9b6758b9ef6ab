"""The cleaning step: which readings are outliers (the output calls them "wild"), and what replaces them.

The step copies nothing. The scaling step makes the replacements in the same pass in which it scales.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray, fill_where
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.cleaning import Limits, Readings
from xpcluster.engine.protocols.statistics import Moments
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable
from xpcluster.workflows.auto.extremes import Extremes
from xpcluster.workflows.auto.placement import engine_of
from xpcluster.workflows.auto.readings import Chosen

_OUTLIER_DISTANCE = 3.0  # Beyond the range of a column's other readings, in lengths of that range.
_LEAST_ROWS_OF_A_NEW_GROUP = 10


class LabelMoments(NamedTuple):
    """Host arrays with a row for each label. Where the count is zero, the other two are NaN."""

    counts: HostArray
    means: HostArray
    deviations: HostArray


class Cleaned(NamedTuple):
    """Readings with the limits that tell their outliers."""

    readings: Readings
    limits: Limits  # For the whole table first, and then for each group.
    groups: HostArray  # Each row's position in the limits.
    new_groups: list[str]  # The groups that the fit did not see. Their limits come last.

    @staticmethod
    def without_outliers(readings: Readings) -> "Cleaned":
        """For readings that all count as they are."""
        n, d = readings.shape
        return Cleaned(readings, Limits.none(d), np.zeros(n, np.intp), [])

    def rows(self, rows: HostArray) -> "Cleaned":
        return self._replace(readings=self.readings.rows(rows), groups=self.groups[rows])

    def moments(self, labels: HostArray, k: int, backend: str) -> LabelMoments:
        """Of the readings that are neither missing nor outliers. Rows labelled −1 are skipped."""
        engine = engine_of(self.readings.values, backend)
        counts, origins, offsets, squares = fetch(
            *engine.label_sums(self.readings, self.limits, self.groups, labels, k)
        )
        # Each entry has a count of its own, so its sums are turned into those of a total weight of 1.
        offsets, squares = offsets / counts, squares / counts
        is_unknown = ~np.isfinite(squares)
        moments = Moments.about(origins, 1.0, offsets, fill_where(squares, is_unknown, 0.0))
        return LabelMoments(counts, moments.mean, np.sqrt(fill_where(moments.scatter, is_unknown, np.nan)))


@saveable
@dataclass
class Cleaner(Saveable):
    limits: HostArray  # Shape (4, 1 + groups, d): the fields of `Limits`.
    groups: list[str]

    @staticmethod
    def fit(chosen: Chosen, backend: str = "auto") -> "Cleaner":
        members = {} if chosen.groups is None else _members(_group_names(chosen.groups))
        extremes = [chosen.extremes or Extremes.of(chosen.readings, backend)]
        extremes += [Extremes.of(chosen.readings.rows(rows), backend) for rows in members.values()]
        return Cleaner(np.stack(list(map(_limits, extremes)), axis=1), list(members))

    def apply(self, chosen: Chosen, backend: str = "auto") -> Cleaned:
        """A group that the fit did not see gets limits from its own rows."""
        numbers = np.zeros(chosen.readings.shape[0], np.intp)
        new_groups = {}
        if chosen.groups is not None:
            names = _group_names(chosen.groups)
            numbers = pd.Index(self.groups).get_indexer(names) + 1
            new_groups = _members(names.where(numbers == 0))
        limits = [self.limits]
        for number, (name, rows) in enumerate(new_groups.items(), 1 + len(self.groups)):
            if len(rows) < _LEAST_ROWS_OF_A_NEW_GROUP:
                raise ValueError(
                    f"Group {name!r} is new, so it must be scaled by its own rows. That takes at least "
                    f"{_LEAST_ROWS_OF_A_NEW_GROUP} rows, and it has {len(rows)}."
                )
            numbers[rows] = number
            limits.append(_limits(Extremes.of(chosen.readings.rows(rows), backend))[:, None])
        return Cleaned(chosen.readings, Limits(*np.concatenate(limits, axis=1)), numbers, list(new_groups))

    def validate_state(self, check: StateCheck) -> None:
        limits = check.array("limits", FLOAT64, len(Limits._fields), 1 + len(check.names("groups")), None, finite=False)
        check.require("limits", not np.isnan(limits).any())


def _limits(extremes: Extremes) -> HostArray:
    least, greatest = extremes.bounds()
    margin = _OUTLIER_DISTANCE * (greatest - least)
    return np.stack(Limits(least - margin, greatest + margin, least, greatest))


def _group_names(groups: pd.Series) -> pd.Series:
    """As text, so that a group is the same in a file and in a data frame."""
    return groups.astype("string").fillna("").str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


def _members(names: pd.Series) -> dict[str, HostArray]:
    return names.groupby(names).indices
