"""Figures. Each function draws on the Matplotlib axes `ax`, or on new ones, and returns them."""

from xpcluster.plot.curves import cost_history, selection
from xpcluster.plot.scatter import clusters

__all__ = ["clusters", "cost_history", "selection"]
