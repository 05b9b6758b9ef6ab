"""What an engine offers. X is always a C-ordered, non-empty float32 or float64 matrix.

An operation that meets NaN or infinity raises `NotFiniteError`, or returns it in its result.
"""

from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from xpcluster.backend.arrays import Array, HostArray, as_float64, fill_where, namespace
from xpcluster.backend.checks import require_finite
from xpcluster.backend.transfer import fetch
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Joining
from xpcluster.engine.neighbors import Centroids, InRounds


class Moments(NamedTuple):
    """Total weight, float64 column means, and weighted sums of products of deviations from them."""

    weight: float
    mean: Array
    scatter: Array  # (d,) squares alone, or the (d, d) matrix
    rounding: float = 2.0**-52  # typical error of an entry, relative to its columns' spread

    @staticmethod
    def about(origin: Array, weight: float, offsets: Array, squares: Array) -> "Moments":
        """From Σw(x − origin) and Σw(x − origin)². With the heaviest row as origin, few digits cancel."""
        require_finite(float(namespace(squares).max(squares)))
        offset = offsets / (weight or 1)
        return Moments(weight, origin + offset, abs(squares - offset * offsets))

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together (Chan's update)."""
        if not self.weight or not other.weight:
            return self if self.weight else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        scatter = gap * gap if self.scatter.ndim == 1 else gap[:, None] * gap[None, :]
        scatter *= self.weight * share
        scatter += self.scatter
        scatter += other.scatter
        return Moments(weight, self.mean + gap * share, scatter, max(self.rounding, other.rounding))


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


class Runs(NamedTuple):
    """Consecutive rows that belong together, as host arrays."""

    numbers: HostArray  # each row's run, rising from 0 in steps of one
    weights: HostArray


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


class Engine(Protocol):
    name: str

    def in_row_order(self, X: Array) -> Array:
        """Any matrix, laid out as the other operations need it; copied only if need be."""

    def moments(self, X: Array, weights: Array | None) -> Moments:
        """Means and each column's scatter."""

    def scatter(self, X: Array, precise: bool) -> Moments:
        """Means and the scatter matrix. Unless `precise`, float32 accuracy will do for float32 rows."""

    def standardize(self, X: Array, shift: Array, factor: Array) -> Array:
        """(X − shift) · factor for float64 vectors, rounded once to X's type."""

    def project(self, X: Array, mean: Array, axes: Array, offset: Array | None = None) -> Array:
        """(X − mean) @ axes + offset, in X's type; `mean` and `offset` are float64."""

    def scatter_times(self, X: Array, mean: Array, vectors: Array) -> Array:
        """The scatter matrix about `mean` times `vectors`, multiplied in their type; float64."""

    def multiply(self, left: Array, right: Array) -> Array:
        """left @ right."""

    def gram(self, vectors: Array) -> Array:
        """vectors @ vectors.T."""

    def eigh(self, matrix: Array, count: int | None = None) -> tuple[Array, Array]:
        """As `linalg.eigh`, but all except the greatest `count` may be left out."""

    def steady_algebra(self) -> AbstractContextManager[None]:
        """Within it, the array library's own linear algebra gives the same bits for any number of threads."""

    def group_sums(self, X: Array, weights: Array | None, centers: Array, labels: Array) -> Array:
        """`Clusters.sums` for any int32 labels."""

    def nearest_sums(self, X: Array, weights: Array | None, centers: HostArray) -> tuple[HostArray, HostArray]:
        """The rising numbers of some centres, among them each row's nearest; and their `Clusters.sums`."""

    def for_batches(self) -> "Engine":
        """One for a single thread, which may keep buffers between calls of `nearest_sums` on the same shapes."""

    def tracker(self, X: Array, weights: Array | None) -> Tracker: ...

    def for_streams(self, bytes_per_row: float) -> "Engine":
        """One whose trackers can let go of their rows, and keep bounds of about this size at most."""

    def small_fits(self, X: Array, weights: Array | None, most_clusters: int) -> SmallFits | None:
        """If such runs are so small that the engine does them faster together than by a tracker."""

    def take(self, X: Array, rows: HostArray) -> Array:
        """Those rows of X."""

    # The rest measure by any distance, in float64. X, Y and centres are its images, but for `images`.

    def images(self, distance: Distance, X: Array) -> Array:
        """`distance.images(X)` for many rows, in bounded blocks."""

    def distances(self, distance: Distance, X: Array, Y: Array, precise: bool = True) -> Array:
        """From each row of X to each of Y, in a new array. Unless `precise`, the rows' own accuracy will do."""

    def own_distances(self, distance: Distance, X: Array, centers: Array, labels: Array) -> Array:
        """From each row to the centre that its int32 label names."""

    def closest(self, distance: Distance, X: Array, centers: Array) -> tuple[Array, Array]:
        """Each row's nearest centre as int32, the lowest in a tie, and the distance to it."""

    def bounded_tracker(self, distance: Distance, X: Array, weights: Array | None) -> Tracker | None:
        """One whose labels are the distance's, if there is any. Its distances come before the formula's finish."""

    def gradient_sums(
        self, distance: Distance, X: Array, weights: Array | None, centers: Array, labels: Array
    ) -> Array:
        """(K, d + 2): the gradient of each cluster's cost at its float64 centre, that cost, and its weight."""

    def run_sums(self, matrix: Array, rows: Runs, columns: Runs) -> tuple[Array, Array]:
        """Weighted sums of each row over each run of columns, and of each column over each run of rows."""

    def centroids(self, distance: Distance, points: Array, ward_weights: HostArray | None) -> Centroids:
        """One cluster for each of `points`, which are rows and not yet images."""

    def matrix(self, distance: Distance, X: Array, joining: Joining) -> InRounds:
        """One cluster for each row. Takes 8 N² bytes."""

    def small_tree(self, distance: Distance, X: Array, linkage: str, weights: HostArray | None) -> HostArray | None:
        """If the rows are so few that the engine does it faster in one go: the (N − 1, 3) merges, in order.

        Each has a row of either side, and the height. Without weights, both sides have equal shares in a union.
        """

    def separations(self, means: Array, covariances: Array, one: int, others: Array) -> tuple[Array, Array]:
        """Δᵀ Σ⁻¹ Δ and ln det Σ, where Δ is the gap between two means and Σ the mean of their covariances.

        `covariances` is (N, d) for diagonal ones, or (N, d, d).
        """
