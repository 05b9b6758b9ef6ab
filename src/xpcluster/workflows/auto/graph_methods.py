"""The methods that work on a neighbour graph, with parameters that suit the table's size."""

from dataclasses import replace
from typing import Any

from sklearn.base import clone

from xpcluster.backend.arrays import Array
from xpcluster.density.dbscan import DBSCAN
from xpcluster.density.defaults import dbscan_defaults, hdbscan_defaults
from xpcluster.density.hdbscan import HDBSCAN
from xpcluster.distances import Distance
from xpcluster.hierarchy.linkage import tree_workload
from xpcluster.hierarchy.methods import METHODS
from xpcluster.runtime.workload import Workload
from xpcluster.spectral.defaults import spectral_defaults
from xpcluster.spectral.estimator import SpectralClustering
from xpcluster.workflows.auto.method import Fitted, Method, Search

GRAPH_CLUSTERERS = {"hdbscan": HDBSCAN, "dbscan": DBSCAN, "spectral": SpectralClustering}


class OnNeighborGraph(Method):
    @staticmethod
    def named(name: str, metric: str | Distance, distance: Distance) -> "OnNeighborGraph":
        return OnNeighborGraph(name, GRAPH_CLUSTERERS[name](metric=metric), distance)

    def workload(self, matrix: Array, k: int) -> Workload:
        """The search is that of single linkage."""
        return tree_workload(matrix, METHODS["single"], self.distance)

    def cluster(self, scores: Array, search: Search, backend: str, progress: Any) -> Fitted:
        sized = Method(self.name, clone(self.clusterer).set_params(**self._defaults(scores, backend)), self.distance)
        fitted = sized.cluster(scores, search, backend, progress)
        if self.name == "hdbscan" and not (fitted.labels >= 0).any():
            # It never selects the root unless told to, so it takes a table with one mode for noise.
            whole = replace(sized, clusterer=sized.clusterer.set_params(allow_single_cluster=True))
            return whole.cluster(scores, search, backend, progress)
        return fitted

    def _defaults(self, scores: Array, backend: str) -> dict[str, Any]:
        if self.name == "dbscan":
            return dbscan_defaults(scores, self.clusterer.metric, backend)
        return (hdbscan_defaults if self.name == "hdbscan" else spectral_defaults)(scores.shape[0])
