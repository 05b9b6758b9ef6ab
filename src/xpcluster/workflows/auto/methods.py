"""The values of `method`."""

from typing import Any

from xpcluster import distances
from xpcluster.backend.arrays import Array, Place
from xpcluster.backend.checks import positive_count
from xpcluster.distances import Distance
from xpcluster.distances.built_in import EUCLIDEAN, SQUARED
from xpcluster.hierarchy.agglomerative import AgglomerativeClustering
from xpcluster.hierarchy.divisive import DivisiveClustering
from xpcluster.hierarchy.linkage import require_matrix_memory, tree_workload
from xpcluster.hierarchy.methods import METHODS, checked_method, require_mean
from xpcluster.kmeans.estimator import KMeans
from xpcluster.kmeans.gradient.estimator import GradientKMeans
from xpcluster.mixture.estimator import GaussianMixture
from xpcluster.runtime.workload import Workload
from xpcluster.workflows.auto.graph_methods import GRAPH_CLUSTERERS, OnNeighborGraph
from xpcluster.workflows.auto.method import Method
from xpcluster.workflows.auto.mixture_methods import Automatic, TiedMixture
from xpcluster.workflows.automatic import MergedMixture

NAMES = "auto", "kmeans", "mixture", *GRAPH_CLUSTERERS, "divisive", *METHODS


class FullLinkage(Method):
    """A linkage over all rows, whose time and memory can grow with the square of their number."""

    def workload(self, matrix: Array, k: int) -> Workload:
        tree = tree_workload(matrix, METHODS[self.name], self.distance)
        return tree._replace(operations=tree.operations / 4)  # PCA leaves fewer columns.

    def require_memory(self, place: Place, n_rows: int) -> None:
        require_matrix_memory(place, n_rows, METHODS[self.name])


def method_for(
    method: Any, distance: str | Distance | None, n_prototypes: int | None, criterion: str = "auto", pca: Any = "auto"
) -> Method:
    """From `AutoCluster`'s parameters of these names."""
    is_linkage = isinstance(method, str) and method in METHODS
    if method not in NAMES and not _is_clusterer(method):
        raise ValueError(
            f"method must be one of {', '.join(map(repr, NAMES))}, or an instance of a clusterer with scikit-learn's "
            f"protocol; got {method!r}."
        )
    if n_prototypes is not None:
        positive_count(n_prototypes, "n_prototypes", "None or ")
        if not is_linkage:
            raise ValueError(f"Prototypes are for the leaves of a linkage, such as 'ward'; the method is {method!r}.")
    measure = EUCLIDEAN if distance is None else distances.get(distance)
    if method == "auto":
        if distance is None and criterion == "auto":
            return Automatic(method, MergedMixture(), EUCLIDEAN, has_own_axes=pca in ("auto", "none", None))
        method = "mixture" if criterion == "bic" and distance is None else "kmeans"
    if method == "mixture":
        if distance is not None:
            raise ValueError("A mixture learns its own metric, so it takes no distance. Use method='kmeans' for that.")
        return TiedMixture(method, GaussianMixture(covariance_type="tied"), EUCLIDEAN)
    if method == "kmeans":
        if distance is None or measure == SQUARED:
            return Method(method, KMeans(), EUCLIDEAN)
        return Method(method, GradientKMeans(distance=distance), measure)
    require_mean(
        measure, "Describing a tree's clusters" if is_linkage or method == "divisive" else "Describing the clusters"
    )
    if not isinstance(method, str):
        return Method(type(method).__name__, method, measure)
    metric = "euclidean" if distance is None else distance
    if method in GRAPH_CLUSTERERS:
        return OnNeighborGraph.named(method, metric, measure)
    if method == "divisive":
        return Method(method, DivisiveClustering(metric=metric), measure)
    checked_method(method, metric, 1, "auto")
    tree = AgglomerativeClustering(linkage=method, metric=metric, n_prototypes=n_prototypes)
    return (FullLinkage if n_prototypes is None else Method)(method, tree, measure)


def _is_clusterer(method: Any) -> bool:
    has_labels = hasattr(method, "fit_predict") or hasattr(method, "predict")
    return has_labels and hasattr(method, "fit") and hasattr(method, "get_params") and not isinstance(method, type)
