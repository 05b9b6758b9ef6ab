"""Exact nearest neighbours in a k-d tree, screened in float32.

The points lie in k-d order in tiles of 16, one in each vector lane. A node holds the bounding boxes of 16 tiles,
and a top node those of 16 nodes. A search skips the boxes that are out of its reach, and leaves a tile as soon as
the columns read so far put all its points out of reach. The points that remain are measured in float64.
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
# The rows of a tile: each point's tag (NaN in a free lane), its inverse weight, and then its coordinates.
TAG, INVERSE, COORDINATES = 0, 1, 2
# A tag is a whole number stored in the bits of a normal float32, as positive floats are ordered as their bits are.
FIRST_TAG = 1 << 23
POINT_IN_SLOT, SLOT_OF_POINT = 0, 1
LARGEST = 1e15  # Coordinates are clamped to this so that their squares add up safely. That only shortens distances.
ERROR_PER_LENGTH = 2.0**-22
_COLUMNS_PER_CHECK = 16

# A query's state: its best total so far, the rounding error of its coordinates, its inverse weight, and its reach.
# The reach is the greatest float32 total that may still win: _NEAR + _FAR × the other point's inverse weight.
BEST, _ERROR, _INVERSE, _NEAR, _FAR = range(5)
STATE_SIZE = 5


class KdTree(NamedTuple):
    points: HostArray  # (N, d) float64.
    aligned: HostArray  # (N, width + 1) float64: the points centred, rotated and times `scale`; then their weights.
    tiles: HostArray  # (tiles, COORDINATES + width, LANES) float32.
    boxes: HostArray  # (nodes + top nodes, 2, rows, LANES) float32: the least and greatest of a tile's first rows.
    slots: HostArray  # (2, N): the point in each slot, and the slot of each point.
    scale: float
    n_nodes: int
    is_weighted: bool


@helper
def _inverse_weight(tree: KdTree, point: int) -> float:
    return 0.5 / tree.aligned[point, -1] if tree.is_weighted else 0.0


@helper
def _put(tree: KdTree, point: int, slot: int, tag: int) -> None:
    """Write a point into its lane, and widen the boxes round it."""
    tile, lane, boxes = tree.tiles[slot // LANES], slot % LANES, tree.boxes
    tree.slots[POINT_IN_SLOT, slot] = point
    tree.slots[SLOT_OF_POINT, point] = slot
    tile[TAG, lane] = np.int32(FIRST_TAG + tag).view(np.float32)
    tile[INVERSE, lane] = maximum(_inverse_weight(tree, point), 1e-30)
    for j in range(tile.shape[0] - COORDINATES):
        store(minimum(maximum(tree.aligned[point, j], -LARGEST), LARGEST), tile, (COORDINATES + j) * LANES + lane)
    for box, side in (
        (slot // LANES**2, slot // LANES % LANES),
        (tree.n_nodes + slot // LANES**3, slot // LANES**2 % LANES),
    ):
        for j in range(boxes.shape[2]):
            boxes[box, 0, j, side] = minimum(tile[j, lane], boxes[box, 0, j, side])
            boxes[box, 1, j, side] = maximum(tile[j, lane], boxes[box, 1, j, side])


@kernel
def fill(tree: KdTree, points: HostArray, tags: HostArray) -> None:
    for slot, point in enumerate(points):
        _put(tree, point, slot, tags[point])


@kernel
def move(tree: KdTree, point: int, target: int, fraction: float, tag: int) -> None:
    weight = tree.aligned[point, -1]
    for table in (tree.points, tree.aligned):
        start, end = table[point], table[target]
        for j in range(start.size):
            start[j] += (end[j] - start[j]) * fraction
    tree.aligned[point, -1] = weight
    _put(tree, point, np.intp(tree.slots[SLOT_OF_POINT, point]), tag)


@kernel
def move_all(
    tree: KdTree, points: HostArray, targets: HostArray, fractions: HostArray, tags: HostArray, first_tag: int
) -> None:
    """The points get consecutive tags, which are also written to `tags`."""
    for item, point in enumerate(points):
        tags[point] = first_tag + item
        move(tree, point, targets[item], fractions[item], first_tag + item)


@kernel
def remove(tree: KdTree, points: HostArray, is_present: HostArray) -> None:
    for point in points:
        slot = tree.slots[SLOT_OF_POINT, point]
        tree.tiles[slot // LANES, TAG, slot % LANES] = np.nan
        is_present[point] = False


@helper
def _set_best(formula: Formula, tree: KdTree, state: HostArray, best: float) -> None:
    """Record the best total so far, and set the reach within which another point may still beat it.

    A point's float32 error is proportional to its length, and a point within reach is longer than the query by at
    most that reach. So the query's own error and a relative margin cover both.
    """
    state[BEST] = best
    own = state[_INVERSE]
    least = best * own if tree.is_weighted else best  # With weights, this is the reach to an infinitely heavy point.
    reach = root(formula, least) * tree.scale + state[_ERROR]
    reach = (reach * reach if degree(formula) == 2 else reach) * (1 + (tree.tiles.shape[1] + 16) * 2.0**-23) + 1e-36
    state[_NEAR] = reach if best > 0 else -1.0
    state[_FAR] = reach / own + 1e-36 if tree.is_weighted and best > 0 else 0.0


@helper
def _reach(state: HostArray, inverses: Any) -> Any:
    return inverses * state[_FAR] + state[_NEAR]


@helper
def box_totals(formula: Formula, boxes: HostArray, box: int, probe: HostArray) -> Any:
    """The float32 totals from a query to each of a node's 16 boxes."""
    zero, rows = zeros(boxes), boxes.shape[2]
    low, high, total = 2 * box * rows * LANES, (2 * box + 1) * rows * LANES, zero
    for j in range(COORDINATES, rows):
        x = value_at(probe, j)
        edge = minimum(
            maximum(load(zero, boxes, low + j * LANES, LANES), x), load(zero, boxes, high + j * LANES, LANES)
        )
        total = add_term(formula, total, edge, x)
    return total


