"""The `StandardScaler` estimator."""

from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin

from xpcluster.backend.arrays import Array, like_input, namespace
from xpcluster.backend.checks import require_finite, require_flag
from xpcluster.engine.protocols.statistics import Moments
from xpcluster.estimator import (
    FLOAT64,
    Fields,
    StateCheck,
    Transformer,
    saveable,
)
from xpcluster.rows import Rows
from xpcluster.runtime.workload import Workload

_WORK = Workload(operations=8)
ROUNDING_NOISE = 2.0**-50  # a column that varies by less than this share of its mean is constant


@saveable
class StandardScaler(OneToOneFeatureMixin, Transformer):
    """Centre each column and divide it by its population standard deviation.

    Parameters
    ----------
    with_mean, with_std : bool, default=True
    backend : str, default="auto"
        "auto", "numpy", "cupy" or "cupy:N"; append "+portable" for the portable engine.

    Attributes
    ----------
    mean_, var_, scale_ : float64 arrays of shape (d,)
        `scale_` is 1 for a constant column. Without `with_std`, `var_` and `scale_` are None; with
        neither option, so is `mean_`.
    n_samples_seen_ : int, or the total weight
    device_, engine_ : str
        Where the fit ran.
    """

    saved_fields = Fields("mean_", "var_", "scale_", "n_samples_seen_")

    def __init__(self, with_mean: bool = True, with_std: bool = True, *, backend: str = "auto") -> None:
        self.with_mean = with_mean
        self.with_std = with_std
        self.backend = backend

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        with self._fitting(X, _WORK, sample_weight) as rows:
            self._learn(rows.moments(), rows.is_weighted, X)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add these rows to those seen so far. The result is that of one `fit` on them all."""
        with self._fitting(X, _WORK, sample_weight, partial=True) as rows:
            moments = rows.moments()
            is_weighted = rows.is_weighted
            if self._is_fitted():
                moments = self._moments_so_far(rows).merge(moments)
                is_weighted = is_weighted or isinstance(self.n_samples_seen_, float)
            self._learn(moments, is_weighted, X)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        with self._fitting(X, _WORK, sample_weight) as rows:
            self._learn(rows.moments(), rows.is_weighted, X)
            return like_input(self._apply(rows), X)

    def transform(self, X: Any) -> Array:
        with self._predicting(X, _WORK) as rows:
            return like_input(self._apply(rows), X)

    def inverse_transform(self, X: Any) -> Array:
        with self._predicting(X, _WORK, n_columns=self.n_features_in_) as rows:
            return like_input(self._apply(rows, inverse=True), X)

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        if check.of_type("with_mean", bool):
            check.array("mean_", FLOAT64, self.n_features_in_)
        if check.of_type("with_std", bool):
            check.require("scale_", check.array("scale_", FLOAT64, self.n_features_in_).all())

    def _moments_so_far(self, rows: Rows) -> Moments:
        if (self.with_std and self.var_ is None) or (self.with_mean and self.mean_ is None):
            raise ValueError("with_mean or with_std was off for the rows seen so far; start again with fit.")
        zeros = rows.place.zeros(rows.n_columns, rows.place.xp.float64)
        mean, variance = (zeros if values is None else rows.place.put(values) for values in (self.mean_, self.var_))
        return Moments(self.n_samples_seen_, mean, variance * self.n_samples_seen_)

    def _learn(self, moments: Moments, is_weighted: bool, X: Any) -> None:
        require_flag(self.with_mean, "with_mean")
        require_flag(self.with_std, "with_std")
        weight, mean, squares, _ = moments
        xp = namespace(mean)
        require_finite(float(xp.max(squares)))
        variance = squares / weight
        deviation = xp.sqrt(variance)
        scale = xp.where(deviation > ROUNDING_NOISE * xp.abs(mean), deviation, xp.ones_like(mean))
        self.n_samples_seen_ = float(weight) if is_weighted else int(weight)
        self.mean_ = like_input(mean, X) if self.with_mean or self.with_std else None
        self.var_ = like_input(variance, X) if self.with_std else None
        self.scale_ = like_input(scale, X) if self.with_std else None

    def _apply(self, rows: Rows, inverse: bool = False) -> Array:
        zeros = rows.place.zeros(rows.n_columns, rows.place.xp.float64)
        mean = rows.place.put(self.mean_) if self.with_mean else zeros
        scale = rows.place.put(self.scale_) if self.with_std else zeros + 1
        shift, factor = (-mean / scale, scale) if inverse else (mean, 1 / scale)
        return rows.output(
            lambda block: block.engine.standardize(block.values, block.place.put(shift), block.place.put(factor)),
            rows.n_columns,
        )
