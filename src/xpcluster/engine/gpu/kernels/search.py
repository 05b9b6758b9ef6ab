"""The arrays and launches that keep each row's nearest centre, for one K."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, cdiv, copy_of, to_host
from xpcluster.engine.gpu.kernels import search_kernels as kernels
from xpcluster.engine.gpu.kernels import tiles
from xpcluster.engine.gpu.kernels.launch import Launch, power_of_two, processors
from xpcluster.engine.gpu.screen import MOST_GROUPS, HalfRows
from xpcluster.engine.portable.tracker import order_by_group


class Search:
    """Write centres into `incoming` and call `run`: then `keys & label_mask` are the labels for `centers`."""

    def __init__(self, rows: HalfRows, centers: Array, most_groups: int) -> None:
        self._place = place = rows.place
        xp, (n, d), k = place.xp, rows.X.shape, centers.shape[0]
        tile = tiles.screen(k, rows.width, rows.depth, rows.copied)
        self._group = cdiv(cdiv(k, tile["SLOTS"]), most_groups) * tile["SLOTS"]
        n_groups = cdiv(k, self._group)
        self.incoming, self.centers = copy_of(centers), place.zeros((k, d), centers.dtype)
        self.keys, self.label_mask = place.empty(n, xp.int64), power_of_two(k) - 1
        # Some of the columns are enough to tell which centres are neighbours.
        self._slots = order_by_group(to_host(centers[:, :: cdiv(d, 64)]), self._group) if n_groups > 1 else np.arange(k)
        self._tables = place.put(self._host_tables())
        self._first_steps, self._steps = self._bind(rows, tile, n_groups)
        self.restart()

    def _bind(self, rows: HalfRows, tile: tiles.Tile, n_groups: int) -> tuple[list[Launch], list[Launch]]:
        """The launches of the first run, when there are no bounds yet, and of each later one."""
        place, (n, d), k, group = self._place, rows.X.shape, self.centers.shape[0], self._group
        xp, empty, keys, label_mask = place.xp, place.empty, self.keys, self.label_mask
        label_of, group_of = self._tables[0], self._tables[1]
        center_half = empty((n_groups * group, rows.width), xp.float16)
        center_norms = empty(n_groups * group, xp.float32)
        shifts, upper, screened = empty(k, xp.float32), empty(n, xp.float32), empty(n, xp.int32)
        lower, seconds, lists = (empty((n_groups, n), dtype) for dtype in (xp.float32, xp.float32, xp.int32))
        maxima, counts = place.zeros(2 * MOST_GROUPS, xp.float32), place.zeros(2 * MOST_GROUPS, xp.int32)
        alone = n_groups == 1
        open_lists = screened if alone else lists  # whichever is free by then
        rounded = rows.X, rows.frame, rows.half, rows.norms, center_half, center_norms, label_of, maxima
        shape = {"WIDTH": rows.width, "GROUP": group}
        packing = {**shape, "SLOT_MASK": power_of_two(group) - 1}
        by_row, open_tile = tiles.by_groups(n_groups), tiles.settle(d, tile["SLOTS"], rows.depth)
        row_programs = cdiv(n, by_row["ROWS"])

        def list_programs(tile: tiles.Tile, per_processor: int) -> int:
            return min(cdiv(n, tile["ROWS"]), cdiv(per_processor * processors(place), n_groups)) * n_groups

        prepare = Launch(
            kernels.prepare, n_groups * group, self.incoming, self.centers, rows.frame, label_of, center_half,
            center_norms, shifts, maxima, counts, k, d, group, WIDTH=rows.width, COLUMNS=power_of_two(d, 128, 1024),
        )  # fmt: skip
        sifts = [
            Launch(
                kernels.sift, row_programs, keys, upper, lower, screened, group_of, shifts, maxima, lists, counts, n,
                n_groups, label_mask, n_known, **by_row,
            )
            for n_known in (0, n)
        ]  # fmt: skip
        rest = [
            Launch(
                kernels.screen, list_programs(tile, 32 if alone else 64), *rounded, rows.errors, lists, open_lists,
                counts, keys, upper, lower, seconds, n, d, n_groups, label_mask, ALONE=alone, COPIED=rows.copied,
                **packing, **tile,
            ),
            Launch(
                kernels.settle, list_programs(open_tile, 32), *rounded, self.centers, open_lists, counts, seconds, keys,
                n, k, d, n_groups, label_mask, COPIED=rows.copied, **shape, **open_tile,
            ),
        ]  # fmt: skip
        if not alone:
            decide = Launch(
                kernels.decide, row_programs, rows.norms, rows.errors, maxima, label_of, screened, keys, upper, lower,
                seconds, lists, counts, n, label_mask, **packing, **by_row,
            )  # fmt: skip
            rest.insert(1, decide)
        return [prepare, sifts[0], *rest], [prepare, sifts[1], *rest]

    def restart(self) -> None:
        """The next run uses no bounds, so the rows may have changed."""
        self._next_steps = self._first_steps

    def run(self) -> None:
        for step in self._next_steps:
            step()
        self._next_steps = self._steps

    def labels(self) -> Array:
        return self._place.xp.astype(self.keys, self._place.xp.int32) & self.label_mask

    def renumber(self, order: HostArray, labels: Array) -> None:
        """`labels` are the present ones, under their new numbers."""
        place, self._slots = self._place, order.argsort()[self._slots]
        self._tables[...] = place.put(self._host_tables())
        self.centers[...] = self.incoming[...] = place.xp.take(self.centers, place.put(order), axis=0)
        self.keys[...] = labels

    def _host_tables(self) -> HostArray:
        """The label in each slot, and the group of each label."""
        tables = np.zeros((2, cdiv(len(self._slots), self._group) * self._group), np.int32)
        tables[:, : len(self._slots)] = self._slots, self._slots.argsort() // self._group
        return tables
