"""One walk through the k-d tree of `index.py` that finds the k nearest points, or lists or weighs those in a radius.

The walk skips a point or a box if it is out of reach in float32, lies wholly in the query's group, or has too great
a core distance. Whatever remains is measured in float64, except points that are surely inside when weighing.
"""

from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.distances.formulas import Formula
from xpcluster.engine.cpu.kernels.distances import exact_total
from xpcluster.engine.cpu.kernels.formulas import degree, finish, norm_at
from xpcluster.engine.cpu.kernels.index import (
    ERROR_PER_LENGTH,
    LANES,
    LARGEST,
    KdTree,
    box_totals,
    fill_probe,
    tile_totals,
)
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.cpu.kernels.vectors import (
    greatest_lane,
    if_less,
    lanes_not_above,
    load,
    lowest_bit,
    value_at,
    zeros,
)

NEAREST, LIST, WEIGH = range(3)  # The kinds of search.
LEAST_GROUP, GREATEST_GROUP, LEAST_CORE = range(3)  # The rows of a filter.

# A query's state. LIMIT is the greatest max(distance, FLOOR, core) that may still count, and WEIGHT is its sum so
# far. _REACH is the greatest float32 total that may count, and up to _INSIDE a total is surely within the limit.
LIMIT, FLOOR, WEIGHT, _ERROR, _REACH, _INSIDE = range(6)
STATE_SIZE = 6
# The first entries of a probe, before its coordinates: the query's group as a tag, and its limit in float32.
GROUP, _ROUNDED_LIMIT = 0, 1
NOBODY = np.iinfo(np.intp).max  # It fills the places of neighbours not yet found, and so loses every tie.


class Targets(NamedTuple):
    """What a search needs to know of the indexed points."""

    tile_filters: HostArray  # (tiles, 3, LANES) float32. Groups are tags, and are NaN for points that never count.
    box_filters: HostArray  # The same for the tree's boxes.
    values: HostArray  # Each slot's core distance, or its weight for WEIGH.


class Batch(NamedTuple):
    """Queries that lie close together, and their results."""

    points: HostArray  # These two are as in the tree, and may hold other rows too.
    aligned: HostArray
    rows: HostArray  # Each query's row in those.
    homes: HostArray  # The tile at which each query starts.
    probes: HostArray
    states: HostArray
    nodes: HostArray  # Working space.
    # For NEAREST, these two have a row for each query: a heap with the worst on top, which is sorted at the end.
    # For LIST, they have one row, and a pair is stored as neighbour × queries + the query's position.
    neighbors: HostArray
    distances: HostArray


@kernel
def find_homes(formula: Formula, tree: KdTree, aligned: HostArray, probe: HostArray, homes: HostArray) -> None:
    """For each new point, the nearest tile of the nearest node. Any tile would give the same neighbours."""
    for row in range(homes.size):
        fill_probe(formula, aligned, row, probe)
        node, least = 0, np.inf
        for top in range(tree.boxes.shape[0] - tree.n_nodes):
            side, total = _nearest_side(box_totals(formula, tree.boxes, tree.n_nodes + top, probe))
            if total < least:
                node, least = min(top * LANES + side, tree.n_nodes - 1), total
        side, _ = _nearest_side(box_totals(formula, tree.boxes, node, probe))
        homes[row] = min(node * LANES + side, len(tree.tiles) - 1)


@helper
def _nearest_side(totals: Any) -> tuple[int, float]:
    least = -greatest_lane(totals * -1.0)
    return lowest_bit(lanes_not_above(totals, least)), least


@helper
def _total_at(formula: Formula, norm: float) -> float:
    return norm * norm if degree(formula) == 2 else norm


@helper
def _margin(tree: KdTree) -> float:
    return (tree.tiles.shape[1] + 16) * 2.0**-23


