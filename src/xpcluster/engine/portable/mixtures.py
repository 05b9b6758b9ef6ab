"""Gaussian densities and weighted moments, by float64 matrix products on bounded blocks of rows."""

from collections.abc import Iterator
from functools import reduce
from operator import add

from xpcluster.backend.arrays import Array, Place, as_float64, block_rows, namespace, spans
from xpcluster.backend.transfer import fetch, send
from xpcluster.engine.portable.steady import with_steady_products
from xpcluster.engine.protocols.mixtures import Densities, Gaussians, TiedGaussians, WeightedMoments


class PortableMixtures:
    @with_steady_products
    def log_densities(self, X: Array, densities: Densities) -> Array:
        place = Place.of(X)
        densities = _sent(place, densities)
        result = place.empty((X.shape[0], densities.constants.shape[0]), place.xp.float64)
        for span, gaps in _gaps(X, densities):
            scores = _scores(gaps, densities)
            if isinstance(densities, TiedGaussians):
                scores -= 0.5 * _squared_lengths(gaps @ densities.factor)
            result[span, :] = scores.T
        return result

    @with_steady_products
    def weighted_moments(self, X: Array, weights: Array | None, shares: Array, densities: Densities) -> WeightedMoments:
        densities = _sent(Place.of(X), densities)
        shares = shares if weights is None else shares * weights[:, None]
        parts = (_moments(gaps, shares[span, :].T, densities) for span, gaps in _gaps(X, densities))
        totals, sums, squares = fetch(*reduce(_added, parts))
        return WeightedMoments(totals, sums, squares)

    @with_steady_products
    def mixture_moments(self, X: Array, weights: Array | None, densities: Densities) -> WeightedMoments:
        xp, densities = namespace(X), _sent(Place.of(X), densities)

        def block_moments(span: slice, gaps: Array) -> list[Array]:
            shares, log_likelihoods = normalized(_scores(gaps, densities), axis=0)
            if weights is not None:
                shares *= weights[span]
                log_likelihoods *= weights[span]
            return [*_moments(gaps, shares, densities), xp.sum(log_likelihoods)]

        totals, sums, squares, log_likelihood = fetch(
            *reduce(_added, (block_moments(*block) for block in _gaps(X, densities)))
        )
        return WeightedMoments(totals, sums, squares, float(log_likelihood))


def normalized(log_densities: Array, axis: int) -> tuple[Array, Array]:
    """The densities as shares that add up to 1 along `axis`, and the logarithm of their sum."""
    xp = namespace(log_densities)
    greatest = xp.max(log_densities, axis=axis, keepdims=True)
    shares = xp.exp(log_densities - greatest)
    totals = xp.sum(shares, axis=axis, keepdims=True)
    shares /= totals
    return shares, xp.reshape(greatest + xp.log(totals), (-1,))


def _sent(place: Place, densities: Densities) -> Densities:
    if place.is_host:
        return densities
    vectors = send(place, *(array.reshape(-1) for array in densities))
    return type(densities)(*map(place.xp.reshape, vectors, (array.shape for array in densities)))


def _gaps(X: Array, densities: Densities) -> Iterator[tuple[slice, Array]]:
    """Blocks of n rows less each centre, of shape (K, n, d), or less the one origin, of shape (n, d).

    Subtracting before any product is what keeps a narrow component far from the origin exact.
    """
    k, d = densities.constants.shape[0], X.shape[1]
    if isinstance(densities, Gaussians):
        centers, values_per_row = densities.centers[:, None, :], k * (d + 2)
    else:
        centers, values_per_row = densities.origin, d + 2 * k
    for span in spans(X.shape[0], block_rows(X, values_per_row)):
        yield span, as_float64(X[span, :]) - centers


def _scores(gaps: Array, densities: Densities) -> Array:
    """The log-densities, of shape (K, n), without the term that tied components have in common."""
    constants = densities.constants[:, None]
    if isinstance(densities, TiedGaussians):
        return constants + densities.slopes @ gaps.T
    if densities.factors.ndim == 3:
        return constants - 0.5 * _squared_lengths(gaps @ densities.factors)
    precisions = densities.factors * densities.factors
    return constants - 0.5 * ((gaps * gaps) @ precisions[:, :, None])[:, :, 0]


def _squared_lengths(vectors: Array) -> Array:
    """It overwrites its argument."""
    vectors *= vectors
    return namespace(vectors).sum(vectors, axis=-1)


def _moments(gaps: Array, shares: Array, densities: Densities) -> list[Array]:
    """`shares` has shape (K, n)."""
    xp = namespace(gaps)
    totals = xp.sum(shares, axis=1)
    if isinstance(densities, TiedGaussians):
        return [totals, shares @ gaps, totals[:0]]
    sums = (shares[:, None, :] @ gaps)[:, 0, :]
    if densities.factors.ndim == 2:
        return [totals, sums, (shares[:, None, :] @ (gaps * gaps))[:, 0, :]]
    return [totals, sums, xp.permute_dims(gaps * shares[:, :, None], (0, 2, 1)) @ gaps]


def _added(first: list[Array], second: list[Array]) -> list[Array]:
    return list(map(add, first, second))
