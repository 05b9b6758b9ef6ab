"""The parameters that a run of expectation-maximisation starts from."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, block_rows, spans, to_host
from xpcluster.engine.protocols.mixtures import Gaussians, WeightedMoments
from xpcluster.kmeans.fitting import fit_kmeans
from xpcluster.kmeans.lloyd import Stopping
from xpcluster.mixture.em import run_em
from xpcluster.mixture.maximization import Maximizer
from xpcluster.mixture.parameters import Mixture
from xpcluster.rows import Block
from xpcluster.runtime.progress import Progress

# For each value of `init_params` that draws centres: how they are drawn, and the iterations of k-means that follow.
_CENTER_STARTS = {"kmeans": ("k-means++", 100), "k-means++": ("k-means++", 0), "random_from_data": ("random", 0)}
START_METHODS = (*_CENTER_STARTS, "random")

_WIDEST_SCALED_COLUMN = 1e12  # Scaled rows must still fit in float32.


def random_start(maximizer: Maximizer, k: int, method: str, number: int, rng: np.random.Generator) -> Mixture:
    """The start with this number, counted from 0. The first two also search for a better optimum of k-means.

    K-means runs on scaled columns, so that their units do not matter. Starts alternate between two scalings.
    """
    if method == "random":
        return _from_random_shares(maximizer, k, rng)
    init, max_iter = _CENTER_STARTS[method]
    shift, factor = maximizer.scales.median, _column_factors(maximizer, robust=number % 2 == 1)
    scaled = maximizer.rows.with_values(
        lambda block: block.engine.standardize(block.values, block.place.put(shift), block.place.put(factor))
    )
    refine = number < 2 and max_iter > 0
    centers = fit_kmeans(scaled, k, init, 1, refine, Stopping(max_iter, 1e-4), rng, Progress()).centers
    return start_from_centers(maximizer, to_host(centers) / factor + shift, factor)


def start_from_centers(maximizer: Maximizer, centers: HostArray, factor: HostArray | None = None) -> Mixture:
    """Each component is fitted to the rows that are nearest to its centre, once columns are multiplied by `factor`."""
    factor = _column_factors(maximizer, robust=True) if factor is None else factor
    nearness = Gaussians(centers, np.tile(factor, (len(centers), 1)), np.zeros(len(centers)))
    about = maximizer.about(centers)
    moments = maximizer.rows.reduce(partial(_nearest_moments, nearness, about), WeightedMoments.merge)
    return maximizer.update(about, moments).mixture


def relocated(maximizer: Maximizer, mixture: Mixture, rng: np.random.Generator) -> Mixture:
    """The mixture without one random component, and with another one split in two."""
    k = len(mixture.weights)
    kept = mixture.take(np.delete(np.arange(k), rng.integers(k)))
    kept = run_em(maximizer, kept._replace(weights=kept.weights / kept.weights.sum()), max_iter=1).mixture
    donor = rng.choice(k - 1, p=kept.weights)
    grown = kept.take(np.append(np.arange(k - 1), donor))
    step = 0.5 * (kept.draw(np.array([donor]), rng)[0] - kept.means[donor])
    grown.means[donor] -= step
    grown.means[-1] += step
    grown.weights[[donor, -1]] /= 2
    return grown


def _column_factors(maximizer: Maximizer, robust: bool) -> HostArray:
    """The robust scaling gives more say to columns with gaps between their readings."""
    scales = maximizer.scales
    if maximizer.covariance_type == "spherical":  # This model itself takes the columns' units as they are.
        return np.full(len(scales.mean), 1 / scales.deviation.max())
    factor = 1 / (scales.spread if robust else scales.deviation)
    return factor / max((factor * scales.deviation).max() / _WIDEST_SCALED_COLUMN, 1)


def _nearest_moments(nearness: Gaussians, about: Gaussians, block: Block) -> WeightedMoments:
    def shares_of(span: slice) -> Array:
        labels = block.place.xp.argmax(block.engine.log_densities(block.values[span, :], nearness), axis=1)
        return as_float64(labels[:, None] == block.place.arange(len(about.constants)))

    return _moments_for(shares_of, about, block)


def _from_random_shares(maximizer: Maximizer, k: int, rng: np.random.Generator) -> Mixture:
    about, seed = maximizer.about(np.tile(maximizer.scales.mean, (k, 1))), int(rng.integers(2**63))

    def moments(block: Block) -> WeightedMoments:
        # The stream is advanced to the block's first row, so the draws do not depend on how rows are cut into blocks.
        draws = np.random.Generator(np.random.PCG64(seed).advance(block.start * k))

        def shares_of(span: slice) -> Array:
            shares = draws.random((span.stop - span.start, k))
            return block.place.put(shares / shares.sum(axis=1)[:, None])

        return _moments_for(shares_of, about, block)

    return maximizer.update(about, maximizer.rows.reduce(moments, WeightedMoments.merge)).mixture


def _moments_for(shares_of: Callable[[slice], Array], about: Gaussians, block: Block) -> WeightedMoments:
    """`shares_of` gives the shares of a span of the block's rows. It is called for one span after another."""

    def part(span: slice) -> WeightedMoments:
        weights = None if block.weights is None else block.weights[span]
        return block.engine.weighted_moments(block.values[span, :], weights, shares_of(span), about)

    return reduce(WeightedMoments.merge, map(part, spans(block.n_rows, block_rows(block.values, len(about.constants)))))