@helper
def _set_reach(formula: Formula, tree: KdTree, state: HostArray, distance: float) -> None:
    """The error bound is that of `index.py`."""
    reach = norm_at(formula, distance) * tree.scale + state[_ERROR]
    state[_REACH] = _total_at(formula, reach) * (1 + _margin(tree)) + 1e-36


@helper
def _start(formula: Formula, tree: KdTree, batch: Batch, item: int) -> None:
    probe, state = batch.probes[item], batch.states[item]
    state[_ERROR] = error = fill_probe(formula, batch.aligned, batch.rows[item], probe)
    probe[_ROUNDED_LIMIT] = state[LIMIT]
    _set_reach(formula, tree, state, state[LIMIT])
    # A clamped point seems nearer than it is, so nothing is sure near the clamp.
    inside = min(norm_at(formula, state[LIMIT]) * tree.scale, LARGEST / 4 - error / ERROR_PER_LENGTH) - error
    state[_INSIDE] = _total_at(formula, inside) * (1 - _margin(tree)) - 1e-36 if inside > 0 else -1.0
    if not state[FLOOR] <= state[LIMIT] or state[FLOOR] == np.inf:
        state[_REACH] = -1.0


@helper
def _allowed(filters: HostArray, row: int, probe: HostArray) -> int:
    """One bit for each of 16 points or boxes whose group and core distance let it count."""
    zero, start, group = zeros(filters), row * 3 * LANES, value_at(probe, GROUP)
    least = load(zero, filters, start + LEAST_GROUP * LANES, LANES)
    greatest = load(zero, filters, start + GREATEST_GROUP * LANES, LANES)
    limit = value_at(probe, _ROUNDED_LIMIT)
    limits = if_less(least, group, limit, if_less(group, greatest, limit, -1))
    return lanes_not_above(load(zero, filters, start + LEAST_CORE * LANES, LANES), limits)


@helper
def _is_before(distance: float, neighbor: int, other_distance: float, other_neighbor: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (neighbor < other_neighbor))


@helper
def _replace_top(neighbors: HostArray, distances: HostArray, size: int, neighbor: int, distance: float) -> None:
    at, child = np.uintp(0), np.uintp(1)
    while child < np.uintp(size):
        other = min(child + np.uintp(1), np.uintp(size - 1))
        child = other if _is_before(distances[child], neighbors[child], distances[other], neighbors[other]) else child
        if not _is_before(distance, neighbor, distances[child], neighbors[child]):
            break
        neighbors[at], distances[at] = neighbors[child], distances[child]
        at, child = child, child + child + np.uintp(1)
    neighbors[at], distances[at] = neighbor, distance


@helper
def _offer(formula: Formula, tree: KdTree, batch: Batch, item: int, other: int, distance: float, core: float) -> None:
    """Keep a point if it beats the query's worst. Core distances are 0 unless just one neighbour is wanted."""
    neighbors, distances, state = batch.neighbors[item], batch.distances[item], batch.states[item]
    value = max(distance, state[FLOOR], core)
    if value < state[LIMIT] or (value == state[LIMIT] and _is_before(distance, other, distances[0], neighbors[0])):
        _replace_top(neighbors, distances, neighbors.size, other, distance)
        if neighbors[0] != NOBODY:
            state[LIMIT] = limit = max(distances[0], value)
            batch.probes[item, _ROUNDED_LIMIT] = limit
            # Nothing is below the floor, so from there on only a shorter plain distance can win.
            _set_reach(formula, tree, state, distances[0] if limit == state[FLOOR] else limit)


