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
    """Scale each column to mean 0 and standard deviation 1.

    Clustering compares rows by distance, so a column with large numbers would otherwise outweigh the rest, only because
    of its unit. The statistics are computed in float64, which keeps them accurate for float32 readings that lie far
    from zero. Unlike scikit-learn's scaler, this one refuses missing values. `AutoCluster` takes tables that have them.

    Parameters
    ----------
    with_mean : bool, default=True
        Whether to subtract each column's mean.
    with_std : bool, default=True
        Whether to divide each column by its population standard deviation, which has divisor N.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.

    Attributes
    ----------
    mean_ : float64 array of shape (d,) or None
        The mean of each column. It is None if both options are False.
    var_ : float64 array of shape (d,) or None
        The variance of each column. It is None if `with_std` is False.
    scale_ : float64 array of shape (d,) or None
        What each column is divided by: its standard deviation, or 1 if it is constant. It is None if `with_std` is
        False.
    n_samples_seen_ : int or float
        The number of rows that were fitted, or their total weight if they had weights.
    n_features_in_ : int
        The number of columns of X. If they had text names, `feature_names_in_` holds those.
    device_, engine_ : str
        The device and the engine that the fit ran on.

    See Also
    --------
    PCA : Reduces the scaled columns to a few components.

    Examples
    --------
    >>> import xpcluster as xc
    >>> scaler = xc.StandardScaler().fit([[1.0, 1000.0], [3.0, 1400.0]])
    >>> scaler.mean_.round(2).tolist(), scaler.scale_.round(2).tolist()
    ([2.0, 1200.0], [1.0, 200.0])
    >>> scaler.transform([[4.0, 1100.0]]).round(2).tolist()
    [[2.0, -0.5]]
    """

    saved_fields = Fields("mean_", "var_", "scale_", "n_samples_seen_")

    def __init__(self, with_mean: bool = True, with_std: bool = True, *, backend: str = "auto") -> None:
        self.with_mean = with_mean
        self.with_std = with_std
        self.backend = backend

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Compute the mean and the standard deviation of each column.

        Parameters
        ----------
        X : array of shape (N, d)
            The training rows. They may also be a stream or a Dask array.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.
        sample_weight : array of shape (N,), optional
            The weight of each row. A row of weight w counts as w copies of it.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting(X, _WORK, sample_weight) as rows:
            self._learn(rows.moments(), rows.is_weighted, X)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch to the rows that were seen so far.

        The result is that of one `fit` on all the rows.

        Parameters
        ----------
        X : array of shape (N, d)
            The batch.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.
        sample_weight : array of shape (N,), optional
            The weight of each row. A row of weight w counts as w copies of it.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting(X, _WORK, sample_weight, partial=True) as rows:
            moments = rows.moments()
            is_weighted = rows.is_weighted
            if self._is_fitted():
                moments = self._moments_so_far(rows).merge(moments)
                is_weighted = is_weighted or isinstance(self.n_samples_seen_, float)
            self._learn(moments, is_weighted, X)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Compute the statistics of X, and scale X with them.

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
        array of shape (N, d)
            The scaled rows.
        """
        with self._fitting(X, _WORK, sample_weight) as rows:
            self._learn(rows.moments(), rows.is_weighted, X)
            return like_input(self._apply(rows), X)

    def transform(self, X: Any) -> Array:
        """Scale rows with the fitted statistics.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the columns that were fitted.

        Returns
        -------
        array of shape (N, d)
            The scaled rows.
        """
        with self._predicting(X, _WORK) as rows:
            return like_input(self._apply(rows), X)

    def inverse_transform(self, X: Any) -> Array:
        """Map scaled rows back to their original units.

        Parameters
        ----------
        X : array of shape (N, d)
            Scaled rows, or cluster centres that were found among them.

        Returns
        -------
        array of shape (N, d)
            The rows in the original units.
        """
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
