"""The table of alarms: when each was, how severe, and which readings are to blame."""

from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray, fill_where, namespace, to_host
from xpcluster.workflows.monitoring.alarms import Alarming, AlarmRule, Course
from xpcluster.workflows.monitoring.evidence import Evidence, some_of
from xpcluster.workflows.monitoring.spread import Spread

_SAMPLES_PER_ALARM = 100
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


def alarm_table(
    evidence: Evidence,
    spread: Spread,
    rule: AlarmRule,
    course: Course,
    alarming: Alarming,
    is_on: HostArray,
    numbers: HostArray,
    units: dict[str, str],
) -> pd.DataFrame:
    """A row for each alarm, the most severe first. `is_on` marks the alarms in the table's own order."""
    table = course.order.episodes(is_on)
    table = table[table.pop("state").to_numpy(bool)].reset_index(drop=True)
    positions = np.zeros(len(is_on), np.intp)
    positions[course.rows] = np.arange(len(course.rows))
    details = []
    for first, n_rows in zip(positions[table["first_row"].to_numpy()], table["n_rows"], strict=True):
        span = slice(first, first + n_rows)
        samples = course.samples[course.steps[some_of(np.arange(first, first + n_rows), _SAMPLES_PER_ALARM)]]
        label = np.bincount(evidence.labels[samples]).argmax()
        columns = _blamed(evidence, spread, rule, samples, alarming.blame[span], alarming.column[span])
        samples = samples[evidence.labels[samples] == label]  # What is usual differs from one state to another.
        means = spread.means[evidence.labels[samples][:, None], columns]
        readings, usual = evidence.in_units(samples, columns, means)
        causes = [
            _Cause(evidence.names[j], units.get(evidence.names[j], ""), readings[:, i], usual[:, i])
            for i, j in enumerate(columns)
        ]
        main = causes[0]
        severity, sensor = alarming.severity[span].max(), evidence.sensors[columns[0]]
        details.append(
            (severity, numbers[label], sensor, main.reading, main.usual, main.unit, "; ".join(map(str, causes)))
        )
    table = pd.concat([table, pd.DataFrame(details, columns=list(_DETAILS)).astype(_DETAILS)], axis=1)
    return table.sort_values("severity", ascending=False, kind="stable", ignore_index=True)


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


def _blamed(
    evidence: Evidence, spread: Spread, rule: AlarmRule, samples: HostArray, weight: HostArray, column: HostArray
) -> HostArray:
    """First the columns that the rows blame most, and then any others whose mean is out of tolerance."""
    blame = np.bincount(column, weight, evidence.width)
    values = evidence.values(samples)
    xp, scores = namespace(values), spread.scores(values, evidence.labels[samples])
    offsets = np.abs(to_host(xp.mean(fill_where(scores, xp.isnan(scores), 0.0), axis=0)))
    excess = offsets / (rule.tolerances + 4 / np.sqrt(len(np.unique(samples))))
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
        digits = 2 + int(np.clip(np.nan_to_num(np.log10(abs(self.usual / (shown[-1] - self.usual)))) + 1, 1, 10))
        *numbers, usual = (f"{float(f'{number:.{digits}g}'):.12g}" for number in (*shown, self.usual))
        unit = f" {self.unit}" if self.unit else ""
        return f"{self.name} {'from' if swings else 'at'} {' to '.join(numbers)}{unit}, usually {usual}{unit}"
