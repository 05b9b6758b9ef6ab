"""The linkages, and the distances that each of them accepts."""

from typing import Any, NamedTuple

from xpcluster import distances
from xpcluster.backend.checks import real_number
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Average, Euclidean, Farthest, Joining
from xpcluster.distances.precomputed import Precomputed, is_precomputed

DEFAULT_REG = 1.0
_WIDEST_FULL_COVARIANCE = 16


class Method(NamedTuple):
    name: str
    by_weight: bool = True  # If false, two clusters have equal shares in their union.
    joining: Joining | None = None  # Set for the linkages that need the matrix of all distances.
    only_euclidean: str = ""  # If the linkage takes no other distance, the reason why.
    reg: float = DEFAULT_REG
    covariance: str = "auto"

    @property
    def is_sequential(self) -> bool:
        """Whether its merges must be found one at a time."""
        return self.name in ("centroid", "median", "bhattacharyya")

    def has_full_covariance(self, n_columns: int) -> bool:
        return n_columns <= _WIDEST_FULL_COVARIANCE if self.covariance == "auto" else self.covariance == "full"


METHODS = {
    method.name: method
    for method in (
        Method("single"),
        Method("complete", joining=Farthest()),
        Method("average", joining=Average()),
        Method("weighted", by_weight=False, joining=Average()),
        Method("centroid"),
        Method("median", by_weight=False, only_euclidean="it is defined by midpoints in Euclidean space"),
        Method("ward", only_euclidean="it measures the growth of Euclidean variance"),
        Method("bhattacharyya", only_euclidean="it compares normal distributions rather than rows"),
    )
}


def checked_method(name: Any, metric: Any, reg: Any, covariance: Any) -> Method:
    if not isinstance(name, str) or name not in METHODS:
        raise ValueError(f"The linkage must be one of {', '.join(map(repr, METHODS))}; got {name!r}.")
    if covariance not in ("auto", "full", "diagonal"):
        raise ValueError(f"covariance must be 'auto', 'full' or 'diagonal'; got {covariance!r}.")
    method = METHODS[name]._replace(reg=real_number(reg, "reg"), covariance=covariance)
    distance = as_distance(metric, None)
    if is_precomputed(metric) and name in ("ward", "centroid", "median"):
        return method  # Euclidean distances between rows determine those between their means.
    if method.only_euclidean and not (isinstance(distance.formula, Euclidean) and distance.name != "mahalanobis"):
        raise ValueError(
            f"{name.capitalize()} linkage has no meaning with the {distance.name} distance: {method.only_euclidean}. "
            "Use Euclidean distances between rows, or single, complete, average or weighted linkage."
        )
    if name == "centroid":
        require_mean(distance, "Centroid linkage")
    return method


def as_distance(metric: Any, X: Any) -> Distance:
    """Like `distances.get`, but it also takes "precomputed", for which X is the matrix of distances."""
    return Precomputed(X) if is_precomputed(metric) else distances.get(metric)


def require_mean(distance: Distance, purpose: str) -> None:
    if not distance.has_mean:
        cause = "a precomputed matrix gives none" if isinstance(distance, Precomputed) else "angles have none"
        raise ValueError(f"{purpose} needs the mean of each cluster's rows, and {cause} (metric {distance.name!r}).")
