"""Figures. Each function draws on the Matplotlib axes `ax`, or on new ones, and returns them."""

from xpcluster.plot.bars import explained_variance, silhouettes, timeline
from xpcluster.plot.curves import cost_history, selection
from xpcluster.plot.drift import shares, shifts
from xpcluster.plot.grids import contingency, profiles
from xpcluster.plot.lanes import traces
from xpcluster.plot.scatter import clusters
from xpcluster.plot.trees import dendrogram

__all__ = [
    "clusters",
    "contingency",
    "cost_history",
    "dendrogram",
    "explained_variance",
    "profiles",
    "selection",
    "shares",
    "shifts",
    "silhouettes",
    "timeline",
    "traces",
]
