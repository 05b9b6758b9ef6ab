"""The monitor step of a chain: novelty, alarms and drift together."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.estimator import Saveable, StateCheck, saveable
from xpcluster.workflows.monitoring.alarms import AlarmRule, Course
from xpcluster.workflows.monitoring.drift import DriftRule
from xpcluster.workflows.monitoring.events import alarm_table
from xpcluster.workflows.monitoring.evidence import JUST_NOVEL, Evidence
from xpcluster.workflows.monitoring.novelty import Novelty, Scores
from xpcluster.workflows.monitoring.wander import Stretches, are_carved, creeps
from xpcluster.workflows.over_time.order import Order


class Findings(NamedTuple):
    columns: dict[str, Any]  # For `rows_`, with an entry for each row of the table.
    alarms: pd.DataFrame | None = None  # None if the rows have no order.
    drift: dict[str, Any] | None = None  # None for the fitted rows.


@saveable
@dataclass
class Monitor(Saveable):
    novelty: Novelty
    overall: Novelty | None  # For all samples as one cluster, if the clusters were carved from a creeping path.
    drift_rule: DriftRule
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
        in_order = np.arange(len(evidence.labels)) if course is None else course.samples
        stretches = Stretches.of(evidence, k, in_order)
        alarm_rule = None if course is None else AlarmRule.fit(evidence, novelty, stretches, course)
        is_creeping = creeps(evidence, novelty.spread, in_order)
        overall = Novelty.fit(_as_one_cluster(evidence), 1, rate) if are_carved(novelty.spread, is_creeping) else None
        monitor = Monitor(novelty, overall, DriftRule.fit(evidence, novelty.spread, stretches, is_creeping), alarm_rule)
        return monitor, monitor._findings(evidence, monitor._scores(evidence), order, course, numbers, units)

    def apply(self, evidence: Evidence, order: Order | None, numbers: HostArray, units: dict[str, str]) -> Findings:
        scores = self._scores(evidence)
        course = None if order is None else Course.of(evidence, order)
        findings = self._findings(evidence, scores, order, course, numbers, units)
        return findings._replace(drift=self.drift_rule.apply(evidence, self.novelty.spread, scores))

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of clusters and of columns."""
        return self.novelty.spread.means.shape

    def validate_state(self, check: StateCheck) -> None:
        check.of_type("novelty", Novelty)
        k, d = self.shape
        check.require("drift_rule", check.of_type("drift_rule", DriftRule).allowances.shape == (1 + k, d))
        if self.overall is not None:
            check.require("overall", check.of_type("overall", Novelty).spread.means.shape == (1, d))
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

    def _scores(self, evidence: Evidence) -> Scores:
        novelty, column = self.novelty.apply(evidence)
        novelty = np.maximum(novelty, evidence.farness)
        if self.overall is not None:
            overall = self.overall.apply(_as_one_cluster(evidence))
            column = np.where(overall.novelty < novelty, overall.column, column)
            novelty = np.minimum(overall.novelty, novelty)
        return Scores(np.maximum(novelty, evidence.is_novel * JUST_NOVEL), column)


def _as_one_cluster(evidence: Evidence) -> Evidence:
    return replace(evidence, labels=np.minimum(evidence.labels, 0))
