"""The chain of steps: choose columns, clean, scale, project, cluster, monitor and profile.

Each step is fitted on what the one before it gives, and a model file holds the fitted steps.
"""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray, Place
from xpcluster.engine.protocols.cleaning import Repairs
from xpcluster.estimator import Saveable, StateCheck, saveable
from xpcluster.metrics.silhouette import simplified_silhouettes
from xpcluster.runtime.progress import Progress
from xpcluster.tables.table import Table
from xpcluster.workflows.auto.center_model import CenterModel
from xpcluster.workflows.auto.cleaning import Cleaner
from xpcluster.workflows.auto.clustering import Clustering
from xpcluster.workflows.auto.columns import left_out_columns
from xpcluster.workflows.auto.distance_limits import DistanceLimits
from xpcluster.workflows.auto.fitting import project_and_cluster
from xpcluster.workflows.auto.imputation import Imputer
from xpcluster.workflows.auto.model import Measures
from xpcluster.workflows.auto.numbering import EarlierClusters
from xpcluster.workflows.auto.ordering import OrderColumns
from xpcluster.workflows.auto.placement import backend_for, engine_of
from xpcluster.workflows.auto.profiles import Profiles
from xpcluster.workflows.auto.projection import Projected, Projection
from xpcluster.workflows.auto.readings import ColumnChoice
from xpcluster.workflows.auto.results import Results
from xpcluster.workflows.auto.row_evidence import RowEvidence, unwrapped
from xpcluster.workflows.auto.row_table import for_every_row, row_table
from xpcluster.workflows.auto.scaling import Scaled, Scaler
from xpcluster.workflows.auto.settings import Options, Settings
from xpcluster.workflows.auto.usable import require_complete, usable_rows
from xpcluster.workflows.monitoring.evidence import JUST_NOVEL
from xpcluster.workflows.monitoring.monitor import Findings, Monitor
from xpcluster.workflows.over_time.advice import advice
from xpcluster.workflows.over_time.order import Order

_MOST_LISTED_GROUPS = 10
_REFIT = (
    "This model was saved by an earlier release, and lacks the statistics for novelty scores, alarms and drift. "
    "Refit it to get them."
)


class Labelled(NamedTuple):
    """A table that has passed through the chain, up to its labels."""

    table: Table
    names: list[str]  # How the table spells the columns that are clustered on.
    scaled: Scaled
    rows: Projected  # Only the usable rows.
    labels: HostArray  # Of those, in the model's own order.

    @property
    def repairs(self) -> Repairs:
        return self.scaled.repairs

    @property
    def notes(self) -> list[str]:
        if not (new_groups := self.scaled.cleaned.new_groups):
            return self.table.notes
        shown = ", ".join(new_groups[:_MOST_LISTED_GROUPS])
        return [*self.table.notes, f"Scaled by their own rows, as new groups: {shown}."]

    def for_every_row(self, values: HostArray) -> HostArray:
        return for_every_row(values, self.rows.gaps.rows, len(self.table))


class Fit(NamedTuple):
    chain: "Chain"
    labelled: Labelled
    results: Results
    backend: str  # It names the device that did the clustering.


