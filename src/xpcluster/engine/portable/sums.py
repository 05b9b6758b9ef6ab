"""Each cluster's sums about its centre."""

from xpcluster.backend.arrays import Array, Place, as_float64, block_rows, namespace, spans
from xpcluster.distances import Distance
from xpcluster.engine.portable.pairwise import squared_lengths
from xpcluster.engine.protocols.assignment import COST, Sums


def group_sums(
    X: Array,
    weights: Array | None,
    centers: Array,
    labels: Array,
    distance: Distance | None = None,
    rows: Array | None = None,
) -> Sums:
    """The sums for any labels, or the gradient sums of a distance.

    If `rows` are given, only the rows with those numbers count, and `labels` are theirs. The array API has no
    scatter-add, so a matrix of zeros and ones picks each cluster's rows.
    """
    xp, place, centers = namespace(X), Place.of(X), as_float64(centers)
    sums = place.zeros((centers.shape[0], X.shape[1] + 2), xp.float64)
    numbers = xp.astype(place.arange(centers.shape[0]), labels.dtype)[:, None]
    for span in spans(labels.shape[0], block_rows(X, 4 * max(centers.shape))):
        x = xp.astype(X[span, :] if rows is None else xp.take(X, rows[span], axis=0), xp.float64)
        own = xp.take(centers, labels[span], axis=0)
        if distance is None:
            x -= own
            vectors, costs = x, squared_lengths(x)
        else:
            costs = distance.measure(x, own)
            vectors = distance.slopes(x, own, costs)
        members = xp.astype(labels[span] == numbers, xp.float64)
        if weights is not None:
            members *= weights[span] if rows is None else xp.take(weights, rows[span])
        sums[:, :COST] += members @ vectors
        sums[:, COST:] += members @ xp.stack([costs, xp.ones_like(costs)], axis=1)
    return Sums(sums)
