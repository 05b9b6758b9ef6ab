"""The monitor step of a chain: novelty, alarms and drift together."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.estimator import Saveable, StateCheck, saveable
from xpcluster.workflows.monitoring.alarms import AlarmRule
from xpcluster.workflows.monitoring.course import Course
from xpcluster.workflows.monitoring.drift import DriftRule
from xpcluster.workflows.monitoring.events import Describer
from xpcluster.workflows.monitoring.evidence import JUST_NOVEL, Evidence
from xpcluster.workflows.monitoring.novelty import Novelty, Scores
from xpcluster.workflows.monitoring.wander import are_carved, creeps, measure_wander, steadied
from xpcluster.workflows.over_time.order import Order

_FEW_SAMPLES = 10
_MOST_UNUSUAL = 0.05  # As a share of the samples.


class Findings(NamedTuple):
    columns: dict[str, Any]  # For `rows_`, with an entry for each row of the table.
    alarms: pd.DataFrame | None = None  # None if the rows have no order.
    drift: dict[str, Any] | None = None  # None for the fitted rows.


@saveable
@dataclass
class Monitor(Saveable):
    is_usual: HostArray  # For each cluster. The others may be faults that the fit happened to see.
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
        course = None if order is None else Course.of(evidence, order)
        is_usual = _usual_clusters(evidence.labels, k, rate, course)
        evidence = _without_unusual(evidence, is_usual)
        novelty = Novelty.fit(evidence, k, rate)
        # Even without times, a table's rows were mostly logged in the order in which they stand.
        in_order = np.arange(len(evidence.labels)) if course is None else course.samples
        own, steady = measure_wander(evidence, [novelty.spread, steadied(novelty.spread)], in_order)
        is_creeping = creeps(evidence, novelty.spread, in_order)
        monitor = Monitor(
            is_usual,
            novelty,
            Novelty.fit(_as_one_cluster(evidence), 1, rate) if are_carved(novelty.spread, is_creeping) else None,
            DriftRule.fit(evidence, own, steady, is_creeping, has_order=course is not None),
            None if course is None else AlarmRule.fit(evidence, novelty, steady, course),
        )
        return monitor, monitor._findings(*monitor._scored(evidence), course, numbers, units, is_fit=True)

    def apply(self, evidence: Evidence, order: Order | None, numbers: HostArray, units: dict[str, str]) -> Findings:
        evidence, scores = self._scored(_without_unusual(evidence, self.is_usual))
        findings = self._findings(
            evidence, scores, None if order is None else Course.of(evidence, order), numbers, units
        )
        return findings._replace(drift=self.drift_rule.apply(evidence, self.novelty.spread, scores))

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of clusters and of columns."""
        return self.novelty.spread.means.shape

    def validate_state(self, check: StateCheck) -> None:
        check.of_type("novelty", Novelty)
        k, d = self.shape
        check.array("is_usual", ("bool",), k)
        check.require("drift_rule", check.of_type("drift_rule", DriftRule).allowances.shape == (1 + k, d))
        if self.overall is not None:
            check.require("overall", check.of_type("overall", Novelty).spread.means.shape == (1, d))
        if self.alarm_rule is not None:
            check.require("alarm_rule", check.of_type("alarm_rule", AlarmRule).levels.means.shape == (k, d))

    def _scored(self, evidence: Evidence) -> tuple[Evidence, Scores]:
        """The evidence, in which each novel sample now has the cluster that explains it best, and the scores."""
        (novelty, column, cost), labels = self.novelty.apply(evidence)
        scores = Scores(np.maximum(novelty, evidence.farness), column, cost)
        if self.overall is not None:
            scores.improve(np.arange(len(labels)), self.overall.apply(_as_one_cluster(evidence))[0])
        np.maximum(scores.novelty, evidence.is_novel * JUST_NOVEL, out=scores.novelty)
        # A sample with an outlier already has the cluster that its other readings chose.
        labels = np.where(evidence.is_novel & (evidence.labels >= 0), evidence.labels, labels)
        return replace(evidence, labels=labels), scores

    def _findings(
        self,
        evidence: Evidence,
        scores: Scores,
        course: Course | None,
        numbers: HostArray,
        units: dict[str, str],
        is_fit: bool = False,
    ) -> Findings:
        novelty = evidence.for_rows(scores.novelty, np.nan)
        codes, sensors = pd.factorize(np.array(evidence.sensors, object))
        blamed = pd.Categorical.from_codes(evidence.for_rows(codes[scores.column], -1), sensors, validate=False)
        columns = {"novel": novelty > 1, "novelty": novelty, "novel_column": blamed}
        if course is None or self.alarm_rule is None:
            return Findings(columns)
        signs = self.alarm_rule.signs(evidence, self.novelty, course, scores)
        if is_fit:
            self.alarm_rule.allow_for_switches(signs, course)
        columns["alarm"] = np.zeros(len(novelty), bool)
        columns["alarm"][course.rows] = self.alarm_rule.are_on(signs, course)[course.steps]
        describer = Describer(evidence, self.novelty.spread, self.alarm_rule, course, signs, numbers, units)
        return Findings(columns, describer.table(columns["alarm"]))


def _usual_clusters(labels: HostArray, k: int, rate: float, course: Course | None) -> HostArray:
    """A cluster is unusual if it has less than `rate` of the samples, and either very few or only one episode."""
    sizes = np.bincount(labels + 1, minlength=k + 1)[1:]
    is_single = sizes < _FEW_SAMPLES
    if course is not None:
        in_order = course.labels
        is_single |= np.bincount(in_order[np.diff(in_order, prepend=-2) != 0] + 1, minlength=k + 1)[1:] <= 1
    is_unusual = is_single & (sizes < rate * sizes.sum())
    # Where many clusters are so small, that is how the table was cut, and none of them stands out.
    return ~is_unusual | (sizes[is_unusual].sum() > _MOST_UNUSUAL * sizes.sum())


def _without_unusual(evidence: Evidence, is_usual: HostArray) -> Evidence:
    return replace(evidence, labels=np.where(is_usual[evidence.labels], evidence.labels, -1))


def _as_one_cluster(evidence: Evidence) -> Evidence:
    return replace(evidence, labels=np.minimum(evidence.labels, 0))
