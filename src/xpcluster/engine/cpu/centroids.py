"""Clusters as points in an index, for distances that are a norm of the gap."""

import numpy as np

from xpcluster.backend.arrays import HostArray, cdiv, round_up, spans
from xpcluster.distances.formulas import Formula
from xpcluster.engine.cpu.kernels import algebra, index
from xpcluster.engine.cpu.kernels.distances import aligned_empty
from xpcluster.engine.cpu.kernels.index import IMAGE, LANES, STATE, TAG, Index
from xpcluster.engine.cpu.kernels.kd_order import kd_order
from xpcluster.engine.protocols.neighbors import Found
from xpcluster.runtime.threads import run_all

_BOX_COLUMNS = 12
_SAMPLE = 1024
_QUERIES_TOGETHER = 64


class CpuCentroids:
    def __init__(self, formula: Formula, points: HostArray, ward_weights: HostArray | None) -> None:
        n, self._formula = len(points), formula
        points = np.array(points, np.float64, order="C")
        images, scale = _images(points, rotate=formula.degree == 2)
        images[:, -1] = 1 if ward_weights is None else ward_weights
        self._fixed = points, images, scale, ward_weights is not None
        self._alive, self._n_alive = np.ones(n, bool), n
        self._tags = np.arange(n)
        self._arrange()
        self._one = np.empty(1, np.intp), np.empty(1, np.intp), np.empty(1), *self._room(1)

    def nearest(self, clusters: HostArray) -> Found:
        return self._search(clusters, np.full(len(clusters), np.inf), older=False)

    def all_nearest_older(self, rows: HostArray) -> Found:
        return self._search(rows, np.full(len(rows), np.inf), older=True)

    def nearest_older(self, cluster: int) -> tuple[int, float]:
        query, neighbor, distance = self._one[:3]
        query[0], distance[0] = cluster, np.inf
        index.search(self._formula, self._index, True, *self._one)
        return neighbor.item(), distance.item()

    def nearest_outside(self, rows: HostArray, groups: HostArray, limits: HostArray) -> Found:
        if groups is not self._tags:
            self._tags = groups
            self._fill()
        # A finish is a power of the total, times a constant.
        unit, doubled = self._formula.finish(np.array([1.0, 2.0]), self._formula.p)
        totals = (limits / unit) ** (2 if doubled < 2 * unit else 1)
        neighbors, distances = self._search(rows, totals, older=False)
        return neighbors, np.where(neighbors < 0, limits, distances)

    def merge(self, kept: HostArray, gone: HostArray, shares: HostArray) -> None:
        index.merge_all(self._index, kept, gone, shares, self._next_tag)
        self._tags[kept], self._alive[gone] = self._next_tag + np.arange(len(kept)), False
        self._count_merges(len(kept))

    def merge_two(self, kept: int, gone: int, share: float) -> None:
        index.merge(self._index, kept, gone, share, self._next_tag)
        self._tags[kept], self._alive[gone] = self._next_tag, False
        self._count_merges(1)

    @property
    def _next_tag(self) -> int:
        return 2 * len(self._alive) - self._n_alive

    def _count_merges(self, count: int) -> None:
        self._n_alive -= count
        if LANES * LANES < self._n_alive < 0.7 * len(self._order):
            self._arrange()

    def _arrange(self) -> None:
        alive, images = np.flatnonzero(self._alive), self._fixed[1]
        self._order = alive[kd_order(images[alive, : min(images.shape[1] - 1, _BOX_COLUMNS)], LANES)]
        self._fill()

    def _fill(self) -> None:
        (points, images, scale, ward), count = self._fixed, len(self._order)
        rows, n_tiles, n_nodes = IMAGE + images.shape[1] - 1, cdiv(count, LANES), cdiv(count, LANES**2)
        tiles = aligned_empty((n_tiles * rows, LANES), np.float32).reshape(n_tiles, rows, LANES)
        tiles[-1], tiles[-1, TAG] = 0, np.nan
        shape = n_nodes + cdiv(n_nodes, LANES), 2, IMAGE + min(points.shape[1], _BOX_COLUMNS), LANES
        boxes = aligned_empty((int(np.prod(shape[:3])), LANES), np.float32).reshape(shape)
        boxes[:, 0], boxes[:, 1] = np.inf, -np.inf
        self._index = Index(points, images, tiles, boxes, np.empty((2, len(points)), np.intp), scale, n_nodes, ward)
        index.fill(self._index, self._order, self._tags)

    def _room(self, count: int) -> tuple[HostArray, HostArray, HostArray]:
        return (
            np.empty((count, self._index.tiles.shape[1]), np.float32),
            np.empty((count, STATE)),
            np.empty(count, np.intp),
        )

    def _search(self, clusters: HostArray, totals: HostArray, older: bool) -> Found:
        order = np.argsort(self._index.places[1, clusters])
        queries, distances, neighbors = clusters[order], totals[order], np.empty(len(order), np.intp)
        count = _QUERIES_TOGETHER * min(max((1 << 20) // self._index.tiles.size, 1), 8)

        def search(span: slice) -> None:
            index.search(
                self._formula, self._index, older, queries[span], neighbors[span], distances[span], *self._room(count)
            )

        run_all(search, list(spans(len(order), count)))
        found = np.empty_like(neighbors), np.empty_like(distances)
        found[0][order], found[1][order] = neighbors, distances
        return found


def _images(points: HostArray, rotate: bool) -> tuple[HostArray, float]:
    """The points about their middle, at a size near 1, the columns that vary most first. Only speed depends on it."""
    (n, d), few = points.shape, points[:: cdiv(len(points), 64)]
    origin = np.sort(few, axis=0)[len(few) // 2]
    sample = points[:: cdiv(n, _SAMPLE)] - origin
    sizes = np.abs(sample).max(axis=1)
    typical = np.sort(sizes)[len(sizes) * 3 // 4] or sizes.max() or 1.0
    scale = float(np.ldexp(1.0, np.clip(-np.frexp(typical)[1], -500, 500)))
    sample /= np.maximum(sizes, typical)[:, None]  # wild rows count no more than others
    images = np.zeros((n, round_up(d, 4) + 1))
    if rotate and n >= max(_SAMPLE // 2, 4 * d) and d > 2:
        axes = algebra.eigh(algebra.gram(sample.T))[1][:, ::-1] * scale
        blocks = list(spans(n, max((1 << 16) // d, 512)))
        algebra.blas.run_all(lambda rows: np.matmul(points[rows] - origin, axes, out=images[rows, :d]), blocks)
    else:
        columns = np.argsort(-np.abs(sample).sum(axis=0), kind="stable")
        for rows in spans(n, (1 << 16) // d):
            images[rows, :d] = ((points[rows] - origin) * scale)[:, columns]
    return images, scale
