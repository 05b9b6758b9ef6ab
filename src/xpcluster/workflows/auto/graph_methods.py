"""The methods that work on a neighbour graph, with parameters that suit the table's size."""

from typing import Any

import numpy as np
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
_STEP_MARGIN = 1.1


class OnNeighborGraph(Method):
    @staticmethod
    def named(name: str, metric: str | Distance, distance: Distance) -> "OnNeighborGraph":
        return OnNeighborGraph(name, GRAPH_CLUSTERERS[name](metric=metric), distance)

    def workload(self, matrix: Array, k: int) -> Workload:
        """The search is that of single linkage."""
        return tree_workload(matrix, METHODS["single"], self.distance)

    def needs_resolution(self, ks: Any, is_scaled_in_groups: bool) -> bool:
        return True

    def cluster(self, scores: Array, search: Search, backend: str, progress: Any) -> Fitted:
        metric, n = self.clusterer.metric, scores.shape[0]
        if self.name == "dbscan":
            options = dbscan_defaults(scores, metric, backend)
            options["eps"] = max(options["eps"], self._widest_step(search))
            return self._sized(options).cluster(scores, search, backend, progress)
        if self.name == "hdbscan":
            return self._dense_regions(scores, search, backend, progress)
        if search.criterion == "auto" and not isinstance(search.ks, int | None):
            # The rules of `select_k` count compact clusters, so curved ones are counted as dense regions instead.
            counter = OnNeighborGraph.named("hdbscan", metric, self.distance)
            found = counter.cluster(scores, search._replace(ks=None), backend, progress).labels.max() + 1
            search = search._replace(ks=int(min(search.ks, key=lambda k: abs(k - found))))
        return self._sized(spectral_defaults(n)).cluster(scores, search, backend, progress)

    def _dense_regions(self, scores: Array, search: Search, backend: str, progress: Any) -> Fitted:
        """Gaps that are narrow beside DBSCAN's radius occur by chance, so they split nothing."""
        radius = dbscan_defaults(scores, self.clusterer.metric, backend)["eps"]
        step = self._widest_step(search)
        options = {**hdbscan_defaults(scores.shape[0]), "cluster_selection_epsilon": max(radius / 2, step)}
        options["allow_single_cluster"] = step > radius / 2
        fitted = self._sized(options).cluster(scores, search, backend, progress)
        if (fitted.labels >= 0).any():
            return fitted
        # It never selects the root unless told to, so it takes a table with one mode for noise.
        options |= {"allow_single_cluster": True, "cluster_selection_epsilon": max(radius, step)}
        return self._sized(options).cluster(scores, search, backend, progress)

    def _widest_step(self, search: Search) -> float:
        """A little more than one step of the coarsest sensor. The space between its values is no gap."""
        if search.resolution is None or not self.distance.measures_gaps:
            return 0.0
        return _STEP_MARGIN * float(self.distance.measure(search.resolution, np.zeros_like(search.resolution)).max())

    def _sized(self, options: dict[str, Any]) -> Method:
        return Method(self.name, clone(self.clusterer).set_params(**options), self.distance)
