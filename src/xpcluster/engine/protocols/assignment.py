"""Assigning rows to their nearest centres, and summing each cluster's rows."""

from typing import NamedTuple, Protocol

from xpcluster.backend.arrays import Array, HostArray, as_float64, fill_where, namespace
from xpcluster.backend.checks import require_finite
from xpcluster.backend.transfer import fetch
from xpcluster.distances import Distance

# The last two columns of `Sums.packed`, for the kernels that write them.
COST, WEIGHT = -2, -1

# Trackers update sums for moved rows only. A sum that falls below this share of its peak has lost
# too many digits (an outlier left the cluster, say) and is summed again from its rows.
STALE_SHARE = 2.0**-14


class Sums(NamedTuple):
    """Weighted sums over each cluster's rows, about the cluster's centre c.

    Sums about the centre stay precise far from the origin. Those of several blocks of rows can be added.
    """

    packed: Array  # (K, d + 2) float64. One array takes one kernel to fill, and one transfer to fetch.

    @property
    def vectors(self) -> Array:
        """(K, d): Σw(x − c). In `gradient_sums`, the gradient of the cluster's cost at c."""
        return self.packed[:, :COST]

    @property
    def costs(self) -> Array:
        """(K,): Σw|x − c|². In `gradient_sums`, the weighted sum of the distance's values."""
        return self.packed[:, COST]

    @property
    def weights(self) -> Array:
        """(K,): Σw."""
        return self.packed[:, WEIGHT]

    @property
    def costs_and_weights(self) -> Array:
        """(K, 2)."""
        return self.packed[:, COST:]

    def plus(self, other: "Sums") -> "Sums":
        """The sums of two blocks of rows about the same centres."""
        return Sums(self.packed + other.packed)

    def steps_to_means(self) -> Array:
        """(K, d): each cluster's mean minus its centre, or zero if it is empty."""
        weights = self.packed[:, WEIGHT:]
        return self.vectors / fill_where(weights, weights == 0, 1.0)

    def recentered(self, steps: Array) -> "Sums":
        """The same rows' sums, about centres that have moved by the float64 `steps`."""
        xp = namespace(steps)
        pulls = steps * self.packed[:, WEIGHT:]
        costs = self.costs + xp.sum(steps * (pulls - 2 * self.vectors), axis=1)
        return Sums(xp.concat([self.vectors - pulls, costs[:, None], self.packed[:, WEIGHT:]], axis=1))


class Clusters(NamedTuple):
    """The rows assigned to some centres. The arrays are valid until the tracker's next call."""

    centers: Array
    sums: Sums
    means: Array  # In the centres' type. An empty cluster keeps its centre.
    cost: float
    weight: float
    shift: float  # Σ|mean − centre|²
    n_moved: int  # Rows whose label has changed since the last assignment.
    n_empty: int

    @property
    def weights(self) -> Array:
        """Each cluster's total weight."""
        return self.sums.weights

    @property
    def precise_means(self) -> Array:
        """The means in float64."""
        return as_float64(self.centers) + self.sums.steps_to_means()

    @staticmethod
    def from_sums(centers: Array, sums: Sums, n_moved: int) -> "Clusters":
        xp, precise = namespace(centers), as_float64(centers)
        means = xp.astype(precise + sums.steps_to_means(), centers.dtype)
        totals, shift = fetch(sums.costs_and_weights, xp.sum((as_float64(means) - precise) ** 2))
        return Clusters.from_totals(centers, sums, means, totals, float(shift), n_moved)

    @staticmethod
    def from_totals(
        centers: Array, sums: Sums, means: Array, totals: HostArray, shift: float, n_moved: int
    ) -> "Clusters":
        """`totals` is `sums.costs_and_weights`, already on the host."""
        costs, weights = totals.T
        cost = require_finite(float(costs.sum()))
        return Clusters(centers, sums, means, cost, float(weights.sum()), shift, n_moved, int((weights == 0).sum()))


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
        """A copy of the int32 labels from the last `assign`."""

    def distances(self, centers: Array) -> Array:
        """The float64 distance from each row to the one of `centers` that its label names."""

    def renumber(self, order: HostArray) -> Clusters:
        """Call cluster `order[i]` number i from now on, and settle ties by the new numbers."""

    def nearest(self, centers: Array) -> tuple[Array, Array]:
        """Labels and float64 distances for any centres. Forgets the last `assign`."""

    def nearest_labels(self, centers: Array) -> Array:
        """The labels of `nearest` alone."""

    def forget(self) -> None:
        """Drop the labels, bounds and sums, so that the next `assign` computes everything anew."""

    def hold(self, X: Array | None) -> None:
        """Release the rows (None), or take the same rows back, so that a stream need not keep them in memory.

        While the rows are released, only `labels` and `forget` may be called.
        """


class Fits(NamedTuple):
    """Several runs of k-means, as host arrays."""

    centers: HostArray  # (runs, K, d): the means of each run's last clusters
    weights: HostArray  # (runs, K)
    costs: HostArray  # (runs,): the cost of the last assignment, before the centres moved to the means


class SmallFits(Protocol):
    def run(self, starts: HostArray, max_iter: int, tol: float) -> Fits:
        """Lloyd's loop from each start, until an assignment lowers the cost by at most `tol` of itself.

        There are at most `max_iter` assignments. Near ties may go either way, and empty clusters are not repaired.
        """


class KMeansFastPaths(Protocol):
    """Fused kernels for jobs so small that Python would take most of their time.

    Each stands in for the portable function that it names. It returns None if the engine has no kernel for the job.
    """

    def small_fits(self, X: Array, weights: Array | None, most_clusters: int) -> SmallFits | None:
        """For `kmeans.trials.TrialFits`."""

    def small_seeding(self, X: Array, weights: Array | None, draws: HostArray, tolerance: float) -> HostArray | None:
        """For `kmeans.plus_plus.one_at_a_time`: the numbers of the rows that it chooses."""

    def small_splits(
        self, X: Array, shares: HostArray, draws: HostArray, max_iter: int, tolerance: float
    ) -> HostArray | None:
        """For `kmeans.two_means.trial_splits`."""

    def small_merges(self, centers: HostArray, weights: HostArray, k: int) -> HostArray | None:
        """For `kmeans.merging.merge_closest`."""


class Assignment(KMeansFastPaths, Protocol):
    def group_sums(self, X: Array, weights: Array | None, centers: Array, labels: Array) -> Sums:
        """The sums for any int32 labels."""

    def nearest_sums(self, X: Array, weights: Array | None, centers: HostArray) -> tuple[HostArray, Sums]:
        """Assigns each row to its nearest centre. Returns sorted cluster numbers, and those clusters' sums.

        Both are on the host. Clusters that get no row may be left out.
        """

    def tracker(self, X: Array, weights: Array | None) -> Tracker: ...

    def bounded_tracker(self, distance: Distance, X: Array, weights: Array | None) -> Tracker | None:
        """A tracker that labels rows by `distance`, if the engine has one.

        The distances that it returns have not been through the formula's `finish`.
        """

    def gradient_sums(self, distance: Distance, X: Array, weights: Array | None, centers: Array, labels: Array) -> Sums:
        """The gradient of each cluster's cost at its float64 centre, that cost, and the cluster's weight."""
