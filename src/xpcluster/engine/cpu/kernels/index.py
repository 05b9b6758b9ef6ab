"""Exact nearest neighbours, screened by float32 images.

Points lie in k-d order in tiles of 16, one in each lane. A node holds the bounding boxes of 16 tiles, and a
top those of 16 nodes. A search skips boxes that are out of reach, and leaves a tile as soon as the columns
so far put all its points out of reach. What is left is measured in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.distances.formulas import Formula
from xpcluster.engine.cpu.kernels.distances import exact_total
from xpcluster.engine.cpu.kernels.formulas import add_term, combine, degree, finish, root
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.cpu.kernels.vectors import (
    if_less,
    lanes_not_above,
    load,
    lowest_bit,
    maximum,
    minimum,
    store,
    value_at,
    zeros,
)

LANES = 16
# A tile's rows: each point's tag (NaN in a free lane), its inverse weight for Ward, then its image.
TAG, INVERSE, IMAGE = 0, 1, 2
# Float32 numbers are ordered as their bits are; tags are whole numbers in the bits of normal ones.
FIRST_TAG = 1 << 23
_LARGEST = 1e15  # images are clamped, which only shortens distances, so that their squares add up safely
_COLUMNS_PER_CHECK = 16

# A query's row of `state`: its best total, its image's error, its inverse weight, and its reach, which is
# NEAR + FAR × the other's inverse weight.
_BEST, _ERROR, _INVERSE, _NEAR, _FAR = range(5)
STATE = 5


class Index(NamedTuple):
    points: HostArray  # (N, d) float64, by cluster
    images: HostArray  # (N, width) float64: the points centred, rotated and times `scale`, then their weights
    tiles: HostArray  # (tiles, IMAGE + width, LANES) float32
    boxes: HostArray  # (nodes + tops, 2, rows, LANES) float32: least and greatest of a tile's first rows
    places: HostArray  # (2, N): each slot's cluster, and each cluster's slot
    scale: float
    n_nodes: int
    ward: bool


@helper
def _inverse_weight(index: Index, cluster: int) -> float:
    return 0.5 / index.images[cluster, -1] if index.ward else 0.0


@helper
def _put(index: Index, cluster: int, slot: int, tag: int) -> None:
    """Write a point into its lane, and widen the boxes round it."""
    tile, lane, boxes = index.tiles[slot // LANES], slot % LANES, index.boxes
    index.places[0, slot], index.places[1, cluster] = cluster, slot
    tile[TAG, lane] = np.int32(FIRST_TAG + tag).view(np.float32)
    tile[INVERSE, lane] = maximum(_inverse_weight(index, cluster), 1e-30)
    for j in range(tile.shape[0] - IMAGE):
        store(minimum(maximum(index.images[cluster, j], -_LARGEST), _LARGEST), tile, (IMAGE + j) * LANES + lane)
    for box, side in (
        (slot // LANES**2, slot // LANES % LANES),
        (index.n_nodes + slot // LANES**3, slot // LANES**2 % LANES),
    ):
        for j in range(boxes.shape[2]):
            boxes[box, 0, j, side] = minimum(tile[j, lane], boxes[box, 0, j, side])
            boxes[box, 1, j, side] = maximum(tile[j, lane], boxes[box, 1, j, side])


@kernel
def fill(index: Index, clusters: HostArray, tags: HostArray) -> None:
    for slot, cluster in enumerate(clusters):
        _put(index, cluster, slot, tags[cluster])


@kernel
def merge(index: Index, kept: int, gone: int, share: float, tag: int) -> None:
    weight = index.images[kept, -1] + index.images[gone, -1]
    for table in (index.points, index.images):
        target, source = table[kept], table[gone]
        for j in range(target.size):
            target[j] += (source[j] - target[j]) * share
    index.images[kept, -1], slot = weight, index.places[1, gone]
    index.tiles[slot // LANES, TAG, slot % LANES] = np.nan
    _put(index, kept, np.intp(index.places[1, kept]), tag)


@kernel
def merge_all(index: Index, kept: HostArray, gone: HostArray, shares: HostArray, first_tag: int) -> None:
    for pair in range(kept.size):
        merge(index, kept[pair], gone[pair], shares[pair], first_tag + pair)


@helper
def _narrow(formula: Formula, index: Index, state: HostArray, best: float) -> None:
    """Set the greatest total of images at which a point may still beat `best`.

    An image is off by a share of its length, and a point in reach is at most so much longer than the query.
    """
    state[_BEST], own, squared = best, state[_INVERSE], degree(formula) == 2
    least = best * own if index.ward else best  # for the heaviest neighbour
    reach = root(formula, least) * index.scale + state[_ERROR]
    reach = (reach * reach if squared else reach) * (1 + (index.tiles.shape[1] + 16) * 2.0**-23) + 1e-36
    state[_NEAR], state[_FAR] = reach if best > 0 else -1.0, reach / own + 1e-36 if index.ward and best > 0 else 0.0


@helper
def _reach(state: HostArray, inverses: Any) -> Any:
    return inverses * state[_FAR] + state[_NEAR]


@helper
def _boxes_in_reach(formula: Formula, index: Index, box: int, probe: HostArray, state: HostArray) -> int:
    """A bit for each. A probe is laid out as a tile's lane is, but for the two tags that bound the barred ones."""
    boxes, zero, rows = index.boxes, zeros(index.boxes), index.boxes.shape[2]
    low, high, total = 2 * box * rows * LANES, (2 * box + 1) * rows * LANES, zero
    for j in range(IMAGE, rows):
        x = value_at(probe, j)
        edge = minimum(
            maximum(load(zero, boxes, low + j * LANES, LANES), x), load(zero, boxes, high + j * LANES, LANES)
        )
        total = add_term(formula, total, edge, x)
    reach = _reach(state, load(zero, boxes, high + INVERSE * LANES, LANES))
    reach = if_less(
        load(zero, boxes, low, LANES), probe[0], reach, if_less(probe[1], load(zero, boxes, high, LANES), reach, -1)
    )
    return lanes_not_above(total, reach)


