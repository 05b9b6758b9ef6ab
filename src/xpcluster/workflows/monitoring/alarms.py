"""Alarms: novelty that lasts, and shifts that are too small to make single samples novel."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from xpcluster.backend.arrays import Array, HostArray, as_float64, block_rows, fill_where, namespace, spans, to_host
from xpcluster.backend.transfer import fetch, send
from xpcluster.engine.protocols.cleaning import take_rows
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable
from xpcluster.signals.timeline import Timeline, first_rows
from xpcluster.workflows.monitoring.evidence import JUST_NOVEL, Evidence, members, some_of
from xpcluster.workflows.monitoring.novelty import Novelty, Scores
from xpcluster.workflows.monitoring.spread import Spread
from xpcluster.workflows.monitoring.wander import Stretches, steadied
from xpcluster.workflows.over_time.order import Order

BURST = 5  # In rows. Most of so many consecutive rows must be novel.
_LEVEL = 31  # The number of samples in a moving mean.
_LEVEL_MARGIN = 6.0  # In standard deviations of the moving mean.
_WANDER_MARGIN = 30.0  # In standard deviations of a column that does nothing but wander.
_SLOW = 0.25  # The wander from which a column's level says nothing about the other columns.
_LEARNED_BLOCKS = 8


class Course(NamedTuple):
    """The rows that have a reading, and their samples, in time order. Nothing is smoothed across two stretches."""

    order: Order
    rows: HostArray  # The table's row numbers.
    lengths: HostArray  # Of the stretches, in those rows.
    steps: HostArray  # For each of `rows`, the position of its sample in `samples`.
    samples: HostArray
    stretches: HostArray  # The number of each sample's stretch.

    @staticmethod
    def of(evidence: Evidence, order: Order) -> "Course":
        lengths = Timeline(len(order.rows), order.lengths, order.times).lengths
        has_reading = evidence.samples[order.rows] >= 0
        rows, stretches = order.rows[has_reading], np.repeat(np.arange(len(lengths)), lengths)[has_reading]
        samples = evidence.samples[rows]
        is_first = np.diff(samples, prepend=-1) != 0
        lengths = np.bincount(stretches)
        return Course(
            order, rows, lengths[lengths > 0], np.cumsum(is_first) - 1, samples[is_first], stretches[is_first]
        )


class Alarming(NamedTuple):
    """For each of a course's rows."""

    is_on: HostArray
    severity: HostArray  # The novelty that lasts for a few rows. It is above 1 even where only a mean has shifted.
    column: HostArray  # The one most to blame.
    blame: HostArray  # The evidence against it, as a multiple of what raises an alarm.


@saveable
@dataclass
class AlarmRule(Saveable):
    levels: Spread  # What the moving means are measured from.
    tolerances: HostArray  # How far each column's moving mean may lie from its cluster's mean, in standard scores.
    is_slow: HostArray
    burst_limit: float  # For the moving median of novelty over a few rows.

    @staticmethod
    def fit(evidence: Evidence, novelty: Novelty, stretches: Stretches, course: Course) -> "AlarmRule":
        """Each limit lies twice as far from what is usual as the fit's rare values do."""
        reference = steadied(novelty.spread)
        wander = stretches.wander(reference)
        blocks = list(_blocks(evidence, course))
        blocks = [blocks[i] for i in some_of(np.arange(len(blocks)), _LEARNED_BLOCKS)]

        def sum_of_squares(span: slice) -> HostArray:
            _, levels = _levels(evidence, reference, course, span, np.full(evidence.width, _LEVEL_MARGIN))
            return to_host(namespace(levels).sum(levels * levels, axis=0))

        n_samples = sum(span.stop - span.start for span in blocks)
        variances = np.maximum(sum(evidence.each(sum_of_squares, blocks, n_samples)) / n_samples, evidence.lag / _LEVEL)
        tolerances = _LEVEL_MARGIN * np.sqrt(variances) + _WANDER_MARGIN * wander
        return AlarmRule(reference, tolerances, wander > _SLOW, max(2 - novelty.median, 1.0))

    def apply(self, evidence: Evidence, novelty: Novelty, course: Course, scores: Scores) -> Alarming:
        def judged(span: slice) -> list[HostArray]:
            # A single reading can count for at most twice the tolerance, so half of a window must be off.
            values, levels = _levels(evidence, self.levels, course, span, np.maximum(2 * self.tolerances, 3))
            xp, samples = namespace(levels), course.samples[span]
            ratios = xp.abs(levels) / evidence.place.put(self.tolerances)
            own = scores.of(samples)
            self._discount_slow_columns(own, novelty, evidence, samples, values, levels)
            return [own.novelty, own.column, *fetch(xp.max(ratios, axis=1), xp.argmax(ratios, axis=1))]

        if not len(course.samples):
            return Alarming(np.empty(0, bool), *np.empty((3, 0)))
        parts = evidence.each(judged, list(_blocks(evidence, course)), len(course.samples))
        row_novelty, novel_column, shift, shifted_column = (
            np.concatenate(part)[course.steps] for part in zip(*parts, strict=True)
        )
        burst = _moving_median(row_novelty, course.lengths, BURST)
        lasting = burst / self.burst_limit
        # A moving mean smears a sharp fault, whose true edges are those of the novel rows.
        shift[maximum_filter1d(lasting > 1, _LEVEL)] = 0
        blame = np.maximum(lasting, shift)
        column = np.where(shift > lasting, shifted_column, novel_column)
        return Alarming(_without_short_pauses(blame > 1, course.lengths), np.maximum(burst, JUST_NOVEL), column, blame)

    def validate_state(self, check: StateCheck) -> None:
        check.require(
            "tolerances", check.array("tolerances", FLOAT64, check.of_type("levels", Spread).means.shape[1]).min() > 0
        )
        check.array("is_slow", ("bool",), len(self.tolerances))
        check.require("burst_limit", check.of_type("burst_limit", float) >= 1)

    def _discount_slow_columns(
        self, scores: Scores, novelty: Novelty, evidence: Evidence, samples: HostArray, values: Array, levels: Array
    ) -> None:
        """Lowers the scores of novel samples to what they are with the slow columns' moving means taken out.

        A temperature that has crept out of its short fitted range is then left to the tolerance, but a jump counts.
        """
        if not self.is_slow.any():
            return
        labels = np.where(scores.novelty > 1, evidence.labels[samples], -1)
        for label, positions in enumerate(members(labels, len(novelty.spread.means))):
            if len(positions):
                offsets = self.is_slow * (self.levels.means[label] - novelty.spread.means[label])
                offsets, scales = send(evidence.place, offsets, self.is_slow * self.levels.deviations[label])
                crept = offsets + take_rows(levels, positions) * scales
                scores.improve(positions, novelty.of(as_float64(take_rows(values, positions)) - crept, label))


