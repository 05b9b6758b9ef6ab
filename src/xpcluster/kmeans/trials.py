"""Short runs of Lloyd's loop from many starts, to compare those starts."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.assignment import Fits
from xpcluster.kmeans.lloyd import Stopping, cost_settled, iterate
from xpcluster.rows import Rows
from xpcluster.rows.tracker import RowTracker
from xpcluster.runtime.progress import Progress

_MOST_TRACKERS = 2  # Refinement alternates between two numbers of centres.


class TrialFits:
    """The definition of `SmallFits`. An engine's `small_fits` is its fast path."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._trackers: dict[int, RowTracker] = {}  # By number of centres, with the last used at the end.

    def run(self, starts: HostArray, max_iter: int, tol: float) -> Fits:
        rows, tracker = self._rows, self._tracker_for(starts.shape[1])
        stopping = Stopping(max_iter - 1, tol, cost_settled)  # `max_iter` counts the first assignment too.
        fits = []
        for start in starts:
            clusters, _ = iterate(tracker.assign, rows.place.put(start, rows.dtype), stopping, Progress())
            means, weights = fetch(clusters.means, clusters.weights)
            fits.append((means.copy(), weights.copy(), clusters.cost))
        return Fits(*map(np.array, zip(*fits, strict=True)))

    def _tracker_for(self, k: int) -> RowTracker:
        """Most centres keep their number and place from one start to the next, so a tracker's bounds carry over."""
        tracker = self._trackers.pop(k) if k in self._trackers else self._rows.tracker()
        self._trackers[k] = tracker
        if len(self._trackers) > _MOST_TRACKERS:
            del self._trackers[next(iter(self._trackers))]
        return tracker
