"""What all estimators share: scikit-learn's protocol, and reading their input as rows."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from xpcluster.backend.arrays import Array, Place, to_host
from xpcluster.backend.checks import has_columns, in_order, names_of
from xpcluster.backend.warning import warn
from xpcluster.backend.workload import Workload
from xpcluster.rows import Rows, as_rows, as_whole, open_rows, retrying
from xpcluster.rows.sources import opened

_is_quiet = ContextVar("is_quiet", default=False)
_COMPUTING_METHODS = {"fit", "partial_fit", "fit_transform", "transform", "inverse_transform", "predict", "score"}


def _framed_on_host(transform: Callable[..., Array]) -> Callable[..., Array]:
    """After `set_output`, scikit-learn puts the result in a data frame, which cannot hold a device array."""

    @wraps(transform)
    def call(self: Any, *arguments: Any, **options: Any) -> Array:
        result = transform(self, *arguments, **options)
        if Place.of(result).is_host:
            return result
        output = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        return result if output == "default" else to_host(result)

    return call


class Estimator(BaseEstimator):
    backend: str

    def __init_subclass__(cls, **options: Any) -> None:
        """Each method that computes gets a second try if a GPU runs out of memory."""
        for name in _COMPUTING_METHODS & set(vars(cls)):
            method = retrying(vars(cls)[name])
            setattr(cls, name, _framed_on_host(method) if name in ("transform", "fit_transform") else method)
        super().__init_subclass__(**options)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """The estimator changes only if the block succeeds, so a failed fit loses nothing."""
        before = dict(self.__dict__)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    @contextmanager
    def _changing(self, X: Any, read: Callable[[Any], Any] = as_whole) -> Iterator[Any]:
        """What `read` makes of X, whose columns are the fitted ones from now on."""
        with self._all_or_nothing():
            X = opened(X)
            matrix = read(X)
            self._column_names = names_of(X)
            if self._column_names or hasattr(self, "feature_names_in_") or hasattr(X, "columns"):
                validate_data(self, _outline(X, matrix), skip_check_array=True)
            self.n_features_in_ = matrix.shape[1]
            yield matrix

    @contextmanager
    def _fitting(self, X: Any, workload: Workload, sample_weight: Any = None) -> Iterator[Rows]:
        with self._changing(X, as_rows) as matrix, self._working(matrix, workload, sample_weight) as rows:
            yield rows

    @contextmanager
    def _continuing(self, X: Any, workload: Workload, sample_weight: Any = None) -> Iterator[Rows]:
        """For `partial_fit`: the first call settles the columns."""
        if not self._is_fitted():
            with self._fitting(X, workload, sample_weight) as rows:
                yield rows
            return
        with self._all_or_nothing(), self._working(self._as_fitted(X, as_rows)[1], workload, sample_weight) as rows:
            yield rows

    @contextmanager
    def _working(self, matrix: Any, workload: Workload, sample_weight: Any) -> Iterator[Rows]:
        with open_rows(matrix, sample_weight, self.backend, workload) as rows:
            yield rows
            self.device_, self.engine_ = rows.where()

    def _applying(self, X: Any, workload: Workload, sample_weight: Any = None) -> AbstractContextManager[Rows]:
        self._require_fitted()
        return open_rows(self._as_fitted(X, as_rows)[1], sample_weight, self.backend, workload)

    def _as_fitted(self, X: Any, read: Callable[[Any], Any] = as_whole) -> tuple[Any, Any]:
        """X with the columns that were fitted, in their order; and what `read` makes of it."""
        X = in_order(opened(X), self._column_names)
        matrix = read(X)
        if matrix.shape[1] != self.n_features_in_ or not has_columns(X, self._column_names):
            validate_data(self, _outline(X, matrix), skip_check_array=True, reset=False)
            _require_same_names(names_of(X), self._column_names)
        return X, matrix

    def _is_fitted(self) -> bool:
        return hasattr(self, "engine_")

    def _require_fitted(self) -> None:
        if not self._is_fitted():  # scikit-learn's own check takes as long as a small job
            check_is_fitted(self)

    def _inverting(self, X: Any, n_columns: int, workload: Workload) -> AbstractContextManager[Rows]:
        """The rows of X, which must have the columns that `transform` gives."""
        self._require_fitted()
        matrix = as_rows(X)
        if matrix.shape[1] != n_columns:
            raise ValueError(
                f"X has {matrix.shape[1]} columns, but this {type(self).__name__} transforms to {n_columns}."
            )
        return open_rows(matrix, None, self.backend, workload)


class Transformer(TransformerMixin, Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Clusterer(ClusterMixin, Estimator):
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        return self.fit(X, sample_weight=sample_weight).labels_


def _outline(X: Any, matrix: Any) -> Any:
    """X's columns with none of its rows, for scikit-learn's checks. Those take names only if all are text."""
    names = list(getattr(X, "column_names", getattr(X, "columns", ())))
    if not names or not all(isinstance(name, str) for name in names):
        return np.empty((0, matrix.shape[1]))
    import pandas as pd

    return pd.DataFrame(np.empty((0, matrix.shape[1])), columns=names)


def _require_same_names(given: list[Any], fitted: list[Any]) -> None:
    """For the names that scikit-learn does not compare. It is called once they are known to differ."""
    if not given or not fitted:
        return
    for one, other in ((given, fitted), (fitted, given)):
        if one == list(range(len(one))) and all(isinstance(name, str) for name in other):
            return  # pandas numbers the columns of a frame that has no names
    absent = [name for name in fitted if name not in given] or fitted
    raise ValueError(
        f"X must have the columns that were fitted, such as {absent[:5]}; it has {given[:5]}"
        f"{' and more' * (len(given) > 5)}. To match columns by position, pass an array."
    )


@contextmanager
def quietly() -> Iterator[None]:
    """For trial fits. Unlike a warnings filter, it concerns this thread alone."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def warn_of_convergence(message: str) -> None:
    if not _is_quiet.get():
        warn(message, ConvergenceWarning)


def warn_of_fewer_clusters(found: int, wanted: int, unfinished: bool = False) -> None:
    cause = "max_iter was reached first" if unfinished else "X has no more distinct rows"
    warn_of_convergence(f"Only {found} of the {wanted} clusters hold rows: {cause}.")
