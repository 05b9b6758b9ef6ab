"""The base classes of all estimators: scikit-learn's protocol, and reading input as rows."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from inspect import isfunction
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from xpcluster.backend.arrays import Array, Place, to_host
from xpcluster.backend.checks import has_columns, in_order, names_of
from xpcluster.backend.choice import Backend
from xpcluster.distances import Distance
from xpcluster.distances.transforms import Whitening
from xpcluster.rows import Rows, as_rows, as_whole, open_rows, retrying
from xpcluster.rows.sources import opened
from xpcluster.runtime.saved_state import Fields, Saveable, StateCheck
from xpcluster.runtime.workload import Workload

Method = Callable[..., Any]


class Estimator(Saveable, BaseEstimator):
    """A subclass reads its input in `_fitting` or `_predicting`, and its public methods get these guarantees:

    - A fit that fails leaves the estimator as it was.
    - An unfitted estimator refuses to predict.
    - A call that runs out of GPU memory gets a second try.
    """

    backend: str
    _column_names: list[Any] = []  # noqa: RUF012 (a fit replaces the list, and never changes it)

    saved_fields = Fields(
        "n_features_in_",
        "feature_names_in_",
        "device_",
        "engine_",
        column_names="_column_names",
        output_config="_sklearn_output_config",
        optional=("feature_names_in_", "column_names", "output_config"),
    )

    def __init_subclass__(cls, **options: Any) -> None:
        for name, guards in _GUARDS.items():
            if isfunction(method := vars(cls).get(name)):
                for guard in guards:
                    method = guard(method)
                setattr(cls, name, method)
        super().__init_subclass__(**options)

    def validate_state(self, check: StateCheck) -> None:
        """Check a fitted estimator that was just loaded. A subclass calls this before its own checks."""
        n_columns = check.count("n_features_in_")
        check.of_type("engine_", str)
        check.items("_column_names", str, int, float)
        if hasattr(self, "feature_names_in_"):
            names = check.array("feature_names_in_", ("object",), n_columns, finite=False)
            check.require("feature_names_in_", all(isinstance(name, str) for name in names))

    def _validate_loaded(self) -> None:
        check = StateCheck(self)
        Backend.parse(self.backend)
        if hasattr(self, "_sklearn_output_config"):
            output = check.of_type("_sklearn_output_config", dict).get("transform", "default")
            check.require("_sklearn_output_config", output in ("default", "pandas", "polars"))
        if self._has_fitted_attributes():
            self.validate_state(check)

    def _required_fields(self) -> Iterable[str]:
        """An unfitted estimator, such as one that is another's parameter, has only its own parameters."""
        return super()._required_fields() if self._has_fitted_attributes() else self._get_param_names()

    def _has_fitted_attributes(self) -> bool:
        return any(name.endswith("_") for name in vars(self))

    @contextmanager
    def _fitting(
        self,
        X: Any,
        workload: Workload | Callable[[Any], Workload],
        sample_weight: Any = None,
        *,
        in_memory: bool = False,
        partial: bool = False,
    ) -> Iterator[Rows]:
        """The rows of X on their device. Records X's columns, and where the fit ran.

        `workload` may be a function of the checked matrix. `in_memory` is for methods that cannot stream. With
        `partial`, a fitted estimator keeps its columns, and X must match them.
        """
        read = as_whole if in_memory else as_rows
        matrix = self._match_columns(X, read)[1] if partial and self._is_fitted() else self._learn_columns(X, read)
        workload = workload(matrix) if callable(workload) else workload
        with open_rows(matrix, sample_weight, self.backend, workload._replace(streams=not in_memory)) as rows:
            yield rows
            self.device_, self.engine_ = rows.where()

    def _predicting(
        self, X: Any, workload: Workload, sample_weight: Any = None, *, n_columns: int | None = None
    ) -> AbstractContextManager[Rows]:
        """The rows of X on their device. X has the fitted columns, or for `inverse_transform`, `n_columns` others."""
        matrix = self._match_columns(X, as_rows)[1] if n_columns is None else as_rows(X)
        if n_columns not in (None, matrix.shape[1]):
            raise ValueError(
                f"X has {matrix.shape[1]} columns, but this {type(self).__name__} transforms to {n_columns}."
            )
        return open_rows(matrix, sample_weight, self.backend, workload)

    def _learn_columns(self, X: Any, read: Callable[[Any], Any] = as_whole) -> Any:
        """Records X's columns as the fitted ones, and returns what `read` makes of X."""
        X = opened(X)
        matrix = read(X)
        self._column_names = names_of(X)
        if self._column_names or hasattr(self, "feature_names_in_") or hasattr(X, "columns"):
            validate_data(self, _outline(X, matrix), skip_check_array=True)
        self.n_features_in_ = matrix.shape[1]
        return matrix

    def _match_columns(self, X: Any, read: Callable[[Any], Any] = as_whole) -> tuple[Any, Any]:
        """X with the fitted columns in their fitted order, and what `read` makes of it."""
        X = in_order(opened(X), self._column_names)
        matrix = read(X)
        if matrix.shape[1] != self.n_features_in_ or not has_columns(X, self._column_names):
            validate_data(self, _outline(X, matrix), skip_check_array=True, reset=False)
            _require_same_names(names_of(X), self._column_names)
        return X, matrix

    def _is_fitted(self) -> bool:
        return hasattr(self, "engine_")

    def _require_fitted(self) -> None:
        if not self._is_fitted():  # scikit-learn's own check is as slow as a small prediction.
            check_is_fitted(self)


