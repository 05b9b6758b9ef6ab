"""The chain of steps: choose columns, clean, scale, project, cluster, monitor and profile.

Each step is fitted on what the one before it gives, and a model file holds the fitted steps.
"""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray, Place
from xpcluster.engine.protocols.cleaning import Repairs
from xpcluster.estimator import Saveable, StateCheck, saveable
from xpcluster.metrics.silhouette import simplified_silhouettes
from xpcluster.runtime.progress import Progress
from xpcluster.tables.table import Table
from xpcluster.workflows.auto.cleaning import Cleaner
from xpcluster.workflows.auto.clustering import Clustering
from xpcluster.workflows.auto.columns import left_out_columns
from xpcluster.workflows.auto.fitting import project_and_cluster
from xpcluster.workflows.auto.imputation import Imputer
from xpcluster.workflows.auto.model import Measures
from xpcluster.workflows.auto.monitoring import Evidence, Monitor
from xpcluster.workflows.auto.numbering import EarlierClusters
from xpcluster.workflows.auto.placement import backend_for
from xpcluster.workflows.auto.profiles import Profiles
from xpcluster.workflows.auto.projection import Projected, Projection
from xpcluster.workflows.auto.readings import ColumnChoice
from xpcluster.workflows.auto.row_table import for_every_row, row_table
from xpcluster.workflows.auto.scaling import Scaled, Scaler
from xpcluster.workflows.auto.settings import Options, Settings
from xpcluster.workflows.auto.usable import require_complete, usable_rows
from xpcluster.workflows.over_time.advice import advice

_MOST_LISTED_GROUPS = 10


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

    def evidence(self, measures: Measures) -> Evidence:
        has_outlier = self.scaled.repairs.outliers_by_row[self.rows.gaps.rows] > 0
        return Evidence.of(self.rows, self.labels, measures.monitored, has_outlier)

    def for_every_row(self, values: HostArray) -> HostArray:
        return for_every_row(values, self.rows.gaps.rows, len(self.table))


class Fit(NamedTuple):
    chain: "Chain"
    labelled: Labelled
    frame: pd.DataFrame  # `AutoCluster.rows_`
    notes: list[str]
    backend: str  # It names the device that did the clustering.


@saveable
@dataclass
class Chain(Saveable):
    columns: ColumnChoice
    cleaner: Cleaner
    scaler: Scaler
    projection: Projection
    clustering: Clustering
    monitor: Monitor
    profiles: Profiles

    # `TimeChain` has these too.
    pca = property(attrgetter("projection.pca"))
    selection = property(attrgetter("clustering.selection"))
    estimator = property(attrgetter("clustering.model.estimator"))
    distance = property(attrgetter("clustering.model.distance"))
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
        evidence = labelled.evidence(measures)
        as_if_new = evidence._replace(distances=evidence.distances * clustering.model.optimism(len(labels)))
        monitor = Monitor.fit(as_if_new, len(clustering.numbers), settings.novelty_rate)
        all_labels = labelled.for_every_row(labels)
        profiles = Profiles.fit(cleaned, all_labels, clustering.numbers, columns.columns, method.distance, backend)
        notes += advice(chosen.readings, all_labels, backend_for(Place.of(matrix), backend))
        chain = Chain(columns, cleaner, scaler, projection, clustering, monitor, profiles)
        return Fit(chain, labelled, chain._frame(labelled, measures, evidence, backend), notes, fit_backend)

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

    def assess(self, labelled: Labelled, backend: str) -> pd.DataFrame:
        """A table like `AutoCluster.rows_`."""
        measures = self.clustering.measure(labelled.rows, labelled.labels, backend)
        return self._frame(labelled, measures, labelled.evidence(measures), backend)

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
        check.require("monitor", check.of_type("monitor", Monitor).n_clusters == len(self.clustering.numbers))
        check.require("profiles", check.of_type("profiles", Profiles).has_clusters(self.clustering.numbers))

    def _frame(self, labelled: Labelled, measures: Measures, evidence: Evidence, backend: str) -> pd.DataFrame:
        table, names, scaled, rows, labels = labelled
        distances = self.clustering.distances_with_outliers(scaled, rows, labels, measures.columns["distance"], backend)
        measured = measures.columns | {"distance": distances}
        if (is_noise := labels < 0).any():
            measured = {name: np.where(is_noise, np.nan, values) for name, values in measured.items()}
        of_usable_rows = {"cluster": self.clustering.numbered(labels), **measured, **self.monitor.apply(evidence)}
        results = {name: labelled.for_every_row(values) for name, values in of_usable_rows.items()}
        results |= {"filled": scaled.repairs.missing_by_row, "wild": scaled.repairs.outliers_by_row}
        if "probability" in results:  # It goes last, so that the other columns have the same place with any method.
            results["probability"] = results.pop("probability")
        return row_table(table, names, results)
