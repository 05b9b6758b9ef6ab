"""The table of alarms: when each was, how severe, and which readings are to blame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray, namespace, to_host
from xpcluster.workflows.monitoring.alarms import AlarmRule, Signs
from xpcluster.workflows.monitoring.course import Course
from xpcluster.workflows.monitoring.evidence import JUST_NOVEL, Evidence, some_of
from xpcluster.workflows.monitoring.spread import Spread, filled

_SAMPLES_PER_ALARM = 100
_AROUND = 3  # In samples.
_MOST_COLUMNS = 3
_LEAST_SHARE_OF_BLAME = 0.2
_DETAILS = {
    "severity": float,
    "cluster": int,
    "column": str,
    "reading": float,
    "usual": float,
    "unit": str,
    "cause": str,
}
COLUMNS = ["start", "end", "duration", "first_row", "n_rows", "recording", *_DETAILS]


@dataclass
class Describer:
    evidence: Evidence
    spread: Spread
    rule: AlarmRule
    course: Course
    signs: Signs
    numbers: HostArray  # The number that the user sees for each label.
    units: dict[str, str]

    def table(self, is_on: HostArray) -> pd.DataFrame:
        """A row for each alarm, the most severe first. `is_on` marks their rows in the table's own order."""
        course = self.course
        table = course.order.episodes(is_on)
        table = table[table.pop("state").to_numpy(bool)].reset_index(drop=True)
        positions = np.zeros(len(is_on), np.intp)
        positions[course.rows] = np.arange(len(course.rows))
        firsts = positions[table["first_row"].to_numpy()]
        spans = zip(course.steps[firsts], course.steps[firsts + table["n_rows"].to_numpy() - 1] + 1, strict=True)
        details = pd.DataFrame([self._details(np.arange(*span)) for span in spans], columns=list(_DETAILS))
        table = pd.concat([table, details.astype(_DETAILS)], axis=1)
        return table.sort_values("severity", ascending=False, kind="stable", ignore_index=True)

    def _details(self, positions: HostArray) -> tuple[Any, ...]:
        """Of the alarm at these positions of the course."""
        evidence, signs = self.evidence, self.signs
        label, samples, blame = self._setting(positions)
        values = evidence.values(samples)
        offsets = to_host(namespace(values).mean(filled(self.spread.scores(values, label)), axis=0))
        columns = _blamed(blame, np.abs(offsets) / (self.rule.tolerances + 4 / np.sqrt(len(samples))))
        # A shift of the mean can lead into a brief cluster. It was then measured from the level of the others.
        means = np.where(np.abs(offsets) > 1, self.spread.means, self.rule.levels.means)
        readings, usual = evidence.in_units(samples, columns, np.full(len(samples), label), means)
        causes = [
            _Cause(evidence.names[j], self.units.get(evidence.names[j], ""), readings[:, i], usual[:, i])
            for i, j in enumerate(columns)
        ]
        main, severity = causes[0], max(signs.lasting[positions].max(), JUST_NOVEL)
        cause = "; ".join(map(str, causes))
        return severity, self.numbers[label], evidence.sensors[columns[0]], main.reading, main.usual, main.unit, cause

    def _setting(self, positions: HostArray) -> tuple[int, HostArray, HostArray]:
        """The cluster that an alarm is judged against, some of its samples, and how much they blame each column."""
        course, signs, picks = self.course, self.signs, some_of(positions, _SAMPLES_PER_ALARM)
        samples = course.samples[picks]
        labels = self.evidence.labels[samples]
        label = np.bincount(labels, signs.novelty[picks]).argmax().item()
        around = np.append(course.neighbors(positions[:1], -_AROUND), course.neighbors(positions[-1:], _AROUND))
        before, after = self.evidence.labels[course.samples[around]].tolist()
        is_enclosed = around[0] < positions[0] and around[1] > positions[-1]
        if is_enclosed and before == after and before not in labels:
            # A fault in several sensors can look like another state with one bad sensor. The plant was not in that one.
            return before, samples, np.zeros(self.evidence.width)
        blame = np.bincount(signs.column[picks], signs.strength[picks] * signs.novelty[picks], self.evidence.width)
        return label, samples[labels == label], blame  # What is usual differs from one state to another.


def plain_alarms(table: pd.DataFrame) -> list[dict[str, Any]]:
    """The table as data that JSON can hold. Dates are text, and durations are in seconds."""
    columns = {}
    for name, column in table.items():
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        elif column.dtype.kind == "M":
            column = column.map(pd.Timestamp.isoformat)
        columns[name] = [None if pd.isna(value) else value for value in column.tolist()]
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _blamed(blame: HostArray, excess: HostArray) -> HostArray:
    """First the columns that the rows blame most, and then any others whose mean is out of tolerance."""
    if not blame.any():
        blame = 1.0 * (excess == excess.max())
    is_blamed = blame >= min(_LEAST_SHARE_OF_BLAME * blame.sum(), blame.max())
    ranked = np.lexsort((-excess, -blame * is_blamed))[:_MOST_COLUMNS]
    return ranked[is_blamed[ranked] | (excess[ranked] > 1)]


class _Cause:
    """One column's readings during an alarm, beside what is usual."""

    def __init__(self, name: str, unit: str, readings: HostArray, usual: HostArray) -> None:
        self.name, self.unit = name, unit
        is_present = ~np.isnan(readings)
        self._readings = readings[is_present] if is_present.any() else readings
        self.reading = float(self._readings.mean())
        self.usual = float((usual[is_present] if is_present.any() else usual).mean())

    def __str__(self) -> str:
        """Readings that swing to both sides are given by their range, because their mean would look usual."""
        swings = self._readings.std() > 2 * abs(self.reading - self.usual)
        shown = [self._readings.min(), self._readings.max()] if swings else [self.reading]
        # Enough digits to show the difference, also in 1013.2 against 1013.9.
        difference = abs(shown[-1] - self.usual)
        digits = 3 + int(min(np.log10(max(abs(self.usual) / difference, 1)), 9)) if difference > 0 else 6
        *numbers, usual = (f"{float(f'{number:.{digits}g}'):.12g}" for number in (*shown, self.usual))
        unit = f" {self.unit}" if self.unit else ""
        return f"{self.name} {'from' if swings else 'at'} {' to '.join(numbers)}{unit}, usually {usual}{unit}"
