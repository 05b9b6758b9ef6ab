"""Exact, repeatable, fast clustering of sensor data on NumPy and CuPy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xpcluster import datasets, distances, metrics, plot
    from xpcluster.backend.devices import devices
    from xpcluster.distances import Distance
    from xpcluster.hierarchy.agglomerative import AgglomerativeClustering
    from xpcluster.hierarchy.cutting import cut
    from xpcluster.hierarchy.divisive import DivisiveClustering
    from xpcluster.hierarchy.linkage import linkage
    from xpcluster.kmeans.estimator import KMeans
    from xpcluster.kmeans.gradient.estimator import GradientKMeans
    from xpcluster.kmeans.mini_batch.estimator import MiniBatchKMeans
    from xpcluster.persistence import load, save
    from xpcluster.preprocessing.pca import PCA
    from xpcluster.preprocessing.scaler import StandardScaler
    from xpcluster.report import write_report
    from xpcluster.rows.sources import stream
    from xpcluster.runtime.limit import memory_limit
    from xpcluster.workflows.auto.estimator import AutoCluster
    from xpcluster.workflows.clusterwise import ClusterwiseClassifier
    from xpcluster.workflows.quantize import quantize
    from xpcluster.workflows.selection.select import select_k

__version__ = "0.2.0"
__all__ = [
    "PCA",
    "AgglomerativeClustering",
    "AutoCluster",
    "ClusterwiseClassifier",
    "Distance",
    "DivisiveClustering",
    "GradientKMeans",
    "KMeans",
    "MiniBatchKMeans",
    "StandardScaler",
    "cut",
    "datasets",
    "devices",
    "distances",
    "linkage",
    "load",
    "memory_limit",
    "metrics",
    "plot",
    "quantize",
    "save",
    "select_k",
    "stream",
    "write_report",
]

_HOMES = {
    "AgglomerativeClustering": "hierarchy.agglomerative",
    "AutoCluster": "workflows.auto.estimator",
    "ClusterwiseClassifier": "workflows.clusterwise",
    "Distance": "distances",
    "DivisiveClustering": "hierarchy.divisive",
    "GradientKMeans": "kmeans.gradient.estimator",
    "KMeans": "kmeans.estimator",
    "MiniBatchKMeans": "kmeans.mini_batch.estimator",
    "PCA": "preprocessing.pca",
    "StandardScaler": "preprocessing.scaler",
    "cut": "hierarchy.cutting",
    "devices": "backend.devices",
    "linkage": "hierarchy.linkage",
    "load": "persistence",
    "memory_limit": "runtime.limit",
    "quantize": "workflows.quantize",
    "save": "persistence",
    "select_k": "workflows.selection.select",
    "stream": "rows.sources",
    "write_report": "report",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use: scikit-learn alone takes a second to import.
    if name in _HOMES:
        return getattr(import_module(f"xpcluster.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"xpcluster.{name}")
    raise AttributeError(f"module 'xpcluster' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