@helper
def tile_totals(formula: Formula, tiles: HostArray, tile: int, probe: HostArray, reach: Any) -> Any:
    """The float32 totals from a query to a tile's points. It stops adding once all are out of reach."""
    zero, rows = zeros(tiles), tiles.shape[1]
    start = tile * rows * LANES
    a = b = c = e = total = zero
    for first in range(COORDINATES, rows, _COLUMNS_PER_CHECK):
        for j in range(first, min(first + _COLUMNS_PER_CHECK, rows), 4):
            at = start + j * LANES
            a = add_term(formula, a, load(zero, tiles, at, LANES), value_at(probe, j))
            b = add_term(formula, b, load(zero, tiles, at + LANES, LANES), value_at(probe, j + 1))
            c = add_term(formula, c, load(zero, tiles, at + 2 * LANES, LANES), value_at(probe, j + 2))
            e = add_term(formula, e, load(zero, tiles, at + 3 * LANES, LANES), value_at(probe, j + 3))
        total = combine(formula, combine(formula, a, b), combine(formula, c, e))
        if not lanes_not_above(total, reach):
            break
    return total


@helper
def fill_probe(formula: Formula, aligned: HostArray, row: int, probe: HostArray) -> float:
    """Write a query's float32 coordinates, and return a bound on their rounding error."""
    length = 0.0
    for j in range(probe.size - COORDINATES):
        value = aligned[row, j]
        probe[COORDINATES + j] = minimum(maximum(value, -LARGEST), LARGEST)
        length += value * value if degree(formula) == 2 else abs(value)
    return root(formula, length) * ERROR_PER_LENGTH


@helper
def _boxes_in_reach(formula: Formula, tree: KdTree, box: int, probe: HostArray, state: HostArray) -> int:
    """One bit for each of a node's 16 boxes that the query must look into.

    `probe` holds the lowest and the highest tag that the query skips, and then its coordinates.
    """
    boxes, zero, rows = tree.boxes, zeros(tree.boxes), tree.boxes.shape[2]
    low, high = 2 * box * rows * LANES, (2 * box + 1) * rows * LANES
    total = box_totals(formula, boxes, box, probe)
    reach = _reach(state, load(zero, boxes, high + INVERSE * LANES, LANES))
    reach = if_less(
        load(zero, boxes, low, LANES), probe[0], reach, if_less(probe[1], load(zero, boxes, high, LANES), reach, -1)
    )
    return lanes_not_above(total, reach)


