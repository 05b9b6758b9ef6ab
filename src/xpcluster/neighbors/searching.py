"""Answering a user's queries from a neighbour index, within the memory that is free."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HOST, Array, HostArray, cdiv
from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocols.neighbors import Found, NeighborQueries, Pairs
from xpcluster.runtime.memory import has_memory, require_memory
from xpcluster.runtime.progress import Progress

_BYTES_PER_NEIGHBOR = 32  # A number and a distance, and a copy of both while they are put together.
_BYTES_PER_PAIR = 64  # The same for a pair within a radius, which must also be sorted.
_SAMPLE = 256


class Neighborhoods(NamedTuple):
    """Neighbours as a CSR matrix stores them: query i has those from starts[i] to starts[i + 1]."""

    distances: HostArray
    neighbors: HostArray
    starts: HostArray


@dataclass
class Searcher:
    """`queries` are as the index takes them. With `skips_self`, they are all its points, and none finds itself."""

    index: NeighborQueries
    n_points: int
    queries: Array
    skips_self: bool
    progress: Progress

    @property
    def n_queries(self) -> int:
        return self.queries.shape[0]

    def k_nearest(self, k: int) -> Found:
        neighbors, distances = np.empty((self.n_queries, k), np.intp), np.empty((self.n_queries, k))
        for span, queries in self._batches():
            if self.skips_self:
                neighbors[span], distances[span] = _without_self(queries, *self.index.k_nearest(queries, k + 1))
            else:
                neighbors[span], distances[span] = self.index.k_nearest(queries, k)
        require_finite(distances[:, -1].max())
        return neighbors, distances

    def within(self, radius: float, by_distance: bool) -> Neighborhoods:
        """Each query's neighbours are sorted by number, or `by_distance` and then by number."""
        parts = [Pairs(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))]
        n_pairs = 0
        for span, queries in self._batches():
            self._require_memory_for_pairs(queries, radius, self.n_queries - span.start, n_pairs)
            for pairs in self.index.within(queries, radius):
                pairs = pairs._replace(queries=pairs.queries + span.start)
                parts.append(pairs.select(pairs.queries != pairs.neighbors) if self.skips_self else pairs)
                n_pairs += len(pairs.queries)
                _require_memory_for_radius(n_pairs, radius)
        rows, neighbors, distances = map(np.concatenate, zip(*parts, strict=True))
        del parts
        order = (
            np.lexsort((neighbors, distances, rows)) if by_distance else np.argsort(rows * self.n_points + neighbors)
        )
        starts = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=self.n_queries))])
        return Neighborhoods(distances[order], neighbors[order], starts)

    def _require_memory_for_pairs(self, queries: Array, radius: float, n_left: int, n_found: int) -> None:
        """Estimates the size of the answer from a sample of queries, so that one too large is refused at once."""
        if not has_memory(HOST, _BYTES_PER_PAIR * (n_found + n_left * self.n_points)):
            mean = self.index.weight_within(queries[:: cdiv(queries.shape[0], _SAMPLE), ...], radius).mean()
            _require_memory_for_radius(n_found + int(mean * n_left), radius)

    def _batches(self) -> Iterator[tuple[slice, Array]]:
        for rows in self.progress.batches("neighbours", range(self.n_queries), self.n_points):
            span = slice(rows.start, rows.stop)
            yield span, self.queries[span, ...]


def require_memory_for_nearest(n_queries: int, k: int) -> None:
    purpose = f"Finding {k:,} neighbours for each of {n_queries:,} rows"
    require_memory(HOST, _BYTES_PER_NEIGHBOR * n_queries * k, purpose, "Ask for fewer, or pass the rows in parts.")


def _require_memory_for_radius(n_pairs: int, radius: float) -> None:
    purpose = f"Listing about {n_pairs:,} pairs within a radius of {radius:g}"
    require_memory(HOST, _BYTES_PER_PAIR * n_pairs, purpose, "Use a smaller radius, or pass the rows in parts.")


def _without_self(points: HostArray, neighbors: HostArray, distances: HostArray) -> Found:
    """Drops one neighbour of each point: itself, or the last one if earlier copies of it fill the list."""
    is_other = neighbors != points[:, None]
    is_other[is_other.all(axis=1), -1] = False
    return neighbors[is_other].reshape(len(points), -1), distances[is_other].reshape(len(points), -1)