@saveable
@dataclass
class Chain(Saveable):
    columns: ColumnChoice
    cleaner: Cleaner
    scaler: Scaler
    projection: Projection
    clustering: Clustering
    profiles: Profiles
    order_columns: OrderColumns
    limits: DistanceLimits
    monitor: Monitor | None  # A model of format 1 or 2 has none.

    # `TimeChain` has these too.
    pca = property(attrgetter("projection.pca"))
    selection = property(attrgetter("clustering.selection"))
    estimator = property(attrgetter("clustering.model.estimator"))
    distance = property(attrgetter("clustering.model.distance"))
    numbers = property(attrgetter("clustering.numbers"))
    n_clusters = property(attrgetter("clustering.model.n_clusters"))

    @staticmethod
    def fit(table: Table, settings: Settings, earlier: EarlierClusters | None, client: Any, progress: Progress) -> Fit:
        method, (missing, within, fill, backend) = settings.method, settings.options

        progress.show("cleaning", 0, 3)
        left_out = left_out_columns(table, settings.use, settings.not_used, missing)
        columns, chosen, notes = ColumnChoice.fit(table, left_out, missing, settings.codes, within, backend)
        cleaner = Cleaner.fit(chosen, backend)
        cleaned = cleaner.apply(chosen, backend)
        scaler = Scaler.fit(cleaned, settings.scale, method.distance, backend)
        scaled = scaler.apply(cleaned, backend)
        if not fill:
            require_complete(table, chosen.names, scaled)
        matrix, gaps = usable_rows(table, chosen.names, scaled, method.distance if settings.pca is None else None)
        if gaps.counts.any():
            Imputer.fit(matrix, gaps).apply(matrix, gaps)

        progress.show("clustering", 1, 3)
        groups = None if chosen.groups is None else chosen.groups.iloc[gaps.rows]
        projection, scores, fitted, fit_backend = project_and_cluster(matrix, groups, scaled, settings, client)
        projection.use_backend(backend)
        rows = Projected(matrix, scores, gaps, projection)
        clustering, labels, measures = Clustering.fit(method, fitted, rows, earlier, fit_backend)
        clustering.use_backend(backend)

        progress.show("describing", 2, 3)
        labelled = Labelled(table, chosen.names, scaled, rows, labels)
        all_labels = labelled.for_every_row(labels)
        profiles = Profiles.fit(cleaned, all_labels, clustering.numbers, columns.columns, method.distance, backend)
        if within is None:  # Groups that take turns look like an oscillation, and a fit over time cannot scale them.
            notes += advice(chosen.readings, all_labels, backend_for(Place.of(matrix), backend))
        order_columns = OrderColumns.fit(table, columns.left_out, settings)
        as_if_new = measures.monitored * clustering.model.optimism(len(labels))
        limits = DistanceLimits.fit(as_if_new, labels, len(clustering.numbers), settings.novelty_rate)
        chain = Chain(columns, cleaner, scaler, projection, clustering, profiles, order_columns, limits, None)
        order = order_columns.if_timed(table, missing)
        measures = chain._with_outliers(labelled, measures, backend)
        evidence = chain._evidence(labelled, measures, backend)
        chain.monitor, findings = Monitor.fit(evidence, order, settings.novelty_rate, chain.numbers, columns.units)
        return Fit(chain, labelled, chain._results(labelled, measures, findings, order, notes), fit_backend)

    @property
    def sensors(self) -> list[str]:
        """The table's column behind each column of the profiles."""
        return self.columns.columns

    @property
    def has_order(self) -> bool:
        return bool(self.order_columns.clock)

    def label(self, table: Table, options: Options) -> Labelled:
        chosen = self.columns.apply(table, options.missing, options.within)
        scaled = self.scaler.apply(self.cleaner.apply(chosen, options.backend), options.backend)
        if not options.fill:
            require_complete(table, chosen.names, scaled)
        distance = self.clustering.model.distance if self.projection.pca is None else None
        matrix, gaps = usable_rows(table, chosen.names, scaled, distance)
        rows = Projected(matrix, self.projection.apply(matrix) if len(gaps.rows) else matrix, gaps, self.projection)
        return Labelled(table, chosen.names, scaled, rows, self.clustering.predict(rows, options.backend))

    def clusters(self, labelled: Labelled) -> HostArray:
        """The cluster of each row of the table, or −1."""
        return labelled.for_every_row(self.clustering.numbered(labelled.labels))

    def assess(self, labelled: Labelled, options: Options) -> Results:
        backend, order = options.backend, self.order_columns.if_timed(labelled.table, options.missing)
        measures = self.clustering.measure(labelled.rows, labelled.labels, backend)
        measures = self._with_outliers(labelled, measures, backend)
        evidence = self._evidence(labelled, measures, backend)
        if self.monitor is None:
            is_novel = evidence.is_novel | (evidence.farness >= JUST_NOVEL)
            findings = Findings({"novel": evidence.for_rows(is_novel, False)})
            return self._results(labelled, measures, findings, order, [_REFIT])
        findings = self.monitor.apply(evidence, order, self.numbers, self.columns.units)
        notes = []
        if self.has_order and order is None:
            notes.append(
                f"The table lacks the time column {self.order_columns.clock[0]!r}, so it cannot be searched for alarms."
            )
        return self._results(labelled, measures, findings, order, notes)

    def distances(self, labelled: Labelled, backend: str) -> HostArray:
        """From each row of the table to each cluster, in the order of the clusters' numbers."""
        if not len(labelled.labels):
            return np.full((len(labelled.table), self.n_clusters), np.nan)
        distances = self.clustering.model.to_clusters(labelled.rows, backend)
        return labelled.for_every_row(distances[:, np.argsort(self.clustering.numbers)])

    def silhouettes(self, labelled: Labelled, backend: str) -> HostArray:
        """The simplified silhouette of each row that has a reading."""
        if not len(labelled.labels):
            return np.empty(0)
        return simplified_silhouettes(self.clustering.model.to_centers(labelled.rows, backend), labelled.labels)

    def validate_state(self, check: StateCheck) -> None:
        """Each step has checked itself. This checks that it takes what the one before it gives."""
        d = len(check.of_type("columns", ColumnChoice).columns)
        _, n_groups, width = check.of_type("cleaner", Cleaner).limits.shape
        check.require("cleaner", width == d)
        check.require("scaler", check.of_type("scaler", Scaler).scales.shape[1:] == (n_groups, d))
        check.require("projection", check.of_type("projection", Projection).takes(d))
        check.require("clustering", check.of_type("clustering", Clustering).model.takes(d, self.projection.width(d)))
        check.require("profiles", check.of_type("profiles", Profiles).has_clusters(self.numbers))
        check.of_type("order_columns", OrderColumns)
        check.require("limits", len(check.of_type("limits", DistanceLimits).distances) == len(self.numbers))
        if self.monitor is not None:
            check.require("monitor", check.of_type("monitor", Monitor).shape == (len(self.numbers), d))

    def _with_outliers(self, labelled: Labelled, measures: Measures, backend: str) -> Measures:
        _, _, scaled, rows, labels = labelled
        distances = self.clustering.distances_with_outliers(scaled, rows, labels, measures.columns["distance"], backend)
        has_outlier = scaled.repairs.outliers_by_row[rows.gaps.rows] > 0
        return Measures(
            measures.columns | {"distance": distances}, np.where(has_outlier, distances, measures.monitored)
        )

    def _evidence(self, labelled: Labelled, measures: Measures, backend: str) -> RowEvidence:
        """A row is novel in any case if it holds an outlier, or if the clusterer takes it for noise."""
        _, _, scaled, rows, labels = labelled
        is_novel = (scaled.repairs.outliers_by_row[rows.gaps.rows] > 0) | (labels < 0)
        farness = self.limits.ratios(rows, labels, measures.monitored)
        matrix, model = rows.matrix, self.clustering.model
        if isinstance(model, CenterModel) and not model.distance.has_mean and self.pca is None:
            matrix = unwrapped(matrix, model.centers, labels, model.distance)
        samples, names = labelled.for_every_row(np.arange(len(labels))), self.columns.columns
        engine = engine_of(matrix, backend)
        return RowEvidence(
            engine, matrix, labels, samples, names, names, 1, is_novel, farness, scaled, rows.gaps, backend
        )

    def _results(
        self, labelled: Labelled, measures: Measures, findings: Findings, order: Order | None, notes: list[str]
    ) -> Results:
        table, names, scaled, _, labels = labelled
        measured = measures.columns
        if (is_noise := labels < 0).any():
            measured = {name: np.where(is_noise, np.nan, values) for name, values in measured.items()}
        of_usable_rows = {"cluster": self.clustering.numbered(labels), **measured}
        columns = {name: labelled.for_every_row(values) for name, values in of_usable_rows.items()}
        frame = row_table(table, names, columns | findings.columns, scaled.repairs)
        if findings.alarms is not None:
            findings.alarms["first_row"] += table.first_row
        notes = labelled.notes + notes + (order.notes if order else [])
        return Results(frame, scaled.cleaned.readings, order, findings.alarms, findings.drift, notes)