def _all_or_nothing(fit: Method) -> Method:
    @wraps(fit)
    def call(self: Estimator, *arguments: Any, **options: Any) -> Any:
        before = dict(self.__dict__)
        try:
            return fit(self, *arguments, **options)
        except BaseException:
            self.__dict__ = before
            raise

    return call


def _only_when_fitted(predict: Method) -> Method:
    @wraps(predict)
    def call(self: Estimator, *arguments: Any, **options: Any) -> Any:
        self._require_fitted()
        return predict(self, *arguments, **options)

    return call


def _on_host_for_frames(transform: Method) -> Method:
    """After `set_output`, scikit-learn puts the result in a data frame, which cannot hold a device array."""

    @wraps(transform)
    def call(self: Estimator, *arguments: Any, **options: Any) -> Array:
        result = transform(self, *arguments, **options)
        if Place.of(result).is_host:
            return result
        output = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        return result if output == "default" else to_host(result)

    return call


_FITS, _PREDICTS = (_all_or_nothing, retrying), (retrying, _only_when_fitted)
_GUARDS: dict[str, tuple[Callable[[Method], Method], ...]] = {
    **dict.fromkeys(("fit", "partial_fit"), _FITS),
    **dict.fromkeys(("predict", "predict_proba", "score", "score_samples", "inverse_transform", "assess"), _PREDICTS),
    "fit_transform": (*_FITS, _on_host_for_frames),
    "transform": (*_PREDICTS, _on_host_for_frames),
}


class Transformer(TransformerMixin, Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Clusterer(ClusterMixin, Estimator):
    saved_fields = Fields("labels_", optional=("labels_",))  # A user may delete them, to keep the file small.

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Cluster X, and return the cluster of each row.

        Parameters
        ----------
        X : array of shape (N, d)
            The training rows.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.
        sample_weight : array of shape (N,), optional
            The weight of each row. A row of weight w counts as w copies of it.

        Returns
        -------
        labels : int32 array of shape (N,)
            The cluster of each row.
        """
        return self.fit(X, sample_weight=sample_weight).labels_


def _outline(X: Any, matrix: Any) -> Any:
    """X's columns with none of its rows, for scikit-learn's checks. Those use names only if all are strings."""
    names = list(getattr(X, "column_names", getattr(X, "columns", ())))
    if not names or not all(isinstance(name, str) for name in names):
        return np.empty((0, matrix.shape[1]))
    import pandas as pd

    return pd.DataFrame(np.empty((0, matrix.shape[1])), columns=names)


def _require_same_names(given: list[Any], fitted: list[Any]) -> None:
    """Refuses column names that are known to differ. scikit-learn compares names only if all of them are strings."""
    if not given or not fitted:
        return
    for one, other in ((given, fitted), (fitted, given)):
        if one == list(range(len(one))) and all(isinstance(name, str) for name in other):
            return  # pandas numbers the columns of a frame that has no names, so they are matched by position.
    absent = [name for name in fitted if name not in given] or fitted
    raise ValueError(
        f"X must have the columns that were fitted, such as {absent[:5]}; it has {given[:5]}"
        f"{' and more' * (len(given) > 5)}. To match columns by position, pass an array."
    )


def check_distance(check: StateCheck, name: str, n_columns: int) -> Distance:
    """Validates a saved distance that is ready to measure rows of so many columns."""
    distance = check.of_type(name, Distance)
    is_as_wide = not isinstance(distance.transform, Whitening) or len(distance.transform.mean) == n_columns
    return check.require(name, is_as_wide and not distance.needs_covariance)
