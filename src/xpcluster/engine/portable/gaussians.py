"""What the Bhattacharyya distance needs of pairs of normal distributions."""

from xpcluster.backend.arrays import Array, block_rows, namespace, spans


def separations(means: Array, covariances: Array, one: int, others: Array) -> tuple[Array, Array]:
    xp, squares, logarithms = namespace(means), [], []
    for span in spans(others.shape[0], block_rows(means, 4 * means.shape[1] ** (covariances.ndim - 1))):
        gaps = xp.take(means, others[span], axis=0) - means[one, :]
        pooled = (xp.take(covariances, others[span], axis=0) + covariances[one, ...]) * 0.5
        if covariances.ndim == 2:
            squares.append(xp.sum(gaps * gaps / pooled, axis=1))
            logarithms.append(xp.sum(xp.log(pooled), axis=1))
        else:
            squares.append(xp.sum(gaps * xp.linalg.solve(pooled, gaps[:, :, None])[:, :, 0], axis=1))
            logarithms.append(xp.linalg.slogdet(pooled)[1])
    return xp.concat(squares), xp.concat(logarithms)
