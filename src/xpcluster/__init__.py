"""Exact, repeatable, fast clustering of sensor data on NumPy and CuPy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xpcluster import datasets
    from xpcluster.backend.devices import devices
    from xpcluster.kmeans.estimator import KMeans
    from xpcluster.preprocessing.pca import PCA
    from xpcluster.preprocessing.scaler import StandardScaler

__version__ = "0.1.0"
__all__ = ["PCA", "KMeans", "StandardScaler", "datasets", "devices"]

_HOMES = {
    "KMeans": "kmeans.estimator",
    "PCA": "preprocessing.pca",
    "StandardScaler": "preprocessing.scaler",
    "devices": "backend.devices",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use: scikit-learn alone takes a second to import.
    if name == "datasets":
        return import_module("xpcluster.datasets")
    if name in _HOMES:
        return getattr(import_module(f"xpcluster.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'xpcluster' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
