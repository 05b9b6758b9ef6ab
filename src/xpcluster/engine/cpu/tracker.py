"""The CPU tracker: bounds skip most distances, and sums change by the moved rows alone."""

import math
import threading

import numpy as np

from xpcluster.backend.arrays import HostArray, cdiv, round_up
from xpcluster.distances.formulas import Formula
from xpcluster.engine.cpu.kernels import measures, search
from xpcluster.engine.cpu.kernels.distances import aligned_empty, make_table, make_tile, nearest_directly, own_distances
from xpcluster.engine.cpu.kernels.formulas import SQUARES
from xpcluster.engine.cpu.kernels.jit import read_only
from xpcluster.engine.cpu.kernels.vectors import VECTOR_BYTES
from xpcluster.engine.cpu.screen import Screen, make_screen, screen_address
from xpcluster.engine.cpu.sums import ClusterSums
from xpcluster.engine.portable.tracker import checked_labels, order_by_group
from xpcluster.engine.protocols.assignment import Clusters
from xpcluster.runtime.threads import row_tasks, run_all

_FEW_ROWS, _FEW_PRODUCTS = 3, 1 << 17


class CpuTracker:
    _bounds: search.Bounds
    _layout: search.Layout
    _sums: ClusterSums

    def __init__(
        self, X: HostArray, weights: HostArray | None, formula: Formula = SQUARES, bound_bytes: float = np.inf
    ) -> None:
        """With another norm as `formula`, labels and distances follow that norm. Sums stay squared Euclidean."""
        self._X, self._weights, self._formula = read_only(X), read_only(weights), formula
        self._lanes, self._rounding = VECTOR_BYTES // X.itemsize, search.Rounding.of(X.dtype, X.shape[1])
        self._most_groups = int(min(X.shape[1] // 2, 256, bound_bytes / X.itemsize))
        self._rows, self._were = np.empty((2, len(X)), np.int32)
        self.forget()

    def forget(self) -> None:
        self._k = 0

    def hold(self, X: HostArray | None) -> None:
        self._X = read_only(X)
        if hasattr(self, "_sums"):
            self._sums.X = self._X

    def assign(self, centers: HostArray) -> Clusters:
        centers = np.array(centers, order="C")
        if len(centers) == self._k:
            before, shifts = self._sums.centers, self._sums.follow(centers)
            if self._formula.degree == 1:
                shifts = measures.own_distances(self._formula, before, centers, np.arange(self._k, dtype=np.int32))
            return self._sums.update(*self._follow(centers, shifts))
        self._start(centers, self._group_size(len(centers)))
        self._moves = search.Moves(
            *(np.zeros(size, self._X.dtype) for size in (len(centers), self._bounds.lower.shape[1]))
        )
        self._buffers: dict[int, tuple[HostArray, HostArray]] = {}  # by thread
        self._k, self._sums = len(centers), ClusterSums(self._X, self._weights, centers, self._bounds.labels)
        return self._sums.update(np.arange(len(self._X), dtype=np.int32))

    def reassign(self, centers: HostArray) -> HostArray:
        self.assign(centers)
        return self.labels()

    def labels(self) -> HostArray:
        return self._bounds.labels.copy()

    def distances(self, centers: HostArray) -> HostArray:
        return measures.own_distances(self._formula, self._X, centers, self._bounds.labels)

    def renumber(self, order: HostArray) -> Clusters:
        numbers, (labels, _, _), layout = np.argsort(order).astype(np.int32), self._bounds, self._layout
        labels[:] = numbers.take(labels)
        self._layout = layout._replace(label_of=numbers[layout.label_of], slot_of=layout.slot_of[order])
        self._sums.reorder(order)
        return self.assign(self._sums.centers)

    def nearest(self, centers: HostArray) -> tuple[HostArray, HostArray]:
        self.forget()
        result = np.empty(len(self._X))
        if self._is_tiny(centers):
            labels, centers = np.empty(len(result), np.int32), read_only(np.ascontiguousarray(centers))
            nearest_directly(self._formula, self._X, centers, labels, result)
            return labels, result
        self._start(centers, len(centers), result)
        return self._bounds.labels, result

    def nearest_labels(self, centers: HostArray) -> HostArray:
        if self._is_tiny(centers):
            return checked_labels(*self.nearest(centers))
        self.forget()
        self._start(centers, len(centers))
        if math.isfinite(self._bounds.lower.min()):  # NaN and infinity in a row spoil its bound
            return self._bounds.labels
        return checked_labels(self._bounds.labels, self.distances(centers))

    def _is_tiny(self, centers: HostArray) -> bool:
        n, d = self._X.shape
        return n <= _FEW_ROWS or n * len(centers) * (d + 24) <= _FEW_PRODUCTS

    def _group_size(self, k: int) -> int:
        """Bounds take at most half the memory of the rows. Narrow rows are cheaper to measure than to bound."""
        n_groups = self._most_groups // self._lanes * self._lanes
        size = cdiv(k, max(n_groups, 1))
        return size if size <= 2 or not n_groups else round_up(size, 4)

    def _start(self, centers: HostArray, group_size: int, distances: HostArray | None = None) -> None:
        """Measure every row against every centre."""
        X, n_groups = self._X, cdiv(len(centers), group_size)
        label_of = order_by_group(centers, group_size)
        table = make_table(centers[label_of], n_groups * group_size)
        layout = self._layout = search.Layout(
            table,
            label_of,
            np.argsort(label_of).astype(np.int32),
            group_size,
            self._formula,
            self._screen(table, len(centers)),
        )
        self.__dict__.pop("_bounds", None)  # Otherwise two sets would be held at once.
        lower = aligned_empty((len(X), 1 if n_groups == 1 else round_up(n_groups, self._lanes)), X.dtype)
        bounds = self._bounds = search.Bounds(np.zeros(len(X), np.int32), np.empty(len(X), X.dtype), lower)
        precise = read_only(None if distances is None else np.ascontiguousarray(centers, np.float64))
        screen_at = screen_address(X, table, layout.screen)

        def search_span(span: slice) -> None:
            if distances is None or len(centers) > 1:
                self._rows[span] = np.arange(span.start, span.stop, dtype=np.int32)
                search.search_all(X, self._rows[span], bounds, layout, self._rounding, make_tile(table), screen_at)
            if distances is not None:  # now, while the rows are in the cache
                own_distances(self._formula, X[span], precise, read_only(bounds.labels[span]), distances[span])

        run_all(search_span, row_tasks(X, len(centers)))

    def _follow(self, centers: HostArray, shifts: HostArray) -> tuple[HostArray, HostArray]:
        """Relabel for the moved centres. Returns the rows that changed, and their old labels."""
        X, bounds, layout, rounding = self._X, self._bounds, self._layout, self._rounding
        layout.table[: len(centers), : X.shape[1]] = centers[layout.label_of]
        if layout.screen.pairs.size:
            layout = layout._replace(screen=self._screen(layout.table, len(centers)))
        addresses = search.search_address(X, bounds, layout, rounding), screen_address(X, layout.table, layout.screen)

        def follow_span(span: slice) -> tuple[HostArray, HostArray]:
            rows, were = self._rows[span], self._were[span]
            if (buffers := self._buffers.get(thread := threading.get_ident())) is None:
                buffers = self._buffers[thread] = make_tile(layout.table), search.make_spare(layout)
            count = search.follow(
                X, bounds, layout, rounding, self._moves, span.start, rows, were, *buffers, *addresses
            )
            return rows[:count], were[:count]

        search.measure_moves(shifts, layout.label_of, layout.group_size, rounding.of_distance, *self._moves)
        moved = run_all(follow_span, row_tasks(X, len(centers), share=0.25))
        rows, were = moved[0] if len(moved) == 1 else map(np.concatenate, zip(*moved, strict=True))
        return rows, were

    def _screen(self, table: HostArray, k: int) -> Screen:
        return make_screen(table, k, self._X.shape, self._formula.degree == 2)
