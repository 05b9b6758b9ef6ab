"""The arrays and launches that keep each row's nearest centre, for one K."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.engine.gpu import search_kernels as kernels
from xpcluster.engine.gpu.columns import tile_for
from xpcluster.engine.gpu.exact import contiguous
from xpcluster.engine.gpu.halves import MOST_GROUPS, HalfRows
from xpcluster.engine.gpu.launch import Launch, cdiv, power_of_two, processors
from xpcluster.engine.grouping import order_by_group


class ScreenTile(NamedTuple):
    rows: int
    slots: int
    depth: int
    warps: int
    stages: int
    programs_per_processor: int


def screen_tile(k: int, rows: HalfRows) -> ScreenTile:
    slots = power_of_two(k, 16, 128)
    return ScreenTile(128 if slots != 64 else 64, slots, rows.depth, 4, 3, 16)


class Search:
    """Write centres into `incoming` and call `run`: then `keys & label_mask` are the labels for `centers`."""

    def __init__(self, rows: HalfRows, centers: Array, most_groups: int) -> None:
        self._rows, place, (n, d), k = rows, rows.place, rows.X.shape, centers.shape[0]
        xp, empty, tile = place.xp, place.empty, screen_tile(k, rows)
        self._group = group = cdiv(cdiv(k, tile.slots), most_groups) * tile.slots
        n_groups = cdiv(k, group)
        self.incoming, self.centers = contiguous(centers), place.zeros((k, d), centers.dtype)
        self.keys, self.label_mask = empty(n, xp.int64), power_of_two(k) - 1

        self._label_of, self._group_of = empty(n_groups * group, xp.int32), empty(k, xp.int32)
        self._arrange(order_by_group(to_host(centers), group) if n_groups > 1 else np.arange(k, dtype=np.int32))
        label_of, group_of = self._label_of, self._group_of
        center_half, center_norms = empty((n_groups * group, rows.width), xp.float16), empty(n_groups * group, xp.float32)
        shifts, upper, screened = empty(k, xp.float32), empty(n, xp.float32), empty(n, xp.int32)
        lower, seconds, lists = (empty((n_groups, n), dtype) for dtype in (xp.float32, xp.float32, xp.int32))
        maxima, counts = place.zeros(2 * MOST_GROUPS, xp.float32), place.zeros(2 * MOST_GROUPS, xp.int32)

        images = rows.X, rows.frame, rows.half, rows.norms
        shape = {"WIDTH": rows.width, "GROUP": group}
        packing = {**shape, "SLOT_MASK": power_of_two(group) - 1}
        by_row = {"GROUPS": power_of_two(n_groups), "ROWS": 1024 if n_groups <= 2 else 512}
        row_programs, row_warps = cdiv(n, by_row["ROWS"]), 4 if n_groups <= 4 else 8
        columns = tile_for(d)["COLUMNS"]
        open_rows = min(2048 // columns, 64)

        def programs(tile_rows: int, per_processor: int) -> int:
            return min(cdiv(n, tile_rows) * n_groups, per_processor * processors(place))

        prepare = Launch(
            kernels.prepare, n_groups * group, self.incoming, self.centers, rows.frame, label_of, center_half,
            center_norms, shifts, maxima, counts, k, d, group, WIDTH=rows.width, COLUMNS=power_of_two(d, 128, 1024),
        )  # fmt: skip
        sift_fresh, sift = (
            Launch(
                kernels.sift, row_programs, self.keys, upper, lower, screened, group_of, shifts, maxima, lists,
                counts, n, n_groups, self.label_mask, n_known, warps=row_warps, **by_row,
            )
            for n_known in (0, n)
        )  # fmt: skip
        screen = Launch(
            kernels.screen, programs(tile.rows, tile.programs_per_processor), *images, center_half, center_norms,
            lists, counts, lower, seconds, n, d, warps=tile.warps, stages=tile.stages, COPIED=rows.copied,
            **packing, ROWS=tile.rows, SLOTS=tile.slots, DEPTH=tile.depth,
        )  # fmt: skip
        decide = Launch(
            kernels.decide, row_programs, rows.norms, rows.errors, maxima, label_of, screened, self.keys, upper,
            lower, seconds, lists, counts, n, self.label_mask, warps=row_warps, **packing, **by_row,
        )  # fmt: skip
        settle = Launch(
            kernels.settle, programs(open_rows, 8), *images, self.centers, center_half, center_norms, label_of,
            maxima, lists, counts, seconds, self.keys, n, k, d, self.label_mask, COPIED=rows.copied, **shape,
            ROWS=open_rows, SLOTS=min(tile.slots, 128), DEPTH=rows.depth, COLUMNS=columns,
        )  # fmt: skip
        self._steps = prepare, sift, screen, decide, settle
        self._next_steps = prepare, sift_fresh, screen, decide, settle

    def run(self) -> None:
        for step in self._next_steps:
            step()
        self._next_steps = self._steps

    def labels(self) -> Array:
        xp = self._rows.place.xp
        return xp.astype(self.keys, xp.int32) & self.label_mask

    def renumber(self, order: HostArray, labels: Array) -> None:
        """`labels` are the present ones, under their new numbers."""
        place = self._rows.place
        self._arrange(np.argsort(order).astype(np.int32)[self._slots])
        self.centers[...] = self.incoming[...] = place.xp.take(self.centers, place.put(order), axis=0)
        self.keys[...] = labels

    def _arrange(self, slots: HostArray) -> None:
        """`slots` gives the label in each slot."""
        self._slots, put = slots, self._rows.place.put
        self._label_of[...] = put(np.resize(slots, self._label_of.shape[0]))
        self._group_of[...] = put((np.argsort(slots) // self._group).astype(np.int32))