@helper
def _search_tile(formula: Formula, tree: KdTree, tile: int, query: int, probe: HostArray, state: HostArray) -> int:
    """A nearer neighbour than the best so far, or −1."""
    tiles, zero, rows = tree.tiles, zeros(tree.tiles), tree.tiles.shape[1]
    start = tile * rows * LANES
    tags, inverses = load(zero, tiles, start, LANES), load(zero, tiles, start + INVERSE * LANES, LANES)
    reach = _reach(state, inverses)
    reach = if_less(tags, probe[0], reach, if_less(probe[1], tags, reach, -1))
    total = tile_totals(formula, tiles, tile, probe, reach)
    found, bits = -1, lanes_not_above(total, reach)
    while bits:
        other = value_at(tree.slots, tile * LANES + lowest_bit(bits))
        bits &= bits - 1
        exact = exact_total(formula, tree.points, query, tree.points, other)
        if tree.is_weighted:
            exact /= state[_INVERSE] + _inverse_weight(tree, other)
        if exact < state[BEST]:
            found = other
            _set_best(formula, tree, state, exact)
            bits &= lanes_not_above(total, _reach(state, inverses))
    return found


@helper
def _search_node(
    formula: Formula, tree: KdTree, node: int, query: int, probe: HostArray, state: HostArray, found: int
) -> int:
    bits, home = _boxes_in_reach(formula, tree, node, probe, state), tree.slots[SLOT_OF_POINT, query] // LANES
    if node == home // LANES:
        bits &= ~(1 << home % LANES)
    while bits:
        tile = node * LANES + lowest_bit(bits)
        bits &= bits - 1
        nearer = _search_tile(formula, tree, tile, query, probe, state)
        found = found if nearer < 0 else nearer
    return found


@helper
def _start_query(
    formula: Formula, tree: KdTree, query: int, only_older: bool, limit: float, probe: HostArray, state: HostArray
) -> None:
    slot = tree.slots[SLOT_OF_POINT, query]
    probe[0] = tree.tiles[slot // LANES, TAG, slot % LANES]
    probe[1] = np.inf if only_older else probe[0]
    state[_ERROR] = fill_probe(formula, tree.aligned, query, probe)
    state[_INVERSE] = _inverse_weight(tree, query)
    _set_best(formula, tree, state, limit)


@kernel
def search(
    formula: Formula,
    tree: KdTree,
    only_older: bool,
    queries: HostArray,
    neighbors: HostArray,
    distances: HostArray,
    probes: HostArray,
    states: HostArray,
    nodes: HostArray,
) -> None:
    """Write each query's neighbour and distance. On entry, `distances` holds the totals to beat.

    Each query first searches its own tile and node. Then all go through the other nodes together, so that a node
    is loaded into the cache once. `probes`, `states` and `nodes` are working space.
    """
    for item, query in enumerate(queries):
        probe, state, slot = probes[item], states[item], np.intp(tree.slots[SLOT_OF_POINT, query])
        _start_query(formula, tree, query, only_older, distances[item], probe, state)
        found = _search_tile(formula, tree, slot // LANES, query, probe, state)
        neighbors[item] = _search_node(formula, tree, slot // LANES**2, query, probe, state, found)
    n_tops, home = tree.boxes.shape[0] - tree.n_nodes, tree.slots[SLOT_OF_POINT, queries[0]] // LANES**2
    for turn in range(n_tops):
        top, wanted = (home // LANES + turn) % n_tops, 0
        for item, query in enumerate(queries):
            bits = _boxes_in_reach(formula, tree, tree.n_nodes + top, probes[item], states[item])
            own = tree.slots[SLOT_OF_POINT, query] // LANES**2
            nodes[item] = bits & ~(1 << own % LANES) if own // LANES == top else bits
            wanted |= nodes[item]
        for step in range(LANES if wanted else 0):
            side = step ^ home % LANES  # In k-d order, this visits the nearest nodes first.
            for item in range(queries.size if wanted >> side & 1 else 0):
                if nodes[item] >> side & 1:
                    neighbors[item] = _search_node(
                        formula, tree, top * LANES + side, queries[item], probes[item], states[item], neighbors[item]
                    )
    for item in range(queries.size):
        distances[item] = finish(formula, states[item, BEST])
