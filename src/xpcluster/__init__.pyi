# The public names. Type checkers read this file, and so does lazy_loader, which needs relative imports.

from . import datasets as datasets
from . import distances as distances
from . import metrics as metrics
from . import plot as plot
from .backend.devices import devices as devices
from .distances import Distance as Distance
from .hierarchy.agglomerative import AgglomerativeClustering as AgglomerativeClustering
from .hierarchy.cutting import cut as cut
from .hierarchy.divisive import DivisiveClustering as DivisiveClustering
from .hierarchy.linkage import linkage as linkage
from .kmeans.estimator import KMeans as KMeans
from .kmeans.gradient.estimator import GradientKMeans as GradientKMeans
from .kmeans.mini_batch.estimator import MiniBatchKMeans as MiniBatchKMeans
from .persistence import load as load
from .persistence import save as save
from .preprocessing.pca import PCA as PCA
from .preprocessing.scaler import StandardScaler as StandardScaler
from .report import write_report as write_report
from .rows.sources import stream as stream
from .runtime.limit import memory_limit as memory_limit
from .workflows.auto.estimator import AutoCluster as AutoCluster
from .workflows.clusterwise import ClusterwiseClassifier as ClusterwiseClassifier
from .workflows.quantize.colors import quantize as quantize
from .workflows.selection.select import select_k as select_k

__version__: str
