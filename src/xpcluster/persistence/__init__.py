"""Model files."""

from xpcluster.persistence.archive import load, save

__all__ = ["load", "save"]
