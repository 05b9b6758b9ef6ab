"""Squared distances by float64 matrix products, with direct differences wherever those may mislead."""

from xpcluster.backend.arrays import Array, as_float64, block_rows, namespace, spans

_ROUNDING = 2.0**-52


def pairwise(X: Array, centers: Array) -> Array:
    xp = namespace(X)
    tolerance = 1e-7 if X.dtype == xp.float32 else 1e-11
    expanded, blocks = _Expansion(centers), []
    for rows in spans(X.shape[0], block_rows(X, max(centers.shape))):
        squared, error = expanded.estimate(X[rows, :])
        blocks.append(_measure_where(~(error <= tolerance * squared), squared, X[rows, :], centers))
    return xp.concat(blocks)


def nearest_labels(X: Array, centers: Array) -> Array:
    xp = namespace(X)
    expanded, blocks = _Expansion(centers), []
    for rows in spans(X.shape[0], block_rows(X, max(centers.shape))):
        squared, error = expanded.estimate(X[rows, :])
        possible = ~(squared - error > xp.min(squared + error, axis=1, keepdims=True))
        contested = possible & (xp.sum(xp.astype(possible, xp.int32), axis=1, keepdims=True) > 1)
        blocks.append(xp.argmin(_measure_where(contested, squared, X[rows, :], centers), axis=1))
    return xp.astype(xp.concat(blocks), xp.int32)


def own_distances(X: Array, centers: Array, labels: Array) -> Array:
    xp = namespace(X)
    return xp.concat(
        [
            squared_lengths(gaps(X[rows, :], xp.take(centers, labels[rows], axis=0)))
            for rows in spans(X.shape[0], block_rows(X, X.shape[1]))
        ]
    )


def gaps(left: Array, right: Array) -> Array:
    return as_float64(left) - as_float64(right)


def squared_lengths(vectors: Array) -> Array:
    return namespace(vectors).sum(vectors * vectors, axis=1)


class _Expansion:
    """|x − c|² as |x|² − 2x·c + |c|², about an origin among the centres."""

    def __init__(self, centers: Array) -> None:
        xp = namespace(centers)
        some = centers[:: max(1, centers.shape[0] // 5), :]
        self.origin = xp.sort(some, axis=0)[some.shape[0] // 2, :]
        self.centers = gaps(centers, self.origin)
        self.lengths = squared_lengths(self.centers)

    def estimate(self, X: Array) -> tuple[Array, Array]:
        """The distances, and a bound on the error of each."""
        rows = gaps(X, self.origin)
        lengths = squared_lengths(rows)[:, None] + self.lengths
        return lengths - 2 * (rows @ self.centers.T), lengths * ((X.shape[1] + 8) * _ROUNDING)


def _measure_where(doubtful: Array, squared: Array, X: Array, centers: Array) -> Array:
    """`squared`, with its doubtful entries measured by direct differences."""
    xp = namespace(X)
    rows, columns = xp.nonzero(doubtful)
    if rows.shape[0] == 0:
        return squared
    measured = xp.concat(
        [
            squared_lengths(gaps(xp.take(X, rows[pairs], axis=0), xp.take(centers, columns[pairs], axis=0)))
            for pairs in spans(rows.shape[0], block_rows(X, X.shape[1]))
        ]
    )
    # The array API cannot assign by index, so each entry looks its replacement up.
    places = xp.cumulative_sum(xp.astype(xp.reshape(doubtful, (-1,)), xp.int64))
    replacements = xp.take(xp.concat([measured[:1], measured]), places)
    return xp.where(doubtful, xp.reshape(replacements, squared.shape), squared)