@helper
def _search_tile(formula: Formula, index: Index, tile: int, query: int, probe: HostArray, state: HostArray) -> int:
    """A nearer neighbour than the best so far, or −1."""
    tiles, zero, rows = index.tiles, zeros(index.tiles), index.tiles.shape[1]
    start = tile * rows * LANES
    tags, inverses = load(zero, tiles, start, LANES), load(zero, tiles, start + INVERSE * LANES, LANES)
    reach = _reach(state, inverses)
    reach = if_less(tags, probe[0], reach, if_less(probe[1], tags, reach, -1))
    a = b = c = e = total = zero
    for first in range(IMAGE, rows, _COLUMNS_PER_CHECK):
        for j in range(first, min(first + _COLUMNS_PER_CHECK, rows), 4):
            at = start + j * LANES
            a = add_term(formula, a, load(zero, tiles, at, LANES), value_at(probe, j))
            b = add_term(formula, b, load(zero, tiles, at + LANES, LANES), value_at(probe, j + 1))
            c = add_term(formula, c, load(zero, tiles, at + 2 * LANES, LANES), value_at(probe, j + 2))
            e = add_term(formula, e, load(zero, tiles, at + 3 * LANES, LANES), value_at(probe, j + 3))
        total = combine(formula, combine(formula, a, b), combine(formula, c, e))
        if not lanes_not_above(total, reach):
            return -1
    found, bits = -1, lanes_not_above(total, reach)
    while bits:
        other = value_at(index.places, tile * LANES + lowest_bit(bits))
        bits &= bits - 1
        exact = exact_total(formula, index.points, query, index.points, other)
        if index.ward:
            exact /= state[_INVERSE] + _inverse_weight(index, other)
        if exact < state[_BEST]:
            found = other
            _narrow(formula, index, state, exact)
            bits &= lanes_not_above(total, _reach(state, inverses))
    return found


@helper
def _search_node(
    formula: Formula, index: Index, node: int, query: int, probe: HostArray, state: HostArray, found: int
) -> int:
    bits, home = _boxes_in_reach(formula, index, node, probe, state), index.places[1, query] // LANES
    if node == home // LANES:
        bits &= ~(1 << home % LANES)
    while bits:
        tile = node * LANES + lowest_bit(bits)
        bits &= bits - 1
        nearer = _search_tile(formula, index, tile, query, probe, state)
        found = found if nearer < 0 else nearer
    return found


@helper
def _aim(
    formula: Formula, index: Index, query: int, older: bool, limit: float, probe: HostArray, state: HostArray
) -> None:
    slot, length = index.places[1, query], 0.0
    probe[0] = index.tiles[slot // LANES, TAG, slot % LANES]
    probe[1] = np.inf if older else probe[0]
    for j in range(probe.size - IMAGE):
        value = index.images[query, j]
        probe[IMAGE + j] = minimum(maximum(value, -_LARGEST), _LARGEST)
        length += value * value if degree(formula) == 2 else abs(value)
    state[_ERROR] = root(formula, length) * 2.0**-22
    state[_INVERSE] = _inverse_weight(index, query)
    _narrow(formula, index, state, limit)


@kernel
def search(
    formula: Formula,
    index: Index,
    older: bool,
    queries: HostArray,
    neighbors: HostArray,
    distances: HostArray,
    probes: HostArray,
    states: HostArray,
    nodes: HostArray,
) -> None:
    """`distances` come in as the totals to beat. Queries go through each node together, to share it in the cache."""
    for item, query in enumerate(queries):
        probe, state, slot = probes[item], states[item], np.intp(index.places[1, query])
        _aim(formula, index, query, older, distances[item], probe, state)
        found = _search_tile(formula, index, slot // LANES, query, probe, state)
        neighbors[item] = _search_node(formula, index, slot // LANES**2, query, probe, state, found)
    n_tops, home = index.boxes.shape[0] - index.n_nodes, index.places[1, queries[0]] // LANES**2
    for turn in range(n_tops):
        top, wanted = (home // LANES + turn) % n_tops, 0
        for item, query in enumerate(queries):
            bits = _boxes_in_reach(formula, index, index.n_nodes + top, probes[item], states[item])
            own = index.places[1, query] // LANES**2
            nodes[item] = bits & ~(1 << own % LANES) if own // LANES == top else bits
            wanted |= nodes[item]
        for step in range(LANES if wanted else 0):
            side = step ^ home % LANES  # in k-d order, the nearest first
            for item in range(queries.size if wanted >> side & 1 else 0):
                if nodes[item] >> side & 1:
                    neighbors[item] = _search_node(
                        formula, index, top * LANES + side, queries[item], probes[item], states[item], neighbors[item]
                    )
    for item in range(queries.size):
        distances[item] = finish(formula, states[item, _BEST])
