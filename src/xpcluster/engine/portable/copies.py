"""Equal points in a neighbour index. All pairs among them tie, so a search would have to measure them all."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, block_rows, spans, to_host
from xpcluster.backend.transfer import send


class Copies:
    """Finds equal rows by sorting on a projection. A copy that this misses costs only time."""

    def __init__(self, X: Array) -> None:
        place, (n, d) = Place.of(X), X.shape
        xp, step = place.xp, block_rows(X, 8 * d)
        direction = place.put(np.cos(np.arange(d)))
        keys = to_host(xp.concat([xp.sum(X[rows, :] * direction, axis=1) for rows in spans(n, step)]))
        order = np.argsort(keys)
        suspects = np.flatnonzero(np.diff(keys[order]) == 0) + 1
        is_repeat = np.zeros(n, bool)
        for span in spans(len(suspects), step):
            these, previous = send(place, order[suspects[span]], order[suspects[span] - 1])
            is_repeat[suspects[span]] = to_host(
                xp.all(xp.take(X, these, axis=0) == xp.take(X, previous, axis=0), axis=1)
            )
        kinds = np.cumsum(~is_repeat)
        has_copy = np.bincount(kinds)[kinds] > 1
        self._points = order[has_copy]
        self._kinds = kinds[has_copy]  # Only equal points share one of these numbers.

    def without_spares(self, cores: HostArray, groups: HostArray, k: int) -> HostArray:
        """The core distances, made infinite for the points that lose every tie to their own copies.

        Of equal points with one core distance, a search for k neighbours can find only the first k, or if those are
        in the query's group, the first k of the other groups. Several groups are allowed only where k is 1.
        """
        if not len(self._points):
            return cores
        order = np.lexsort((self._points, cores[self._points], self._kinds))
        points, kinds = self._points[order], self._kinds[order]
        is_first = np.concatenate([[True], (kinds[1:] != kinds[:-1]) | (cores[points[1:]] != cores[points[:-1]])])
        positions = np.arange(len(points))
        firsts = np.maximum.accumulate(positions * is_first)
        is_outsider = groups[points] != groups[points[firsts]]
        n_outsiders = np.cumsum(is_outsider)
        is_needed = (positions - firsts < k) | (is_outsider & (n_outsiders - n_outsiders[firsts] <= k))
        result = cores.copy()
        result[points[~is_needed]] = np.inf
        return result
