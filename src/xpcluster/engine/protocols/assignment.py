"""Giving rows to their nearest centres, and summing each cluster's rows."""

from typing import NamedTuple, Protocol

from xpcluster.backend.arrays import Array, HostArray, as_float64, fill_where, namespace
from xpcluster.backend.checks import require_finite
from xpcluster.backend.transfer import fetch
from xpcluster.distances import Distance

# Columns of `Clusters.sums` after the first d.
COST, WEIGHT = -2, -1

# Trackers update sums for moved rows only. One that falls below this share of its peak has lost
# too many digits (a wild reading left the cluster, say) and is summed again from its rows.
STALE_SHARE = 2.0**-14


class Clusters(NamedTuple):
    """The rows assigned to some centres. The arrays are valid until the tracker's next call."""

    centers: Array
    # (K, d + 2) float64: each cluster's Σw(x − c), Σw|x − c|² and Σw. Taken about the centre, they
    # stay precise far from the origin; and they add over blocks of rows.
    sums: Array
    means: Array  # in the centres' type; an empty cluster keeps its centre
    cost: float
    weight: float
    shift: float  # Σ|mean − centre|²
    n_moved: int
    n_empty: int

    @property
    def weights(self) -> Array:
        """Each cluster's total weight."""
        return self.sums[:, WEIGHT]

    @property
    def precise_means(self) -> Array:
        """The means in float64."""
        return means_of(self.centers, self.sums)

    @staticmethod
    def from_sums(centers: Array, sums: Array, n_moved: int) -> "Clusters":
        xp, precise = namespace(centers), as_float64(centers)
        means = xp.astype(means_of(precise, sums), centers.dtype)
        totals, shift = fetch(sums[:, COST:], xp.sum((as_float64(means) - precise) ** 2))
        cost, weights = require_finite(float(totals[:, 0].sum())), totals[:, 1]
        return Clusters(
            centers, sums, means, cost, float(weights.sum()), float(shift), n_moved, int((weights == 0).sum())
        )


def means_of(centers: Array, sums: Array) -> Array:
    """The float64 means of the clusters that have these `Clusters.sums`. An empty one keeps its centre."""
    weights = sums[:, WEIGHT:]
    return as_float64(centers) + sums[:, :COST] / fill_where(weights, weights == 0, 1.0)


class Tracker(Protocol):
    """Follows the nearest centre of each row while the centres move.

    Centres have the rows' type. Distances are squared Euclidean, as float64 arithmetic gives them,
    and a tie goes to the lowest number.
    """

    def assign(self, centers: Array) -> Clusters:
        """Give each row to its nearest centre. K may change between calls."""

    def reassign(self, centers: Array) -> Array:
        """The labels that `assign` would give, without its sums or its checks. Use only one of the two in a run."""

    def labels(self) -> Array:
        """The int32 labels from the last `assign`, in an array of their own."""

    def distances(self, centers: Array) -> Array:
        """Float64 distance from each row to the one of `centers` that its label names."""

    def renumber(self, order: HostArray) -> Clusters:
        """Call cluster `order[i]` number i from now on, and settle ties by the new numbers."""

    def nearest(self, centers: Array) -> tuple[Array, Array]:
        """Labels and float64 distances for any centres. Forgets the last `assign`."""

    def nearest_labels(self, centers: Array) -> Array:
        """The labels of `nearest` alone."""

    def forget(self) -> None:
        """Start afresh: the next `assign` owes nothing to the last."""

    def hold(self, X: Array | None) -> None:
        """With None, let go of the rows if possible. They are given back before any call but `labels` or `forget`."""


class Fits(NamedTuple):
    """Several runs of k-means, as host arrays."""

    centers: HostArray  # (runs, K, d): the means of each run's last clusters
    weights: HostArray  # (runs, K)
    costs: HostArray  # before that last move


class SmallFits(Protocol):
    def run(self, starts: HostArray, max_iter: int, tol: float) -> Fits:
        """Lloyd's loop from each start, until an iteration lowers the cost by at most `tol` of itself.

        Near ties may go either way, and empty clusters stay where they are.
        """


class Assignment(Protocol):
    def group_sums(self, X: Array, weights: Array | None, centers: Array, labels: Array) -> Array:
        """`Clusters.sums` for any int32 labels."""

    def nearest_sums(self, X: Array, weights: Array | None, centers: HostArray) -> tuple[HostArray, HostArray]:
        """The rising numbers of some centres, among them each row's nearest; and their `Clusters.sums`."""

    def tracker(self, X: Array, weights: Array | None) -> Tracker: ...

    def small_fits(self, X: Array, weights: Array | None, most_clusters: int) -> SmallFits | None:
        """If such runs are so small that the engine does them faster together than by a tracker."""

    def bounded_tracker(self, distance: Distance, X: Array, weights: Array | None) -> Tracker | None:
        """One whose labels are the distance's, if there is any. Its distances come before the formula's finish."""

    def gradient_sums(
        self, distance: Distance, X: Array, weights: Array | None, centers: Array, labels: Array
    ) -> Array:
        """(K, d + 2): the gradient of each cluster's cost at its float64 centre, that cost, and its weight."""
