"""The chain of steps over time: choose columns, put rows in order, find states, monitor and profile.

The readings are not scaled or imputed, because windows describe them in their own units and allow for missing ones.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import Array, HostArray, Place, to_host
from xpcluster.distances.built_in import EUCLIDEAN
from xpcluster.engine.protocols.cleaning import Readings, Repairs, take_rows
from xpcluster.estimator import Saveable, StateCheck, saveable
from xpcluster.metrics.silhouette import simplified_silhouettes
from xpcluster.runtime.progress import Progress
from xpcluster.signals.timeline import Timeline
from xpcluster.tables.table import Table
from xpcluster.workflows.auto.cleaning import Cleaned, Cleaner
from xpcluster.workflows.auto.columns import left_out_columns
from xpcluster.workflows.auto.monitoring import Monitor
from xpcluster.workflows.auto.numbering import EarlierClusters, inherited_numbers
from xpcluster.workflows.auto.ordering import OrderColumns
from xpcluster.workflows.auto.profiles import Profiles
from xpcluster.workflows.auto.readings import Chosen, ColumnChoice
from xpcluster.workflows.auto.row_table import row_table
from xpcluster.workflows.auto.settings import Options, Settings, is_duration
from xpcluster.workflows.auto.state_measures import UsualFeatures, measure, state_distances
from xpcluster.workflows.auto.usable import missing_reading
from xpcluster.workflows.over_time.estimator import StatesOverTime, Trace
from xpcluster.workflows.over_time.order import Order


class Traced(NamedTuple):
    """A table that has passed through the chain, up to its states."""

    table: Table
    names: list[str]  # How the table spells the columns that are clustered on.
    repairs: Repairs  # In the table's order.
    order: Order
    trace: Trace  # In time order.

    @property
    def labels(self) -> HostArray:
        return self.order.as_given(self.trace.labels)

    @property
    def notes(self) -> list[str]:
        return self.table.notes + self.order.notes

    def for_every_row(self, of_segments: HostArray) -> HostArray:
        return self.order.as_given(np.repeat(of_segments, np.diff(self.trace.firsts, append=len(self.table)), axis=0))


class TimeFit(NamedTuple):
    chain: "TimeChain"
    labelled: Traced
    frame: pd.DataFrame  # `AutoCluster.rows_`
    notes: list[str]


@saveable
@dataclass
class TimeChain(Saveable):
    columns: ColumnChoice
    order_columns: OrderColumns
    cleaner: Cleaner
    estimator: StatesOverTime
    numbers: HostArray  # The number that the user sees for each of the estimator's labels.
    usual: UsualFeatures
    monitor: Monitor
    profiles: Profiles

    pca = None
    selection = None
    distance = EUCLIDEAN

    @staticmethod
    def fit(table: Table, settings: Settings, earlier: EarlierClusters | None, progress: Progress) -> TimeFit:
        missing, _, fill, backend = settings.options
        left_out = left_out_columns(table, settings.use, settings.not_used, missing)
        columns, chosen, notes = ColumnChoice.fit(table, left_out, missing, settings.codes, None, backend)
        order_columns = OrderColumns.fit(table, columns.left_out, settings)
        order = order_columns.apply(table, missing)
        _require_rate_for_durations(order, window=settings.window, min_duration=settings.min_duration)
        cleaner = Cleaner.fit(chosen, backend)
        X, repairs = _signal(table, chosen, cleaner, order, fill)

        estimator = StatesOverTime(
            settings.ks if isinstance(settings.ks, int | range) else list(settings.ks or ()),
            window=settings.window,
            min_duration=settings.min_duration,
            random_state=settings.random_state,
            backend=backend,
            progress=settings.progress,
        ).fit(X, lengths=order.lengths, times=order.times)
        del estimator.labels_, estimator.probabilities_  # They are in time order, and `rows_` has them in the table's.

        progress.show("describing", 2, 3)
        trace = estimator.trace(X, order.lengths, order.times, in_units=True)
        labelled, k = Traced(table, chosen.names, repairs, order, trace), estimator.n_clusters_
        numbers = np.arange(k, dtype=np.int32) if earlier is None else inherited_numbers(labelled.labels, k, *earlier)
        usual = UsualFeatures.fit(trace.features, trace.labels[trace.firsts], k, backend)
        monitor = Monitor.fit(measure(trace, estimator.state_means(), usual)[0], k, settings.novelty_rate)
        profiles = _profiles(trace, numbers, estimator.feature_names(columns.columns), backend)
        chain = TimeChain(columns, order_columns, cleaner, estimator, numbers, usual, monitor, profiles)
        return TimeFit(chain, labelled, chain.assess(labelled, backend), notes)

    @property
    def n_clusters(self) -> int:
        return len(self.numbers)

    def label(self, table: Table, options: Options) -> Traced:
        chosen = self.columns.apply(table, options.missing)
        known = {*chosen.names, *self.columns.left_out, table.source}
        order = self.order_columns.apply(table, options.missing, [name for name in table.names if name not in known])
        X, repairs = _signal(table, chosen, self.cleaner, order, options.fill)
        return Traced(table, chosen.names, repairs, order, self.estimator.trace(X, order.lengths, order.times))

    def clusters(self, labelled: Traced) -> HostArray:
        """The cluster of each row of the table."""
        return self.numbers.astype(np.int32)[labelled.labels]

    def assess(self, labelled: Traced, backend: str) -> pd.DataFrame:
        """A table like `AutoCluster.rows_`. A row has the distance, the margin and the novelty of its window."""
        evidence, margins = measure(labelled.trace, self.estimator.state_means(), self.usual)
        is_novel = self.monitor.apply(evidence)["novel"] & (evidence.labels >= 0)
        results = {
            "cluster": self.clusters(labelled),
            "distance": labelled.for_every_row(evidence.distances),
            "margin": labelled.for_every_row(margins),
            "novel": labelled.for_every_row(is_novel) | (labelled.repairs.outliers_by_row > 0),
            "filled": labelled.repairs.missing_by_row,
            "wild": labelled.repairs.outliers_by_row,
            "probability": labelled.order.as_given(labelled.trace.probabilities),
        }
        return row_table(labelled.table, labelled.names, results)

    def distances(self, labelled: Traced, backend: str) -> HostArray:
        """From the window of each row of the table to each state, in the order of the states' numbers."""
        distances = state_distances(labelled.trace.points, self.estimator.state_means())
        return labelled.for_every_row(distances[:, np.argsort(self.numbers)])

    def silhouettes(self, labelled: Traced, backend: str) -> HostArray:
        """The simplified silhouette of each row's window."""
        trace = labelled.trace
        distances = state_distances(trace.points, self.estimator.state_means())
        return labelled.for_every_row(simplified_silhouettes(distances, trace.labels[trace.firsts]))

    def validate_state(self, check: StateCheck) -> None:
        d = len(check.of_type("columns", ColumnChoice).columns)
        check.of_type("order_columns", OrderColumns)
        check.require("cleaner", check.of_type("cleaner", Cleaner).limits.shape[1:] == (1, d))
        check.of_type("estimator", StatesOverTime)
        k = check.fitted("estimator", d, "n_clusters_").n_clusters_
        check.labels("numbers", k, 1 << 30)
        shape = k, self.estimator.n_window_features
        check.require("usual", check.of_type("usual", UsualFeatures).means.shape == shape)
        check.require("monitor", check.of_type("monitor", Monitor).n_clusters == k)
        check.require("profiles", check.of_type("profiles", Profiles).has_clusters(self.numbers))


