"""Each cluster's sums, kept up to date from the rows that move."""

from xpcluster.backend.arrays import Array, HostArray, Place, cdiv, fill_where
from xpcluster.backend.checks import require_finite
from xpcluster.engine.gpu.kernels import sums_kernels as kernels
from xpcluster.engine.gpu.kernels import tiles
from xpcluster.engine.gpu.kernels.launch import Launch, Mailbox, processors
from xpcluster.engine.protocols.assignment import Clusters, Sums

_STEP, _LONGEST_CHUNK = 512, 1 << 14  # an entry has 16 bits


class ClusterSums:
    """Follows `keys & label_mask` and `centers`, which the caller changes in place, and fills `means`."""

    def __init__(
        self, X: Array, weights: Array | None, keys: Array, label_mask: int, centers: Array, means: Array
    ) -> None:
        self._place = place = Place.of(X)
        xp, empty, (n, d), k = place.xp, place.empty, X.shape, centers.shape[0]
        tile = tiles.sum_moves(d)
        slabs = cdiv(d, tile["COLUMNS"])
        # Short chunks sort quickly, but each holds a place for every cluster.
        chunk_rows = max(min(cdiv(n, 8 * processors(place)), max(2048, 4 * k)), k // 2)
        chunk_rows = min(cdiv(chunk_rows, _STEP) * _STEP, _LONGEST_CHUNK)
        n_chunks = cdiv(n, chunk_rows)
        n_parts = min(cdiv(96 * processors(place), k * slabs), n_chunks, 256)

        self.labels = xp.full(n, -1, dtype=xp.int32, device=place.device)
        self._centers, self._means, self._anchors = centers, means, place.zeros((k, d), X.dtype)
        self.sums, self._peaks = place.zeros((k, d + 2), xp.float64), place.zeros((k, 2), xp.float64)
        self._report, n_moved = Mailbox(place, (k, kernels.REPORT_COLUMNS)), place.zeros(1, xp.int32)
        moved, entries = empty(n, xp.int16), empty(2 * n, xp.int16)
        starts, cursors = empty((k + 1, n_chunks), xp.int32), empty((n_chunks, k + 1), xp.int32)
        changes = empty((k, n_parts, d + slabs + 1), xp.float64)
        self._steps = (
            Launch(
                kernels.sort_moves, n_chunks, keys, self.labels, moved, entries, starts, cursors, n_moved, n, k,
                chunk_rows, label_mask, warps=2, ROWS=_STEP, BATCH=32,
            ),
            Launch(
                kernels.sum_moves, k * n_parts * slabs, X, self.sums if weights is None else weights, centers, entries,
                starts, changes, k, d, n_chunks, chunk_rows, n_parts, WEIGHTED=weights is not None, **tile,
            ),
            Launch(
                kernels.update, k, changes, centers, self._anchors, self.sums, self._peaks, means, n_moved,
                self._report.array, d, slabs, n_parts, **tiles.update(d, n_parts),
            ),
        )  # fmt: skip

    def update(self) -> Clusters:
        cost, weight, shift, n_moved, n_empty, n_stale = self._run()
        if n_stale:
            # Their rows count as new to them, and so are added from scratch.
            xp, stale = self._place.xp, self._place.put(self._report.read()[:, -1] > 0)
            for array in (self.sums, self._peaks):
                array[...] = fill_where(array, stale[:, None], 0)
            self.labels[...] = fill_where(self.labels, xp.take(stale, self.labels), -1)
            cost, weight, shift, _, n_empty, _ = self._run()
        cost = require_finite(cost)
        return Clusters(self._centers, Sums(self.sums), self._means, cost, weight, shift, int(n_moved), int(n_empty))

    def afresh(self) -> Array:
        """The sums of all rows from scratch. They cannot be stale, so this does not wait for the report."""
        self.sums[...] = self._peaks[...] = 0
        self.labels[...] = -1
        self._launch()
        return self.sums

    def renumber(self, order: HostArray) -> None:
        xp, put = self._place.xp, self._place.put
        for array in (self.sums, self._peaks, self._anchors):
            array[...] = xp.take(array, put(order), axis=0)
        self.labels[...] = xp.take(put(order.argsort(), xp.int32), self.labels)

    def _run(self) -> list[float]:
        self._launch()
        return self._report.read().sum(axis=0).tolist()

    def _launch(self) -> None:
        self._report.expect()
        for step in self._steps:
            step()
