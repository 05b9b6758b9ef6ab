"""Alarms: novelty that lasts, and shifts that are too small to make single samples novel."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from xpcluster.backend.arrays import Array, HostArray, as_float64, block_rows, namespace, spans, to_host
from xpcluster.backend.transfer import fetch, send
from xpcluster.engine.protocols.cleaning import take_rows
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable
from xpcluster.workflows.monitoring.course import Course, moving_median, without_pauses
from xpcluster.workflows.monitoring.evidence import Evidence, members, some_of
from xpcluster.workflows.monitoring.novelty import Novelty, Scores
from xpcluster.workflows.monitoring.spread import Spread, filled
from xpcluster.workflows.monitoring.wander import Wander

_BURST = 5  # Most of so many consecutive samples must be novel.
_LEVEL = 31  # The number of samples in a moving mean.
_LEVEL_MARGIN = 6.0  # In standard deviations of the moving mean.
_WANDER_MARGIN = 30.0  # In standard deviations of a column that does nothing but wander.
_SLOW = 0.25  # The wander from which a column's level says nothing about the other columns.
_LEARNED_BLOCKS = 8
_LEAST_SWITCHES = 4
_SWITCH_MARGIN = 1.5
_HOVERING = 0.6  # Two alarms are one if the strength stays above this between them.


class Signs(NamedTuple):
    """For each of a course's samples."""

    novelty: HostArray  # Without the creep of slow columns.
    lasting: HostArray  # Its moving median.
    strength: HostArray  # Of the evidence for a fault, as a multiple of what raises an alarm.
    column: HostArray  # The one most to blame.


@saveable
@dataclass
class AlarmRule(Saveable):
    levels: Spread  # What the moving means are measured from.
    tolerances: HostArray  # How far each column's moving mean may lie from its level, in standard scores.
    is_slow: HostArray
    burst_limit: float  # For the moving median of novelty.
    switch_limit: float = 1.0  # For the strength, near a switch from one cluster to another.

    @staticmethod
    def fit(evidence: Evidence, novelty: Novelty, steady: Wander, course: Course) -> "AlarmRule":
        reference, _, wander = steady
        blocks = list(_blocks(evidence, course))
        blocks = [blocks[i] for i in some_of(np.arange(len(blocks)), _LEARNED_BLOCKS)]

        def sum_of_squares(span: slice) -> HostArray:
            levels = _levels(evidence, reference, course, span, np.full(evidence.width, _LEVEL_MARGIN)).means
            return to_host(namespace(levels).sum(levels * levels, axis=0))

        n_samples = sum(span.stop - span.start for span in blocks)
        variances = np.maximum(sum(evidence.each(sum_of_squares, blocks, n_samples)) / n_samples, evidence.lag / _LEVEL)
        tolerances = _LEVEL_MARGIN * np.sqrt(variances) + _WANDER_MARGIN * wander
        # The limit lies twice as far from a usual sample's novelty as the threshold does.
        return AlarmRule(reference, tolerances, wander > _SLOW, max(2 - novelty.median, 1.0))

    def signs(self, evidence: Evidence, novelty: Novelty, course: Course, scores: Scores) -> Signs:
        def judged(span: slice) -> list[HostArray]:
            # A single reading can count for at most twice the tolerance, so half of a window must be off.
            levels = _levels(evidence, self.levels, course, span, np.maximum(2 * self.tolerances, 3))
            xp, own = evidence.place.xp, scores.of(course.samples[span])
            ratios = xp.abs(levels.means) / evidence.place.put(self.tolerances)
            self._discount_slow_columns(own, novelty, evidence, course.samples[span], levels)
            worst = xp.argmax(ratios, axis=1)
            return [own.novelty, own.column, *fetch(xp.take_along_axis(ratios, worst[:, None], axis=1)[:, 0], worst)]

        if not len(course.samples):
            return Signs(*np.empty((4, 0)))
        parts = evidence.each(judged, list(_blocks(evidence, course)), len(course.samples))
        own, novel_column, shift, shifted_column = map(np.concatenate, zip(*parts, strict=True))
        # Overlapping windows are novel together by chance, but a real fault shows in all that hold it.
        lasting = moving_median(own, course.stretches, max(_BURST, evidence.lag + 1) | 1)
        if len(course.samples) < len(course.rows):  # Several rows with outliers can share one sample.
            of_outliers = (own * evidence.is_novel[course.samples])[course.steps]
            np.maximum.at(lasting, course.steps, moving_median(of_outliers, course.stretches[course.steps], _BURST))
        burst = lasting / self.burst_limit
        # A moving mean smears a sharp fault, whose true edges are those of the novel samples.
        shift[maximum_filter1d(burst > 1, _LEVEL)] = 0
        return Signs(own, lasting, np.maximum(burst, shift), np.where(shift > burst, shifted_column, novel_column))

    def allow_for_switches(self, signs: Signs, course: Course) -> None:
        """A plant that ramps from one state to the next passes through readings that belong to neither."""
        is_near = course.near_switches(_LEVEL)
        firsts = np.flatnonzero(is_near & ~np.append(False, is_near[:-1]))
        if len(firsts) >= _LEAST_SWITCHES:
            peaks = np.maximum.reduceat(signs.strength * is_near, firsts)
            self.switch_limit = max(_SWITCH_MARGIN * float(np.quantile(peaks, 0.9, method="lower")), 1.0)

    def are_on(self, signs: Signs, course: Course) -> HostArray:
        """Marks the samples that are in an alarm. A fault that hovers at the limit is one alarm, not many."""
        limits = np.where(course.near_switches(_LEVEL), self.switch_limit, 1) if self.switch_limit > 1 else 1
        is_on = without_pauses(signs.strength > limits, course.stretches, _LEVEL)
        spells = np.cumsum((signs.strength < _HOVERING) & ~is_on) + course.stretches
        return without_pauses(is_on, spells, len(is_on))

    def validate_state(self, check: StateCheck) -> None:
        check.require(
            "tolerances", check.array("tolerances", FLOAT64, check.of_type("levels", Spread).means.shape[1]).min() > 0
        )
        check.array("is_slow", ("bool",), len(self.tolerances))
        for name in ("burst_limit", "switch_limit"):
            check.require(name, check.of_type(name, float) >= 1)

    def _discount_slow_columns(
        self, scores: Scores, novelty: Novelty, evidence: Evidence, samples: HostArray, levels: "_Levels"
    ) -> None:
        """Lowers the scores of novel samples to those with the slow columns' moving means taken out.

        A temperature that has crept out of its fitted range is then left to the tolerance, but a brief jump counts.
        """
        if not self.is_slow.any():
            return
        labels = np.where(scores.novelty > 1, evidence.labels[samples], -1)
        for label, positions in enumerate(members(labels, len(novelty.spread.means))):
            if len(positions):
                offsets = self.is_slow * (self.levels.means[label] - novelty.spread.means[label])
                offsets, scales = send(evidence.place, offsets, self.is_slow * self.levels.deviations[label])
                crept = offsets + take_rows(levels.means, positions) * scales / evidence.place.put(
                    levels.coverage[positions, None]
                )
                scores.improve(positions, novelty.of(as_float64(take_rows(levels.values, positions)) - crept, label))


