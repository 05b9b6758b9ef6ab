"""Whether an object from a file holds together. Anyone can compute a checksum, and kernels trust the shapes they get.

Only what `predict` and `transform` rely on is checked. An object's parts have been checked before it.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from xpcluster.backend.choice import Backend
from xpcluster.distances import Distance
from xpcluster.distances.transforms import Whitening

_FLOATS, _DOUBLES, _LABELS = ("float32", "float64"), ("float64",), ("int32", "int64")
_SCALARS = str, int, float, type(None)


class _Attributes:
    """Each method returns the attribute that it names, or raises. A length of None is any but 0."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def require(self, name: str, holds: Any) -> Any:
        if not holds:
            raise ValueError(f"{type(self.owner).__name__}.{name} does not fit the rest of the model")
        return getattr(self.owner, name)

    def of_type(self, name: str, *kinds: type) -> Any:
        return self.require(name, isinstance(getattr(self.owner, name), kinds))

    def count(self, name: str, expected: int | None = None) -> int:
        value = self.of_type(name, int)
        return self.require(name, type(value) is int and value > 0 and expected in (None, value))

    def items(self, name: str, *kinds: type) -> list[Any]:
        return self.require(name, all(isinstance(item, kinds) for item in self.of_type(name, list)))

    def names(self, name: str) -> list[str]:
        return self.require(name, len(set(names := self.items(name, str))) == len(names))

    def array(self, name: str, types: tuple[str, ...], *shape: int | None, finite: bool = True) -> Any:
        value = getattr(self.owner, name)
        return self.require(name, _is_array(value, types, shape) and (not finite or np.isfinite(value).all()))

    def labels(self, name: str, length: int, k: int) -> Any:
        labels = self.array(name, _LABELS, length)
        return self.require(name, labels.min() >= 0 and labels.max() < k)

    def distance(self, name: str, d: int) -> Distance:
        distance = self.of_type(name, Distance)
        fits = not isinstance(distance.transform, Whitening) or len(distance.transform.mean) == d
        return self.require(name, fits and not distance.needs_covariance)

    def step(self, name: str, d: int, method: str) -> Any:
        step = self.of_type(name, BaseEstimator)
        is_plain = hasattr(step, "engine_") and hasattr(step, "_column_names") and hasattr(step, method)
        return self.require(name, is_plain and step.n_features_in_ == d)


def _is_array(value: Any, types: tuple[str, ...], shape: tuple[int | None, ...]) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype.name not in types or value.ndim != len(shape):
        return False
    return value.size > 0 and all(wanted in (None, size) for wanted, size in zip(shape, value.shape, strict=True))


def require_sound(value: Any) -> None:
    """Raises `ValueError`, or `AttributeError` for an attribute that is missing."""
    own, kind = _Attributes(value), type(value)
    if isinstance(value, BaseEstimator):
        for name in inspect.signature(kind).parameters:
            getattr(value, name)
        if hasattr(value, "_sklearn_output_config"):
            config = own.of_type("_sklearn_output_config", dict)
            own.require("_sklearn_output_config", config.get("transform", "default") in ("default", "pandas", "polars"))
        if hasattr(value, "backend"):
            Backend.parse(value.backend)
            if not any(name.endswith("_") for name in vars(value)):
                return  # not fitted, and it will say so
            own.of_type("engine_", str)
            own.count("n_features_in_")
    if kind.__name__ in _RULES:
        _RULES[kind.__name__](own)


def _width(own: _Attributes) -> int:
    d = own.owner.n_features_in_
    own.items("_column_names", str, int, float)
    if hasattr(own.owner, "feature_names_in_"):
        names = own.array("feature_names_in_", ("object",), d, finite=False)
        own.require("feature_names_in_", all(isinstance(name, str) for name in names))
    return d


def _scaler(own: _Attributes) -> None:
    d = _width(own)
    if own.of_type("with_mean", bool):
        own.array("mean_", _DOUBLES, d)
    if own.of_type("with_std", bool):
        own.require("scale_", own.array("scale_", _DOUBLES, d).all())


def _pca(own: _Attributes) -> None:
    own.array("mean_", _DOUBLES, d := _width(own))
    if own.owner._scatter is not None or "_unsolved" in vars(own.owner):
        own.array("_scatter", _DOUBLES, d, d)
        own.require("n_samples_", own.count("n_samples_") > 1)
    count = own.count("n_components_")  # finds the axes, if `partial_fit` has left that to do
    own.of_type("whiten", bool)
    own.count("_n_features_out", count)
    own.array("components_", _FLOATS, count, d)
    own.array("_deviations", _DOUBLES, count)


def _centers(own: _Attributes) -> None:
    own.array("cluster_centers_", _FLOATS, own.count("_n_features_out"), _width(own))


