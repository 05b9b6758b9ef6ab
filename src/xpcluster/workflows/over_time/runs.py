"""A labelling as runs of rows, and the removal of runs that are too short."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.signals.timeline import first_rows
from xpcluster.states.episodes import run_starts
from xpcluster.workflows.over_time.framing import Frames


class Runs(NamedTuple):
    """Each array but `bounds` has an entry for each run."""

    states: HostArray
    bounds: HostArray  # The first row of each run, and then the number of rows.
    first_frames: HostArray
    follows: HostArray  # Whether the run comes straight after another one, in the same stretch.

    @staticmethod
    def of(path: HostArray, frames: Frames) -> "Runs":
        firsts = run_starts(path, frames.counts)
        bounds = np.append(frames.first_rows()[firsts], frames.lengths.sum())
        return Runs(path[firsts], bounds, firsts, ~np.isin(firsts, first_rows(frames.counts)))

    @property
    def sizes(self) -> HostArray:
        return np.diff(self.bounds)

    def path(self, frames: Frames) -> HostArray:
        return np.repeat(self.states, np.diff(self.first_frames, append=len(frames.starts)))

    def lasting_states(self, frames: Frames, k: int) -> HostArray:
        """For each of K states, whether it ever outlasts a window or fills a whole stretch."""
        is_whole_stretch = ~self.follows & ~np.roll(self.follows, -1)
        lasts = is_whole_stretch | (self.sizes >= frames.window + frames.step)
        return np.bincount(self.states[lasts], minlength=k) > 0

    def without(self, is_dropped: HostArray) -> "Runs":
        """The runs on either side of each dropped span meet in its middle. Each stretch must keep its end runs."""
        kept = np.flatnonzero(~is_dropped)
        span_starts = np.append(0, kept[:-1] + 1)
        starts = (self.bounds[span_starts] + self.bounds[kept]) // 2
        first_frames = (self.first_frames[span_starts] + self.first_frames[kept]) // 2
        states = self.states[kept]
        follows = self.follows[kept]
        is_new = ~follows | (states != np.roll(states, 1))
        return Runs(states[is_new], np.append(starts[is_new], self.bounds[-1]), first_frames[is_new], follows[is_new])

    def frame_of_each_row(self, frames: Frames) -> HostArray:
        """The nearest frame among those of the row's own run."""
        nearest = np.repeat(np.arange(len(frames.starts)), np.diff(frames.first_rows(), append=self.bounds[-1]))
        last_frames = np.append(self.first_frames[1:], len(frames.starts)) - 1
        return np.clip(nearest, np.repeat(self.first_frames, self.sizes), np.repeat(last_frames, self.sizes))

    def inner_frame_of_each_row(self, frames: Frames) -> HostArray:
        """The nearest frame that lies wholly within the row's run, if there is one. Others mix two states."""
        nearest = self.frame_of_each_row(frames)
        first = np.repeat(np.searchsorted(frames.starts, self.bounds[:-1]), self.sizes)
        last = np.repeat(np.searchsorted(frames.starts + frames.window, self.bounds[1:], "right") - 1, self.sizes)
        return np.where(first <= last, np.clip(nearest, first, last), nearest)


def without_short_runs(runs: Runs, min_rows: int, means: HostArray) -> Runs:
    """A run of fewer rows joins whichever neighbour has the more similar state. The shortest runs go first."""
    distances = np.sum((means[:, None] - means) ** 2, axis=2)
    while True:
        has_before = runs.follows
        has_after = np.append(runs.follows[1:], False)
        # Two neighbours must not join each other at once. Among equals, every other run goes first.
        ranks = 2 * runs.sizes + np.arange(len(runs.states)) % 2
        is_shortest = (~has_before | (ranks < np.roll(ranks, 1))) & (~has_after | (ranks < np.roll(ranks, -1)))
        leaves = is_shortest & (runs.sizes < min_rows) & (has_before | has_after)
        if not leaves.any():
            return runs
        before = np.roll(runs.states, 1)
        after = np.roll(runs.states, -1)
        prefers_before = ~has_after | (has_before & (distances[runs.states, before] <= distances[runs.states, after]))
        states = np.where(leaves, np.where(prefers_before, before, after), runs.states)
        kept = ~runs.follows | (states != np.roll(states, 1))
        runs = Runs(states[kept], runs.bounds[np.append(kept, True)], runs.first_frames[kept], runs.follows[kept])