def _blocks(evidence: Evidence, course: Course) -> Iterator[slice]:
    return spans(len(course.samples), max(block_rows(evidence.matrix, 4 * evidence.width), 8 * _LEVEL))


class _Levels(NamedTuple):
    values: Array  # Of a span of the course's samples.
    means: Array  # The centred moving means of their bounded standard scores.
    coverage: HostArray  # The share of each mean's window that lies within its stretch.


def _levels(evidence: Evidence, spread: Spread, course: Course, span: slice, bounds: HostArray) -> _Levels:
    """A missing value counts as usual. So does one beyond the end of the stretch, where less is known."""
    place, xp, reach = evidence.place, evidence.place.xp, _LEVEL // 2
    start = max(span.start - reach, 0)
    samples = course.samples[start : span.stop + reach]
    values, labels = evidence.values(samples), evidence.labels[samples]
    scores = as_float64(spread.scores(values, labels))
    limit = place.put(bounds)
    scores = filled(xp.maximum(xp.minimum(scores, limit), -limit))
    if (labels < 0).any():
        scores *= place.put((labels >= 0).astype(np.float64))[:, None]
    sums = xp.concat([xp.zeros_like(scores[:1, :]), xp.cumulative_sum(scores, axis=0)])
    own = np.arange(span.start, span.stop)
    firsts, stops = course.neighbors(own, -reach) - start, course.neighbors(own, reach) + 1 - start
    before, through = send(place, firsts, stops)
    means = xp.take(sums, through, axis=0)
    means -= xp.take(sums, before, axis=0)
    means /= _LEVEL
    return _Levels(values[span.start - start : span.stop - start, :], means, (stops - firsts) / _LEVEL)