@helper
def _search_node(
    formula: Formula, tree: KdTree, targets: Targets, batch: Batch, kind: int, enough: float, item: int, node: int,
    n_listed: int,
) -> int:  # fmt: skip
    """Returns the number of pairs listed so far."""
    probe, state, home = batch.probes[item], batch.states[item], batch.homes[item]
    to_boxes = box_totals(formula, tree.boxes, node, probe)
    sides = lanes_not_above(to_boxes, state[_REACH]) & _allowed(targets.box_filters, node, probe)
    first = 1 << home % LANES if home // LANES == node else 0
    while sides:
        side = lowest_bit(first if sides & first else sides)
        sides &= ~(1 << side)
        tile = node * LANES + side
        totals = tile_totals(formula, tree.tiles, tile, probe, state[_REACH])
        lanes = lanes_not_above(totals, state[_REACH])
        if not lanes:
            continue
        lanes &= _allowed(targets.tile_filters, tile, probe)
        if kind == WEIGH:
            inside = lanes & ~lanes_not_above(state[_INSIDE], totals)
            lanes &= ~inside
            weight = 0.0
            while inside:
                weight += value_at(targets.values, tile * LANES + lowest_bit(inside))
                inside &= inside - 1
            state[WEIGHT] += weight
        while lanes:
            slot = tile * LANES + lowest_bit(lanes)
            other, value = value_at(tree.slots, slot), value_at(targets.values, slot)
            distance = finish(formula, exact_total(formula, batch.points, batch.rows[item], tree.points, other))
            if kind == NEAREST:
                _offer(formula, tree, batch, item, other, distance, value)
            elif distance <= state[LIMIT] and kind == WEIGH:
                state[WEIGHT] += value
            elif distance <= state[LIMIT]:
                if n_listed < batch.neighbors.size:
                    batch.neighbors[0, n_listed] = other * batch.rows.size + item
                    batch.distances[0, n_listed] = distance
                n_listed += 1
            lanes &= (lanes - 1) & lanes_not_above(totals, state[_REACH])
        if state[WEIGHT] >= enough:
            state[_REACH] = -1.0
        sides &= lanes_not_above(to_boxes, state[_REACH])
    return n_listed


@kernel
def search(formula: Formula, tree: KdTree, targets: Targets, batch: Batch, kind: int, enough: float) -> int:
    """Returns the number of pairs for LIST. Those that do not fit the batch's arrays are only counted.

    Each query first searches its own node. Then all go through the other nodes together, so that a node is loaded
    into the cache once. In k-d order, counting with an exclusive or from one's own number visits the nearest first.
    """
    n_queries, n_tops, n_listed = batch.rows.size, tree.boxes.shape[0] - tree.n_nodes, 0
    for item in range(n_queries):
        _start(formula, tree, batch, item)
        node = batch.homes[item] // LANES
        n_listed = _search_node(formula, tree, targets, batch, kind, enough, item, node, n_listed)
    home = batch.homes[n_queries // 2] // LANES
    for turn in range(2 * n_tops):
        top, wanted = turn ^ home // LANES, 0
        for item in range(n_queries if top < n_tops else 0):
            probe, box, own = batch.probes[item], tree.n_nodes + top, batch.homes[item] // LANES
            sides = _allowed(targets.box_filters, box, probe)
            if sides:
                sides &= lanes_not_above(box_totals(formula, tree.boxes, box, probe), batch.states[item, _REACH])
            batch.nodes[item] = sides & ~(1 << own % LANES) if own // LANES == top else sides
            wanted |= batch.nodes[item]
        for step in range(LANES if wanted else 0):
            side = step ^ home % LANES
            for item in range(n_queries if wanted >> side & 1 else 0):
                if batch.nodes[item] >> side & 1:
                    node = top * LANES + side
                    n_listed = _search_node(formula, tree, targets, batch, kind, enough, item, node, n_listed)
    for item in range(n_queries if kind == NEAREST else 0):
        neighbors, distances = batch.neighbors[item], batch.distances[item]
        for last in range(neighbors.size - 1, 0, -1):
            neighbor, distance = neighbors[last], distances[last]
            neighbors[last], distances[last] = neighbors[0], distances[0]
            _replace_top(neighbors, distances, last, neighbor, distance)
    return n_listed
