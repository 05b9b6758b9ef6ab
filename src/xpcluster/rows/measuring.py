"""Making a distance ready for some rows."""

from functools import reduce
from operator import add

from xpcluster.backend.arrays import Array, as_float64, block_rows, spans, to_host
from xpcluster.distances import Distance
from xpcluster.distances.built_in import BuiltIn
from xpcluster.distances.precomputed import Precomputed
from xpcluster.engine.protocol import Moments
from xpcluster.rows.base import Rows
from xpcluster.rows.block import Block


def require_suited(rows: Rows, distance: Distance, name: str = "X") -> Array:
    """Checks that the rows are finite and that the distance is defined on them. Returns their mean."""
    return rows.reduce(lambda block: _checked_moments(block, distance, name), Moments.merge).mean


def fitted_distance(rows: Rows, distance: Distance) -> Distance:
    """The distance, with what it must learn from the rows, which are checked."""
    mean = require_suited(rows, distance)
    if not (isinstance(distance, BuiltIn) and distance.needs_covariance):
        return distance

    def scatter(block: Block) -> Array:
        def part(span: slice) -> Array:
            gaps = (as_float64(block.values[span, :]) - block.place.put(mean)).T
            return block.engine.gram(gaps if block.weights is None else gaps * block.weights[span] ** 0.5)

        return reduce(add, map(part, spans(block.n_rows, 4 * block_rows(block.values, mean.shape[0]))))

    weight = rows.total_weight()
    covariance = to_host(rows.reduce(scatter, add)) / (weight - 1 if weight > 1 else weight)
    with rows.engine.steady_algebra():
        return distance.with_covariance(to_host(mean), covariance)


def images(rows: Rows, distance: Distance) -> Rows:
    if distance.transform is None and not isinstance(distance, Precomputed):
        return rows
    return rows.with_values(lambda block: block.engine.images(distance, block.values))


def checked_images(block: Block, distance: Distance) -> Array:
    """For new rows and a fitted distance."""
    _checked_moments(block, distance, "X")
    return block.engine.images(distance, block.values)


def _checked_moments(block: Block, distance: Distance, name: str) -> Moments:
    moments = block.engine.moments(block.values, block.weights)
    distance.require_defined(block.values, name, block.start)
    return moments
