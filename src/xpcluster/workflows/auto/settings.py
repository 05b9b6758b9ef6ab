"""`AutoCluster`'s parameters, checked and with every "auto" settled."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

from xpcluster import distances
from xpcluster.backend.checks import positive_count
from xpcluster.distances import Distance
from xpcluster.distances.built_in import EUCLIDEAN, SQUARED
from xpcluster.hierarchy.agglomerative import AgglomerativeClustering
from xpcluster.hierarchy.divisive import DivisiveClustering
from xpcluster.hierarchy.methods import METHODS, checked_method, require_mean
from xpcluster.kmeans.estimator import KMeans
from xpcluster.kmeans.gradient.estimator import GradientKMeans
from xpcluster.workflows.auto.columns import listed
from xpcluster.workflows.auto.readings import Codes, checked_codes

_SCALES = "standard", "robust", "none"
_KEPT_VARIANCE = 0.95


class Settings(NamedTuple):
    clusterer: Any  # unfitted, and without its number of clusters
    distance: Distance  # that rows are measured by afterwards
    ks: int | Iterable[int]
    scale: str
    pca: Any
    codes: Codes | None


def settle(model: Any) -> Settings:
    method, given = model.method, None if model.distance is None else distances.get(model.distance)
    distance = EUCLIDEAN if given in (None, SQUARED) and method == "kmeans" else given or EUCLIDEAN
    if method == "kmeans":
        clusterer = KMeans() if given in (None, SQUARED) else GradientKMeans(distance=model.distance)
    elif method == "divisive" or (isinstance(method, str) and method in METHODS):
        require_mean(distance, "Describing a tree's clusters")
        metric = "euclidean" if given is None else model.distance
        clusterer = (
            DivisiveClustering(metric=metric)
            if method == "divisive"
            else AgglomerativeClustering(linkage=method, metric=metric, n_prototypes=model.n_prototypes)
        )
        if method != "divisive":
            checked_method(method, metric, 1, "auto")
    else:
        raise ValueError(
            f"method must be 'kmeans', 'divisive' or one of {', '.join(map(repr, METHODS))}; got {method!r}."
        )
    if model.n_prototypes is not None:
        positive_count(model.n_prototypes, "n_prototypes", "None or ")
        if method not in METHODS:
            raise ValueError(f"Prototypes are for the leaves of a linkage, such as 'ward'; the method is {method!r}.")
    scale = (
        ("none" if distance.preprocessing == "none" else "standard") if model.scale == "auto" else model.scale or "none"
    )
    if scale not in _SCALES:
        raise ValueError(f"scale must be 'auto' or one of {', '.join(map(repr, _SCALES))}; got {model.scale!r}.")
    if model.within is not None and scale == "none":
        raise ValueError("within scales each group by itself, so it needs scale='standard' or 'robust'.")
    pca = (
        (_KEPT_VARIANCE if distance.preprocessing == "scaling and PCA" else None) if model.pca == "auto" else model.pca
    )
    if not isinstance(model.novelty_rate, Real) or not 0 <= float(model.novelty_rate) < 1:
        raise ValueError(f"novelty_rate must be a share of at least 0 and below 1; got {model.novelty_rate!r}.")
    return Settings(
        clusterer, distance, _ks(model.n_clusters), scale, None if pca == "none" else pca, checked_codes(model.codes)
    )


def checked_long(long: Any) -> str | list[str] | None:
    if long is None or (isinstance(long, str) and long == "auto"):
        return long
    if not isinstance(long, list | tuple):
        raise ValueError(f"long must be 'auto', None, or names such as ['time', 'tag', 'value']; got {long!r}.")
    return listed(long)


def _ks(n_clusters: Any) -> int | Iterable[int]:
    if isinstance(n_clusters, str) and n_clusters == "auto":
        return range(1, 21)
    if isinstance(n_clusters, Iterable) and not isinstance(n_clusters, str):
        return n_clusters
    return positive_count(n_clusters, "n_clusters", "'auto', a range, or ")
