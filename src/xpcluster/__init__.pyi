# The public names. Type checkers read this file, and so does lazy_loader, which needs relative imports.

from . import datasets, distances, metrics, plot
from .backend.devices import devices
from .density.dbscan import DBSCAN
from .density.hdbscan import HDBSCAN
from .distances import Distance
from .hierarchy.agglomerative import AgglomerativeClustering
from .hierarchy.cutting import cut
from .hierarchy.divisive import DivisiveClustering
from .hierarchy.linkage import linkage
from .kmeans.estimator import KMeans
from .kmeans.gradient.estimator import GradientKMeans
from .kmeans.mini_batch.estimator import MiniBatchKMeans
from .mixture.estimator import GaussianMixture
from .neighbors.estimator import NearestNeighbors
from .persistence import load, save
from .preprocessing.pca import PCA
from .preprocessing.scaler import StandardScaler
from .report import write_report
from .rows.sources import stream
from .runtime.limit import memory_limit
from .signals.estimator import WindowFeatures
from .spectral.estimator import SpectralClustering
from .states.episodes import episodes, transitions
from .states.hmm import GaussianHMM
from .workflows.auto.estimator import AutoCluster
from .workflows.clusterwise import ClusterwiseClassifier
from .workflows.quantize.colors import quantize
from .workflows.selection.select import select_k

__version__: str
__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "PCA",
    "AgglomerativeClustering",
    "AutoCluster",
    "ClusterwiseClassifier",
    "Distance",
    "DivisiveClustering",
    "GaussianHMM",
    "GaussianMixture",
    "GradientKMeans",
    "KMeans",
    "MiniBatchKMeans",
    "NearestNeighbors",
    "SpectralClustering",
    "StandardScaler",
    "WindowFeatures",
    "cut",
    "datasets",
    "devices",
    "distances",
    "episodes",
    "linkage",
    "load",
    "memory_limit",
    "metrics",
    "plot",
    "quantize",
    "save",
    "select_k",
    "stream",
    "transitions",
    "write_report",
]
