"""Passes over a table that has missing readings and outliers."""

from xpcluster.engine.portable.cleaning import PortableCleaning


class GpuCleaning(PortableCleaning):
    """A job makes only a few of these passes, so they have no kernels of their own."""