def _signal(table: Table, chosen: Chosen, cleaner: Cleaner, order: Order, fill: bool) -> tuple[Array, Repairs]:
    """The readings in time order, with NaN for a missing one and outliers pulled in, and the counts of both."""
    X = chosen.readings.dense()
    place = Place.of(X)
    xp, limits = place.xp, cleaner.apply(chosen).limits
    is_missing = xp.isnan(X)
    is_low, is_high = place.put(limits.low) > X, place.put(limits.high) < X
    marks = [xp.astype(mask, xp.int32) for mask in (is_missing, is_low | is_high)]
    repairs = Repairs(*(to_host(xp.sum(each, axis=axis)) for axis in (1, 0) for each in marks))
    if not fill and repairs.missing_by_row.any():
        row = int(np.flatnonzero(repairs.missing_by_row)[0])
        raise missing_reading(table, row, chosen.names[to_host(is_missing[row, :]).argmax()])
    if repairs.outliers_by_row.any():
        X = xp.where(
            is_low, place.put(limits.least, X.dtype), xp.where(is_high, place.put(limits.greatest, X.dtype), X)
        )
    return X if order.is_as_given else take_rows(X, order.rows), repairs


def _require_rate_for_durations(order: Order, **spans: Any) -> None:
    for name, span in spans.items():
        if is_duration(span) and Timeline(len(order.rows), order.lengths, order.times).rate is None:
            raise ValueError(
                f"{name}={span!r} is a duration, but the sampling rate is unknown, because no time column tells it. "
                "Name one (time, --time), or give a number of rows."
            )


def _profiles(trace: Trace, numbers: HostArray, names: list[str], backend: str) -> Profiles:
    """Centres and spreads are in the signal's units. Contrasts are on the logarithmic scale, where ratios count."""

    def of(features: Array) -> Profiles:
        cleaned = Cleaned.without_outliers(Readings.of(features))
        return Profiles.fit(cleaned, trace.labels[trace.firsts], numbers, names, backend=backend)

    return replace(of(trace.in_units), contrasts=of(trace.features).contrasts)