def _blocks(evidence: Evidence, course: Course) -> Iterator[slice]:
    return spans(len(course.samples), max(block_rows(evidence.matrix, 4 * evidence.width), 8 * _LEVEL))


def _levels(evidence: Evidence, spread: Spread, course: Course, span: slice, bounds: HostArray) -> tuple[Array, Array]:
    """The values of a span of the course's samples, and the centred moving means of their bounded standard scores.

    A missing value counts as usual. So does one beyond the end of the stretch, where less is known.
    """
    place, xp, reach = evidence.place, evidence.place.xp, _LEVEL // 2
    start = max(span.start - reach, 0)
    samples, stretches = (each[start : span.stop + reach] for each in (course.samples, course.stretches))
    values, labels = evidence.values(samples), evidence.labels[samples]
    scores = as_float64(spread.scores(values, labels))
    limit = place.put(bounds)
    scores = fill_where(xp.maximum(xp.minimum(scores, limit), -limit), xp.isnan(scores), 0.0)
    if (labels < 0).any():
        scores *= place.put((labels >= 0).astype(np.float64))[:, None]
    sums = xp.concat([xp.zeros_like(scores[:1, :]), xp.cumulative_sum(scores, axis=0)])
    own = np.arange(span.start - start, span.stop - start)
    firsts, stops = send(
        place,
        np.maximum(own - reach, np.searchsorted(stretches, stretches[own], "left")),
        np.minimum(own + reach + 1, np.searchsorted(stretches, stretches[own], "right")),
    )
    levels = xp.take(sums, stops, axis=0)
    levels -= xp.take(sums, firsts, axis=0)
    levels /= _LEVEL
    return values[int(own[0]) : int(own[-1]) + 1, :], levels


def _moving_median(values: HostArray, lengths: HostArray, width: int) -> HostArray:
    """Centred, and with zeros beyond the ends of each stretch, so that a lone row there does not last."""
    padded = np.zeros(len(values) + width * len(lengths))
    positions = np.arange(len(values)) + width * np.repeat(np.arange(len(lengths)), lengths)
    padded[positions] = values
    return median_filter(padded, width, mode="constant")[positions]


def _without_short_pauses(is_on: HostArray, lengths: HostArray) -> HostArray:
    """A fault that hovers at the limit is one alarm, not many."""
    on = np.flatnonzero(is_on)
    stretches = np.searchsorted(first_rows(lengths), on, "right")
    is_pause = (np.diff(on) > 1) & (np.diff(on) <= _LEVEL) & (np.diff(stretches) == 0)
    changes = np.zeros(len(is_on) + 1, np.int8)
    changes[on[:-1][is_pause] + 1] = 1
    changes[on[1:][is_pause]] = -1
    return is_on | (np.cumsum(changes[:-1]) > 0)