def _running_means(own: _Attributes) -> None:
    _centers(own)
    own.array("_means", _DOUBLES, *own.owner.cluster_centers_.shape)
    own.array("_weights", _DOUBLES, len(own.owner._means))


def _gradient_centers(own: _Attributes) -> None:
    _centers(own)
    own.distance("distance_", _width(own))


def _agglomerative(own: _Attributes) -> None:
    d, k = _width(own), own.count("n_clusters_")
    own.of_type("metric", str, Distance)
    if own.owner._distance is not None:
        own.distance("_distance", d)
        own.labels("_row_labels", len(own.array("_rows", _FLOATS, None, d)), k)


def _divisive(own: _Attributes) -> None:
    d, k = _width(own), own.count("n_clusters_")
    own.array("cluster_centers_", _FLOATS, k, d)
    own.labels("_numbers", k, k)
    with np.errstate(all="ignore"):
        width = own.distance("_distance", d).transformed(np.ones((1, d))).shape[1]
    splits = _Attributes(own.owner._splits)
    clusters, centers = splits.items("clusters", int), splits.of_type("centers", list)
    splits.require("clusters", len(clusters) == k - 1 and all(0 <= at <= step for step, at in enumerate(clusters)))
    are_pairs = all(_is_array(pair, _FLOATS, (2, width)) and np.isfinite(pair).all() for pair in centers)
    splits.require("centers", len(centers) == k - 1 and are_pairs)


def _whitening(own: _Attributes) -> None:
    d, rank = own.array("forward", _DOUBLES, len(own.array("mean", _DOUBLES, None)), None).shape
    own.array("backward", _DOUBLES, rank, d)


def _cleaning(own: _Attributes) -> None:
    own.require("scale", own.of_type("scale", str) in ("standard", "robust", "none"))
    own.require("dtype", own.of_type("dtype", str) in _FLOATS)
    own.array("tables", _DOUBLES, 1 + len(own.names("groups")), 7, None, finite=False)


def _imputer(own: _Attributes) -> None:
    own.array("is_imputed", ("bool",), own.array("prototypes", _DOUBLES, None, None).shape[1])


def _auto(own: _Attributes) -> None:
    model, d, k = own.owner, len(own.names("columns_")), own.count("n_clusters_")
    own.require("columns_", set(model.columns_) <= set(own.names("_all_names")))
    own.of_type("left_out_", dict)
    for values in own.of_type("codes_", dict).values():
        own.require("codes_", isinstance(values, list) and all(isinstance(value, float) for value in values))
    own.of_type("_had_names", bool)
    own.of_type("fill", *_SCALARS)
    for name in ("missing", "within"):
        words = getattr(model, name)
        own.require(name, not isinstance(words, range) or len(words[: 1 << 16]) < 1 << 16)
    own.require("_cleaning", type(model._cleaning).__name__ == "Cleaning" and model._cleaning.tables.shape[2] == d)
    if model._imputer is not None:
        own.require("_imputer", type(model._imputer).__name__ == "Imputer" and len(model._imputer.is_imputed) == d)
    width = d if model.pca_ is None else own.step("pca_", d, "components_").n_components_
    clusterer = own.step("model_", width, "predict")
    own.require("model_", k <= getattr(clusterer, "_n_features_out", k) and k == getattr(clusterer, "n_clusters_", k))
    own.distance("distance_", width)
    own.array("_centers", _FLOATS, k, width)
    own.require("_novelty", type(model._novelty).__name__ == "Novelty")
    for name in ("distances", "residuals"):
        _Attributes(model._novelty).array(name, _DOUBLES, k, finite=False)
    numbers, index = own.labels("_numbers", k, 1 << 30), own.of_type("centers_", pd.DataFrame).index
    own.require("centers_", index.dtype.kind == "i" and np.array_equal(index, np.unique(numbers)))


def _pipeline(own: _Attributes) -> None:
    for step in own.items("steps", tuple, list):
        name, part = step
        own.require(
            "steps", isinstance(name, str) and (isinstance(part, BaseEstimator | None) or part == "passthrough")
        )


def _never_written(own: _Attributes) -> None:
    raise ValueError(f"no file holds a fitted {type(own.owner).__name__}")


_RULES: dict[str, Callable[[_Attributes], None]] = {
    "StandardScaler": _scaler,
    "PCA": _pca,
    "KMeans": _centers,
    "MiniBatchKMeans": _running_means,
    "GradientKMeans": _gradient_centers,
    "AgglomerativeClustering": _agglomerative,
    "DivisiveClustering": _divisive,
    "Whitening": _whitening,
    "AutoCluster": _auto,
    "Cleaning": _cleaning,
    "Imputer": _imputer,
    "ClusterwiseClassifier": _never_written,
    "Pipeline": _pipeline,
}
