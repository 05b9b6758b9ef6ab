"""Measuring a block of rows against fitted components."""

from collections.abc import Callable, Iterator

from xpcluster.backend.arrays import Array, block_rows, spans
from xpcluster.backend.checks import require_finite
from xpcluster.engine.portable.mixtures import normalized
from xpcluster.engine.protocols.mixtures import Densities
from xpcluster.rows import Block
from xpcluster.runtime.memory import require_memory


def likeliest_components(densities: Densities, block: Block) -> Array:
    xp = block.place.xp
    return _for_each_row(densities, block, (), xp.int32, lambda scores: xp.argmax(scores, axis=1))


def probabilities(densities: Densities, block: Block) -> Array:
    """Of shape (N, K), in the rows' type."""
    shape = densities.constants.shape
    n_bytes = block.n_rows * shape[0] * block.place.xp.finfo(block.values.dtype).bits // 8
    purpose = f"Holding the probabilities of {shape[0]:,} components for {block.n_rows:,} rows"
    require_memory(block.place, n_bytes, purpose, "Pass the rows in parts, or use predict.")
    return _for_each_row(densities, block, shape, block.values.dtype, lambda scores: normalized(scores, axis=1)[0])


def log_likelihoods(densities: Densities, block: Block) -> Array:
    """Of shape (N, 1), in the rows' type."""
    return _for_each_row(densities, block, (1,), block.values.dtype, lambda scores: normalized(scores, 1)[1][:, None])


def total_log_likelihood(densities: Densities, block: Block) -> float:
    total = 0.0
    for span, scores in _scores(densities, block):
        own = normalized(scores, axis=1)[1]
        total += float(block.place.xp.sum(own if block.weights is None else own * block.weights[span]))
    return total


def checked_log_densities(densities: Densities, block: Block, span: slice) -> Array:
    scores = block.engine.log_densities(block.values[span, :], densities)
    require_finite(float(block.place.xp.sum(scores)))
    return scores


def _scores(densities: Densities, block: Block) -> Iterator[tuple[slice, Array]]:
    for span in spans(block.n_rows, block_rows(block.values, len(densities.constants))):
        yield span, checked_log_densities(densities, block, span)


def _for_each_row(
    densities: Densities, block: Block, shape: tuple[int, ...], dtype: object, function: Callable[[Array], Array]
) -> Array:
    """`function` of the log-densities, a bounded number of rows at a time."""
    result = block.place.empty((block.n_rows, *shape), dtype)
    for span, scores in _scores(densities, block):
        result[span, ...] = block.place.xp.astype(function(scores), dtype, copy=False)
    return result
