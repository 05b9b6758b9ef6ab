"""The chain of steps over time: choose columns, put rows in order, find states, monitor and profile.

The readings are not scaled or imputed, because windows describe them in their own units and allow for missing ones.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, fill_where, to_host
from xpcluster.distances.built_in import EUCLIDEAN
from xpcluster.distances.maths import maximum, minimum
from xpcluster.engine.protocols.cleaning import Readings, Repairs, take_rows
from xpcluster.estimator import Saveable, StateCheck, saveable
from xpcluster.metrics.silhouette import own_and_nearest_other, simplified_silhouettes
from xpcluster.runtime.progress import Progress
from xpcluster.signals.timeline import Timeline
from xpcluster.tables.table import Table
from xpcluster.workflows.auto.cleaning import Cleaned, Cleaner
from xpcluster.workflows.auto.columns import left_out_columns
from xpcluster.workflows.auto.numbering import EarlierClusters, inherited_numbers
from xpcluster.workflows.auto.ordering import OrderColumns
from xpcluster.workflows.auto.placement import engine_of
from xpcluster.workflows.auto.profiles import Profiles
from xpcluster.workflows.auto.readings import Chosen, ColumnChoice
from xpcluster.workflows.auto.results import Results
from xpcluster.workflows.auto.row_table import row_table
from xpcluster.workflows.auto.segment_evidence import SegmentEvidence, Segments
from xpcluster.workflows.auto.settings import Options, Settings, is_duration
from xpcluster.workflows.auto.state_measures import state_distances
from xpcluster.workflows.auto.usable import missing_reading
from xpcluster.workflows.monitoring.monitor import Findings, Monitor
from xpcluster.workflows.over_time.estimator import StatesOverTime, Trace
from xpcluster.workflows.over_time.order import Order

_LEAST_WINDOWS = 40  # Side by side.
_FARTHEST = 1e60  # The fourth power of such a reading does not overflow.


class Traced(NamedTuple):
    """A table that has passed through the chain, up to its states."""

    table: Table
    names: list[str]  # How the table spells the columns that are clustered on.
    readings: Readings  # In the table's order.
    repairs: Repairs
    order: Order
    signal: Array  # In time order, with NaN for each outlier too.
    trace: Trace

    @property
    def labels(self) -> HostArray:
        return self.order.as_given(self.trace.labels)

    def raw(self) -> Array:
        """The readings in time order, with their outliers."""
        return maximum(minimum(self.readings.rows(self.order.rows).dense(), _FARTHEST), -_FARTHEST)

    def for_every_row(self, of_segments: HostArray) -> HostArray:
        return self.order.as_given(np.repeat(of_segments, np.diff(self.trace.firsts, append=len(self.table)), axis=0))


class TimeFit(NamedTuple):
    chain: "TimeChain"
    labelled: Traced
    results: Results


@saveable
@dataclass
class TimeChain(Saveable):
    columns: ColumnChoice
    order_columns: OrderColumns
    cleaner: Cleaner
    estimator: StatesOverTime
    numbers: HostArray  # The number that the user sees for each of the estimator's labels.
    profiles: Profiles
    by_windows: bool  # Whether the monitor judges the features of windows, and not the readings themselves.
    monitor: Monitor

    pca = None
    selection = None
    distance = EUCLIDEAN
    has_order = True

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
        trace = estimator.trace(X, order.lengths, order.times)
        labelled, k = Traced(table, chosen.names, chosen.readings, repairs, order, X, trace), estimator.n_clusters_
        numbers = np.arange(k, dtype=np.int32) if earlier is None else inherited_numbers(labelled.labels, k, *earlier)
        in_units = estimator.segment_features(X, trace, in_units=True)
        profiles = _profiles(trace, in_units, numbers, estimator.feature_names(columns.columns), backend)
        by_windows = estimator.window_ is not None and len(table) >= _LEAST_WINDOWS * estimator.window_
        if estimator.window_ is not None and not by_windows:
            notes.append(
                f"The rows fill fewer than {_LEAST_WINDOWS} windows, which is too few to learn how windows vary. "
                "Novelty, alarms and drift are judged on the readings themselves."
            )
        chain = TimeChain(
            columns, order_columns, cleaner, estimator, numbers, profiles, by_windows, cast(Monitor, None)
        )
        evidence = chain._evidence(labelled, backend)
        chain.monitor, findings = Monitor.fit(evidence, order, settings.novelty_rate, numbers, columns.units)
        return TimeFit(chain, labelled, chain._results(labelled, findings, notes))

    @property
    def sensors(self) -> list[str]:
        """The table's column behind each column of the profiles. A correlation counts for the first of its two."""
        channels = self.columns.columns
        numbered = self.estimator.feature_names(list(map(str, range(len(channels)))))
        return [channels[int(name.split()[0])] for name in numbered]

    @property
    def n_clusters(self) -> int:
        return len(self.numbers)

    def label(self, table: Table, options: Options) -> Traced:
        chosen = self.columns.apply(table, options.missing)
        known = {*chosen.names, *self.columns.left_out, table.source}
        order = self.order_columns.apply(table, options.missing, [name for name in table.names if name not in known])
        X, repairs = _signal(table, chosen, self.cleaner, order, options.fill)
        return Traced(
            table, chosen.names, chosen.readings, repairs, order, X, self.estimator.trace(X, order.lengths, order.times)
        )

    def clusters(self, labelled: Traced) -> HostArray:
        """The cluster of each row of the table."""
        return self.numbers.astype(np.int32)[labelled.labels]

    def assess(self, labelled: Traced, options: Options) -> Results:
        """A row has the distance, the margin and the novelty of its window."""
        evidence = self._evidence(labelled, options.backend)
        findings = self.monitor.apply(evidence, labelled.order, self.numbers, self.columns.units)
        return self._results(labelled, findings, [])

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
        width = self.estimator.n_window_features
        check.require("profiles", check.of_type("profiles", Profiles).has_clusters(self.numbers))
        check.require("profiles", self.profiles.centers.shape == (k, width))
        shape = k, width if check.of_type("by_windows", bool) else d
        check.require("monitor", check.of_type("monitor", Monitor).shape == shape)

    def _evidence(self, labelled: Traced, backend: str) -> SegmentEvidence:
        trace, channels = labelled.trace, self.columns.columns
        if self.by_windows:
            segments = Segments(
                features=trace.features,
                labels=trace.labels[trace.firsts],
                of_rows=labelled.for_every_row(np.arange(len(trace.firsts))),
                lag=trace.lag,
                names=list(self.profiles.centers.columns),
                sensors=self.sensors,
                as_they_came=lambda plain: self.estimator.segment_features(labelled.raw(), trace, in_units=plain),
                coarseness=self.estimator.coarseness,
                centers=self.profiles.centers.loc[self.numbers].to_numpy(),
            )
        else:
            of_rows = labelled.order.as_given(np.arange(len(trace.labels)))
            segments = Segments(labelled.signal, trace.labels, of_rows, 1, channels, channels, lambda _: labelled.raw())
        return SegmentEvidence.of(engine_of(labelled.signal, backend), segments, labelled.repairs.outliers_by_row > 0)

    def _results(self, labelled: Traced, findings: Findings, notes: list[str]) -> Results:
        table, names, readings, repairs, order, _, trace = labelled
        distances = state_distances(trace.points, self.estimator.state_means())
        own, other = own_and_nearest_other(distances, trace.labels[trace.firsts])
        distance, margin = map(labelled.for_every_row, (own, np.where(np.isfinite(other), other - own, np.nan)))
        if (has_outlier := repairs.outliers_by_row > 0).any():
            # The state was found without the outlier, but the distance must show how bad it is.
            segments = labelled.for_every_row(np.arange(len(own)))[has_outlier]
            features = take_rows(self.estimator.segment_features(labelled.raw(), trace), segments)
            distance[has_outlier] = self.estimator.distances_to(features, labelled.labels[has_outlier])
        is_blank = np.isnan(findings.columns["novelty"])
        columns = {
            "cluster": self.clusters(labelled),
            "distance": np.where(is_blank, np.nan, distance),
            "margin": np.where(is_blank, np.nan, margin),
            "probability": order.as_given(trace.probabilities),
        }
        frame = row_table(table, names, columns | findings.columns, repairs)
        return Results(frame, readings, order, findings.alarms, findings.drift, table.notes + order.notes + notes)


def _signal(table: Table, chosen: Chosen, cleaner: Cleaner, order: Order, fill: bool) -> tuple[Array, Repairs]:
    """The readings in time order, with NaN for a missing one or an outlier, and the counts of both."""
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
        X = fill_where(X, is_low | is_high, np.nan)
    return X if order.is_as_given else take_rows(X, order.rows), repairs


def _require_rate_for_durations(order: Order, **spans: Any) -> None:
    for name, span in spans.items():
        if is_duration(span) and Timeline(len(order.rows), order.lengths, order.times).rate is None:
            raise ValueError(
                f"{name}={span!r} is a duration, but the sampling rate is unknown, because no time column tells it. "
                "Name one (time, --time), or give a number of rows."
            )


def _profiles(trace: Trace, in_units: Array, numbers: HostArray, names: list[str], backend: str) -> Profiles:
    """Centres and spreads are in the signal's units. Contrasts are on the logarithmic scale, where ratios count."""

    def of(features: Array) -> Profiles:
        cleaned = Cleaned.without_outliers(Readings.of(features))
        return Profiles.fit(cleaned, trace.labels[trace.firsts], numbers, names, backend=backend)

    return replace(of(in_units), contrasts=of(trace.features).contrasts)
