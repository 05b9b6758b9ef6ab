"""The default answer: a projection that keeps structure, and a clusterer that finds the shapes and K."""

from xpcluster.workflows.automatic.estimator import MergedMixture
from xpcluster.workflows.automatic.projection import StructurePCA

__all__ = ["MergedMixture", "StructurePCA"]
