"""What all estimators share: scikit-learn's protocol, and reading their input as rows."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from xpcluster.backend.arrays import Array
from xpcluster.backend.checks import as_matrix, as_weights, in_order, names_of
from xpcluster.rows import Rows, open_rows

_is_quiet = ContextVar("is_quiet", default=False)


class Estimator(BaseEstimator):
    backend: str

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
    def _changing(self, X: Any) -> Iterator[Array]:
        """X as a matrix, whose columns are the fitted ones from now on."""
        with self._all_or_nothing():
            matrix = as_matrix(X)
            validate_data(self, X if hasattr(X, "columns") else matrix, skip_check_array=True)
            self._column_names = names_of(X)
            yield matrix

    @contextmanager
    def _fitting(self, X: Any, work: float, sample_weight: Any = None) -> Iterator[Rows]:
        with (
            self._changing(X) as matrix,
            open_rows(matrix, as_weights(sample_weight, matrix.shape[0]), self.backend, work) as rows,
        ):
            self.device_, self.engine_ = rows.place.name, rows.engine.name
            yield rows

    def _applying(self, X: Any, work: float, sample_weight: Any = None) -> Any:
        self._require_fitted()
        _, matrix = self._as_fitted(X)
        return open_rows(matrix, as_weights(sample_weight, matrix.shape[0]), self.backend, work)

    def _as_fitted(self, X: Any) -> tuple[Any, Array]:
        """X with the columns that were fitted, in their order; and the same as a matrix."""
        X = in_order(X, self._column_names)
        matrix = as_matrix(X)
        if hasattr(X, "columns") or hasattr(self, "feature_names_in_") or matrix.shape[1] != self.n_features_in_:
            validate_data(self, X if hasattr(X, "columns") else matrix, skip_check_array=True, reset=False)
        return X, matrix

    def _require_fitted(self) -> None:
        if not hasattr(self, "engine_"):  # scikit-learn's own check takes as long as a small job
            check_is_fitted(self)

    def _inverting(self, X: Any, n_columns: int, work: float) -> Any:
        """The rows of X, which must have the columns that `transform` gives."""
        self._require_fitted()
        matrix = as_matrix(X)
        if matrix.shape[1] != n_columns:
            raise ValueError(
                f"X has {matrix.shape[1]} columns, but this {type(self).__name__} transforms to {n_columns}."
            )
        return open_rows(matrix, None, self.backend, work)


class Transformer(TransformerMixin, Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@contextmanager
def quietly() -> Iterator[None]:
    """For trial fits. Unlike a warnings filter, it concerns this thread alone."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def warn_of_convergence(message: str, stacklevel: int = 3) -> None:
    if not _is_quiet.get():
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)


def warn_of_fewer_clusters(found: int, wanted: int, unfinished: bool = False) -> None:
    cause = "max_iter was reached first" if unfinished else "X has no more distinct rows"
    warn_of_convergence(f"Only {found} of the {wanted} clusters hold rows: {cause}.", stacklevel=4)
