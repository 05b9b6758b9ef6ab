"""Making a distance ready for some rows."""

from functools import reduce
from operator import add

from xpcluster.backend.arrays import Array, as_float64, block_rows, spans, to_host
from xpcluster.distances import Distance
from xpcluster.distances.built_in import BuiltIn
from xpcluster.distances.formulas import Squares
from xpcluster.distances.precomputed import Precomputed
from xpcluster.engine.protocols.statistics import Moments
from xpcluster.rows.base import Rows
from xpcluster.rows.block import Block
from xpcluster.runtime.workload import Workload

_BYTES_PER_TRANSFORMED_VALUE = 10  # In float64, and the screen's float16 copy.


def workload(distance: Distance, operations: float, bytes_per_value: float = 0, bytes_per_row: float = 0) -> Workload:
    """A job that measures by `distance`. Memory for the transformed rows is added to the bytes given."""
    if distance.formula is None:  # A user's function may be written for one array library, so the rows stay in it.
        return Workload(in_own_library=True)
    width = distance.transform.width if distance.transform is not None else int(distance.needs_covariance)
    per_value = bytes_per_value + _BYTES_PER_TRANSFORMED_VALUE * width
    in_float64 = not isinstance(distance.formula, Squares)
    return Workload(operations, lambda n, d: n * (d * per_value + bytes_per_row), in_float64)


def require_suited(rows: Rows, distance: Distance, name: str = "X") -> Moments:
    """Checks that the rows are finite and that the distance is defined on them. Returns their moments."""
    return rows.reduce(lambda block: _checked_moments(block, distance, name), Moments.merge)


def fitted_distance(rows: Rows, distance: Distance) -> Distance:
    """Checks the rows, and returns the distance with what it must learn from them."""
    moments = require_suited(rows, distance)
    if not isinstance(distance, BuiltIn) or distance.name != "mahalanobis":
        return distance
    if distance.needs_covariance:
        distance = _with_covariance(rows, distance, moments.mean)
    return distance.for_spread((to_host(moments.scatter) / moments.weight) ** 0.5)


def _with_covariance(rows: Rows, distance: BuiltIn, mean: Array) -> BuiltIn:
    def scatter(block: Block) -> Array:
        def part(span: slice) -> Array:
            gaps = (as_float64(block.values[span, :]) - block.place.put(mean)).T
            return block.engine.gram(gaps if block.weights is None else gaps * block.weights[span] ** 0.5)

        return reduce(add, map(part, spans(block.n_rows, 4 * block_rows(block.values, mean.shape[0]))))

    weight = rows.total_weight()
    covariance = to_host(rows.reduce(scatter, add)) / (weight - 1 if weight > 1 else weight)
    with rows.engine.steady_algebra():
        return distance.with_covariance(to_host(mean), covariance)


def transformed_rows(rows: Rows, distance: Distance) -> Rows:
    if distance.transform is None and not isinstance(distance, Precomputed):
        return rows
    return rows.with_values(lambda block: block.engine.transformed(distance, block.values))


def checked_transform(block: Block, distance: Distance) -> Array:
    """Checks a block of new rows, and transforms it for a fitted distance."""
    _checked_moments(block, distance, "X")
    return block.engine.transformed(distance, block.values)


def _checked_moments(block: Block, distance: Distance, name: str) -> Moments:
    moments = block.engine.moments(block.values, block.weights)
    distance.require_defined(block.values, name, block.start)
    return moments
