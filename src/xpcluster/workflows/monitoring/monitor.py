"""The monitor step of a chain: novelty, alarms and drift together."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.estimator import FLOAT64, INTEGERS, Saveable, StateCheck, saveable
from xpcluster.workflows.monitoring.alarms import AlarmRule, Course
from xpcluster.workflows.monitoring.drift import find_drift
from xpcluster.workflows.monitoring.events import alarm_table
from xpcluster.workflows.monitoring.evidence import Evidence
from xpcluster.workflows.monitoring.novelty import Novelty, Scores
from xpcluster.workflows.monitoring.wander import Stretches
from xpcluster.workflows.over_time.order import Order


class Findings(NamedTuple):
    columns: dict[str, Any]  # For `rows_`, with an entry for each row of the table.
    alarms: pd.DataFrame | None = None  # None if the rows have no order.
    drift: dict[str, Any] | None = None  # None for the fitted rows.


@saveable
@dataclass
class Monitor(Saveable):
    novelty: Novelty
    wander: HostArray  # For each column.
    sizes: HostArray  # How many samples each cluster had in the fit.
    alarm_rule: AlarmRule | None  # None if the fitted rows had no order.

    @staticmethod
    def fit(
        evidence: Evidence, order: Order | None, rate: float, numbers: HostArray, units: dict[str, str]
    ) -> tuple["Monitor", Findings]:
        """The step, and what it finds in the fitted rows. `numbers` are those that the user sees for the labels."""
        k = len(numbers)
        novelty = Novelty.fit(evidence, k, rate)
        course = None if order is None else Course.of(evidence, order)
        # Even without times, a table's rows were mostly logged in the order in which they stand.
        stretches = Stretches.of(evidence, k, np.arange(len(evidence.labels)) if course is None else course.samples)
        scores = _scores(evidence, novelty)
        rule = None if course is None else AlarmRule.fit(evidence, novelty, stretches, course)
        monitor = Monitor(
            novelty, stretches.wander(novelty.spread), np.array(list(map(len, evidence.clusters(k)))), rule
        )
        return monitor, monitor._findings(evidence, scores, order, course, numbers, units)

    def apply(self, evidence: Evidence, order: Order | None, numbers: HostArray, units: dict[str, str]) -> Findings:
        scores = _scores(evidence, self.novelty)
        course = None if order is None else Course.of(evidence, order)
        findings = self._findings(evidence, scores, order, course, numbers, units)
        return findings._replace(drift=find_drift(evidence, self.novelty.spread, self.wander, self.sizes, scores))

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of clusters and of columns."""
        return self.novelty.spread.means.shape

    def validate_state(self, check: StateCheck) -> None:
        check.of_type("novelty", Novelty)
        k, d = self.shape
        check.require("wander", check.array("wander", FLOAT64, d).min() >= 0)
        check.require("sizes", check.array("sizes", INTEGERS, k).min() >= 0)
        if self.alarm_rule is not None:
            check.require("alarm_rule", check.of_type("alarm_rule", AlarmRule).levels.means.shape == (k, d))

    def _findings(
        self,
        evidence: Evidence,
        scores: Scores,
        order: Order | None,
        course: Course | None,
        numbers: HostArray,
        units: dict[str, str],
    ) -> Findings:
        novelty = evidence.for_rows(scores.novelty, np.nan)
        codes, sensors = pd.factorize(np.array(evidence.sensors, object))
        blamed = pd.Categorical.from_codes(evidence.for_rows(codes[scores.column], -1), sensors, validate=False)
        columns = {"novel": novelty > 1, "novelty": novelty, "novel_column": blamed}
        if order is None or course is None or self.alarm_rule is None:
            return Findings(columns)
        alarming = self.alarm_rule.apply(evidence, self.novelty, course, scores)
        columns["alarm"] = np.zeros(len(novelty), bool)
        columns["alarm"][course.rows] = alarming.is_on
        table = alarm_table(evidence, self.novelty.spread, self.alarm_rule, order, course, alarming, numbers, units)
        return Findings(columns, table)


def _scores(evidence: Evidence, novelty: Novelty) -> Scores:
    scores = novelty.apply(evidence)
    return scores._replace(novelty=np.maximum(scores.novelty, evidence.least_novelty))
