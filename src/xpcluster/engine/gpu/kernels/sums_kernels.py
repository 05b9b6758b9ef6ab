"""The three steps that update the clusters' sums, in float64 and in a fixed order.

Each chunk of rows sorts its own moves by cluster, keeping them in row order. A move is two entries, one
for the cluster joined and one for the cluster left, each the row's place in the chunk and that one bit.
"""

import triton
import triton.language as tl

from xpcluster.engine.gpu.kernels.kinds import Int, Pointer
from xpcluster.engine.protocols.assignment import STALE_SHARE

_STALE_SHARE = tl.constexpr(STALE_SHARE)
REPORT_COLUMNS = 6
_REPORT_COLUMNS = tl.constexpr(REPORT_COLUMNS)


@triton.jit
def sort_moves(
    keys: Pointer, labels: Pointer, moved: Pointer, entries: Pointer, starts: Pointer, cursors: Pointer,
    n_moved: Pointer, n: Int, k: Int, chunk_rows: Int, label_mask: Int, ROWS: tl.constexpr, BATCH: tl.constexpr,
) -> None:  # fmt: skip
    """Bring `labels` up to date. The chunk's entries for a cluster begin at starts[cluster, chunk]."""
    chunk = tl.program_id(0).to(tl.int64)
    first_row = chunk * chunk_rows
    keys, labels, moved, entries = keys + first_row, labels + first_row, moved + first_row, entries + 2 * first_row
    cursors += chunk * (k + 1)
    for first in range(0, k + 1, ROWS):
        clusters = first + tl.arange(0, ROWS)
        tl.store(cursors + clusters, 0, clusters <= k)
    tl.debug_barrier()

    count, length = 0, tl.minimum(chunk_rows, n - tl.program_id(0) * chunk_rows)
    for first in range(0, length, ROWS):
        rows = first + tl.arange(0, ROWS)
        new = (tl.load(keys + rows, rows < length, 0) & label_mask).to(tl.int32)
        old = tl.load(labels + rows, rows < length, 0)
        changed = new != old
        tl.store(moved + count + tl.cumsum(changed.to(tl.int32), 0) - 1, rows.to(tl.int16), changed)
        count += tl.sum(changed.to(tl.int32), 0)
        tl.atomic_add(cursors + new, 1, changed, sem="relaxed")
        tl.atomic_add(cursors + old, 1, changed & (old >= 0), sem="relaxed")
    tl.atomic_add(n_moved, count, count > 0, sem="relaxed")
    tl.debug_barrier()

    total = 0
    for first in range(0, k + 1, ROWS):
        clusters = first + tl.arange(0, ROWS)
        sizes = tl.load(cursors + clusters, clusters <= k, 0, volatile=True)
        begins = total + tl.cumsum(sizes, 0) - sizes
        total += tl.sum(sizes, 0)
        tl.debug_barrier()
        tl.store(cursors + clusters, begins, clusters <= k)
        tl.store(starts + clusters.to(tl.int64) * tl.num_programs(0) + chunk, begins, clusters <= k)
    tl.debug_barrier()

    lanes = tl.arange(0, BATCH)
    for first in range(0, 2 * count, BATCH):
        present, leaves = first + lanes < 2 * count, lanes % 2
        row = tl.load(moved + (first + lanes) // 2, present, 0, volatile=True).to(tl.int32)
        joined = (tl.load(keys + row) & label_mask).to(tl.int32)
        cluster = tl.where(leaves == 1, tl.load(labels + row, volatile=True), joined)
        cluster = tl.where(present, cluster, -1)
        earlier = (cluster[:, None] == cluster[None, :]) & (lanes[None, :] < lanes[:, None])
        place = tl.load(cursors + cluster, cluster >= 0, 0, volatile=True) + tl.sum(earlier.to(tl.int32), 1)
        tl.store(entries + place, (2 * row + leaves).to(tl.int16), cluster >= 0)
        tl.debug_barrier()
        tl.atomic_add(cursors + cluster, 1, cluster >= 0, sem="relaxed")
        tl.store(labels + row, joined, present & (leaves == 0))
        tl.debug_barrier()


@triton.jit
def sum_moves(
    X: Pointer, weights: Pointer, centers: Pointer, entries: Pointer, starts: Pointer, changes: Pointer, k: Int,
    d: Int, n_chunks: Int, chunk_rows: Int, n_parts: Int, WEIGHTED: tl.constexpr, CHUNKS: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """changes[cluster, part] = what some chunks add to the offsets, to the cost (a slab apiece) and to the weight."""
    slabs = tl.cdiv(d, COLUMNS)
    slab, cell = tl.program_id(0) % slabs, (tl.program_id(0) // slabs).to(tl.int64)
    # All clusters take a part at about the same time, so a row that left one is in the cache for the other.
    cluster, part = cell % k, (cell // k).to(tl.int32)
    columns = slab * COLUMNS + tl.arange(0, COLUMNS)
    center = tl.load(centers + cluster * d + columns, columns < d, 0.0).to(tl.float64)
    starts += cluster * n_chunks
    offsets, costs = tl.zeros((ROWS, COLUMNS), tl.float64), tl.zeros((ROWS, COLUMNS), tl.float64)
    weight = tl.zeros((ROWS,), tl.float64)
    # A part takes every n_parts-th chunk, which spreads the work even if the rows are sorted by cluster.
    for first_chunk in range(part, n_chunks, CHUNKS * n_parts):
        chunks = first_chunk + tl.arange(0, CHUNKS) * n_parts
        sizes = tl.load(starts + n_chunks + chunks, chunks < n_chunks, 0) - tl.load(
            starts + chunks, chunks < n_chunks, 0
        )
        ends, total = tl.cumsum(sizes, 0), tl.sum(sizes, 0)
        for first in range(0, total, ROWS):
            items = first + tl.arange(0, ROWS)
            passed = ends[None, :] <= items[:, None]
            chunk = (first_chunk + tl.sum(passed.to(tl.int32), 1) * n_parts).to(tl.int64)
            place = tl.load(starts + chunk, items < total, 0) + items - tl.sum(tl.where(passed, sizes[None, :], 0), 1)
            entry = tl.load(entries + 2 * chunk * chunk_rows + place, items < total, 0).to(tl.int32)
            rows = chunk * chunk_rows + (entry >> 1)
            signed = tl.where(items < total, 1 - 2 * (entry & 1), 0).to(tl.float64)
            if WEIGHTED:
                signed *= tl.load(weights + rows, items < total, 0.0)
            x = tl.load(
                X + rows[:, None] * d + columns[None, :], (items < total)[:, None] & (columns < d)[None, :], 0.0
            )
            gap = x.to(tl.float64) - center[None, :]
            weighted = gap * signed[:, None]
            offsets += weighted
            costs += weighted * gap
            weight += signed
    changes += (cluster * n_parts + part) * (d + slabs + 1)
    tl.store(changes + columns, tl.sum(offsets, 0), columns < d)
    tl.store(changes + d + slab, tl.sum(tl.sum(costs, 0), 0))
    tl.store(changes + d + slabs, tl.sum(weight, 0), slab == 0)


@triton.jit
def update(
    changes: Pointer, centers: Pointer, anchors: Pointer, sums: Pointer, peaks: Pointer, means: Pointer,
    n_moved: Pointer, report: Pointer, d: Int, slabs: Int, n_parts: Int, PARTS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Move one cluster's sums from its `anchors` to its centre, add its changes, and take its mean."""
    cluster, parts = tl.program_id(0).to(tl.int64), tl.arange(0, PARTS)
    changes = changes + (cluster * n_parts + parts) * (d + slabs + 1)
    sums, peaks, report = sums + cluster * (d + 2), peaks + cluster * 2, report + cluster * _REPORT_COLUMNS
    old_cost, old_weight = tl.load(sums + d), tl.load(sums + d + 1)
    peak_cost, peak_weight = tl.load(peaks), tl.load(peaks + 1)
    weight = old_weight + tl.sum(tl.load(changes + d + slabs, parts < n_parts, 0.0), 0)
    moving, adding = tl.zeros((COLUMNS,), tl.float64), tl.zeros((COLUMNS,), tl.float64)
    shift = tl.zeros((COLUMNS,), tl.float64)
    for offset in range(0, d + slabs, COLUMNS):
        columns = offset + tl.arange(0, COLUMNS)
        cells, inside = cluster * d + columns, columns < d
        wanted = (parts < n_parts)[:, None] & (columns < d + slabs)[None, :]
        change = tl.sum(tl.load(changes[:, None] + columns[None, :], wanted, 0.0), 0)
        stored, old = tl.load(centers + cells, inside, 0.0), tl.load(sums + columns, inside, 0.0)
        center = stored.to(tl.float64)
        step = center - tl.load(anchors + cells, inside, 0.0).to(tl.float64)
        moving += (old_weight * step - 2 * old) * step
        adding += tl.where(inside, 0.0, change)
        new = old - old_weight * step + change
        mean = tl.where(inside, center + tl.where(weight > 0, new / weight, 0.0), center).to(stored.dtype)
        shift += (mean.to(tl.float64) - center) * (mean.to(tl.float64) - center)
        tl.debug_barrier()  # several warps may read what one writes
        tl.store(sums + columns, new, inside)
        tl.store(anchors + cells, stored, inside)
        tl.store(means + cells, mean, inside)
    carried = old_cost + tl.sum(moving, 0)
    cost = carried + tl.sum(adding, 0)
    peak_cost, peak_weight = tl.maximum(tl.maximum(peak_cost, carried), cost), tl.maximum(peak_weight, weight)
    stale = (cost < _STALE_SHARE * peak_cost) | (weight < _STALE_SHARE * peak_weight)
    tl.store(sums + d, cost)
    tl.store(sums + d + 1, weight)
    tl.store(peaks, peak_cost)
    tl.store(peaks + 1, peak_weight)
    tl.store(report, cost)
    tl.store(report + 1, weight)
    tl.store(report + 2, tl.sum(shift, 0))
    tl.store(report + 3, tl.where(cluster == 0, tl.atomic_xchg(n_moved, 0, cluster == 0, sem="relaxed"), 0))
    tl.store(report + 4, (weight == 0).to(tl.float64))
    tl.store(report + 5, stale.to(tl.float64))
