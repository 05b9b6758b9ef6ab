"""The k nearest points, those within a radius, and the nearest under mutual reachability, by brute force.

The device screens all pairs in tiles, and measures by direct differences those that may belong to the answer. The
host then chooses among these candidates. An engine that has a faster screen replaces only `_candidates` and `_weigh`.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, block_rows, fill_where, spans, to_host
from xpcluster.backend.transfer import fetch, send
from xpcluster.distances import Distance, get
from xpcluster.distances.formulas import Euclidean, Formula, Squares
from xpcluster.engine.portable.copies import Copies
from xpcluster.engine.portable.pairwise import tile_spans
from xpcluster.engine.protocols.neighbors import Found, Pairs, Reached
from xpcluster.engine.protocols.pairwise import Pairwise
from xpcluster.runtime.loops import compiled_loop

_MARGIN = 1e-9  # The relative error of a distance that comes from a matrix product is less than this.
_LARGEST = float(np.finfo(np.float64).max) / 2
_SQUARED = get("sqeuclidean")


class Search(NamedTuple):
    """A search for the k points of least max(distance, floor, core), among those of another group than the query's.

    The vectors are on the host. If `k` is 0, all points within the limits are wanted.
    """

    rows: Array  # The transformed queries.
    k: int
    limits: HostArray  # These three have an entry for each query.
    floors: HostArray
    own_groups: HostArray
    cores: HostArray  # These two have an entry for each indexed point.
    groups: HostArray

    def vectors(self) -> list[Array]:
        """The five vectors on the device. The limits are finite there, so that infinity is beyond them all."""
        limits = np.minimum(self.limits, _LARGEST)
        return send(Place.of(self.rows), limits, self.floors, self.own_groups, self.cores, self.groups)


class PortableQueries:
    def __init__(self, engine: Pairwise, distance: Distance, points: Array) -> None:
        """The points are float64."""
        self._engine = engine
        self._distance = distance
        self._place = Place.of(points)
        self._transformed = engine.transformed(distance, points)

    def k_nearest(self, queries: Array, k: int) -> Found:
        found = self._least(self._plain_search(queries, k, math.inf))
        return found.neighbors, found.distances

    def within(self, queries: Array, radius: float) -> Iterator[Pairs]:
        for pairs in self._candidates(self._plain_search(queries, 0, radius)):
            yield pairs.select(pairs.distances <= radius)

    def weight_within(
        self, queries: Array, radius: float, weights: HostArray | None = None, enough: float = math.inf
    ) -> HostArray:
        weights = np.ones(self._transformed.shape[0]) if weights is None else np.asarray(weights, np.float64)
        totals = np.zeros(queries.shape[0])
        for pairs in self._weigh(self._plain_search(queries, 0, radius), weights, totals):
            is_within = pairs.distances <= radius
            np.add.at(totals, pairs.queries[is_within], weights[pairs.neighbors[is_within]])
        return np.minimum(totals, enough)

    def nearest_marked(self, queries: Array, is_marked: HostArray, radius: float = math.inf) -> Found:
        found = self._least(self._plain_search(queries, 1, radius)._replace(cores=np.where(is_marked, 0.0, np.inf)))
        return found.neighbors[:, 0], found.distances[:, 0]

    def nearest_reachable(self, points: HostArray, groups: HostArray, cores: HostArray, limits: HostArray) -> Reached:
        search = Search(self._rows(points), 1, limits, cores[points], groups[points], cores, groups)
        return Reached(*(part[:, 0] for part in self._least(search)))

    def _rows(self, queries: Array) -> Array:
        if queries.ndim == 1:
            return self._place.xp.take(self._transformed, send(self._place, queries)[0], axis=0)
        return self._engine.transformed(self._distance, as_float64(queries))

    def _plain_search(self, queries: Array, k: int, radius: float) -> Search:
        n, m = queries.shape[0], self._transformed.shape[0]
        limits = np.full(n, float(radius))
        return Search(self._rows(queries), k, limits, np.zeros(n), np.full(n, -1), np.zeros(m), np.zeros(m, np.intp))

    def _least(self, search: Search) -> Reached:
        """The answer to a search, as matrices of k columns."""
        shape = len(search.limits), search.k
        best = Reached(np.full(shape, -1), np.full(shape, np.inf), np.full(shape, np.inf))
        cores = self._copies.without_spares(search.cores, search.groups, search.k)
        for pairs in self._candidates(search._replace(cores=cores)):
            values = np.maximum(pairs.distances, np.maximum(search.floors[pairs.queries], cores[pairs.neighbors]))
            counts = (values <= search.limits[pairs.queries]) & (values < np.inf)
            _insert(pairs.select(counts), values[counts], best)
        return best

    @cached_property
    def _copies(self) -> Copies:
        return Copies(self._transformed)

    def _candidates(self, search: Search) -> Iterator[Pairs]:
        """Pairs from different groups that include the answer to the search."""
        xp, k = self._place.xp, search.k
        limits, floors, own_groups, cores, groups = search.vectors()
        has_cores = search.cores.any() or search.floors.any()
        has_groups = (search.own_groups >= 0).any()
        for rows, columns, distances in self._tiles(search):
            values = distances
            if has_cores:
                values = xp.maximum(xp.maximum(values, cores[columns]), floors[rows][:, None])
            if has_groups:
                values = fill_where(values, own_groups[rows][:, None] == groups[columns], np.inf)
            bounds = limits[rows]
            if k:
                if columns.start == 0:
                    least = xp.full((values.shape[0], k), np.inf, dtype=xp.float64, device=self._place.device)
                more = xp.min(values, axis=1, keepdims=True) if k == 1 else values
                least = xp.sort(xp.concat([least, more], axis=1), axis=1, stable=False)[:, :k]
                bounds = xp.minimum(bounds, least[:, k - 1])
            yield self._pairs(search, rows, columns, distances, values <= (bounds + _MARGIN * xp.abs(bounds))[:, None])

    def _weigh(self, search: Search, weights: HostArray, totals: HostArray) -> Iterator[Pairs]:
        """Add to `totals` the weight that is surely within each query's limit, and give the pairs in doubt."""
        xp = self._place.xp
        limits, on_device = send(self._place, search.limits, weights)
        for rows, columns, distances in self._tiles(search):
            is_sure = distances < limits[rows][:, None] * (1 - _MARGIN)
            totals[rows] += to_host(xp.astype(is_sure, xp.float64) @ on_device[columns])
            may_be_within = distances <= limits[rows][:, None] * (1 + _MARGIN)
            yield self._pairs(search, rows, columns, distances, may_be_within & ~is_sure)

    def _tiles(self, search: Search) -> Iterator[tuple[slice, slice, Array]]:
        X = self._transformed
        row_spans, column_spans = tile_spans(X, len(search.limits), X.shape[0]) if len(search.limits) else ([], [])
        for rows in row_spans:
            for columns in column_spans:
                yield rows, columns, self._engine.distances(self._distance, search.rows[rows, :], X[columns, :])

    def _pairs(self, search: Search, rows: slice, columns: slice, distances: Array, is_wanted: Array) -> Pairs:
        """The wanted cells of a tile. Only squared distances come from products, and must be measured again."""
        xp = self._place.xp
        (cells,) = xp.nonzero(xp.reshape(is_wanted, (-1,)))
        queries = cells // distances.shape[1] + rows.start
        neighbors = cells % distances.shape[1] + columns.start
        if isinstance(self._distance.formula, Squares) and cells.shape[0]:
            return self._measured(self._distance.formula, search, queries, neighbors)
        return Pairs(*fetch(queries, neighbors, xp.take(xp.reshape(distances, (-1,)), cells)))

    def _measured(self, formula: Squares, search: Search, queries: Array, neighbors: Array) -> Pairs:
        """The root is taken on the host, because PyTorch may round it differently, which would break a tie."""
        xp, X = self._place.xp, self._transformed
        parts = [
            self._engine.own_distances(_SQUARED, xp.take(search.rows, queries[span], axis=0), X, neighbors[span])
            for span in spans(queries.shape[0], block_rows(X, X.shape[1]))
        ]
        queries, neighbors, squared = fetch(queries, neighbors, xp.concat(parts))
        return Pairs(queries, neighbors, formula.finish(squared, formula.p))


def total_for(formula: Formula, distances: HostArray) -> HostArray:
    """The inverse of the formula's `finish`, which for a norm is a square root or a constant factor."""
    if isinstance(formula, Euclidean):
        return distances**2
    return distances / formula.finish(1.0, formula.p)


@compiled_loop
def _insert(pairs: Pairs, values: HostArray, best: Reached) -> None:
    """Put each pair into its query's sorted row of `best`, if it beats the last one there."""
    neighbors, reachabilities, distances = best
    k = neighbors.shape[1]
    for pair, query in enumerate(pairs.queries):
        new = values[pair], pairs.distances[pair], pairs.neighbors[pair]
        place = k
        while place > 0:
            old = reachabilities[query, place - 1], distances[query, place - 1], neighbors[query, place - 1]
            if old < new:
                break
            if place < k:
                reachabilities[query, place], distances[query, place], neighbors[query, place] = old
            place -= 1
        if place < k:
            reachabilities[query, place], distances[query, place], neighbors[query, place] = new
