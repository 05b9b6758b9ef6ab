"""What the estimators with centres share."""

from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin

from xpcluster.backend.arrays import Array
from xpcluster.backend.checks import positive_count, real_number
from xpcluster.estimator import Transformer
from xpcluster.kmeans.lloyd import Stopping
from xpcluster.kmeans.starts import RANDOM_STARTS


class CenterEstimator(ClassNamePrefixFeaturesOutMixin, ClusterMixin, Transformer):
    init: Any
    n_init: int | str
    max_iter: int
    tol: float

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]  # ClusterMixin clears it
        return tags

    def _measuring(self, X: Any, sample_weight: Any = None) -> Any:
        self._require_fitted()
        return self._applying(X, self._work_to_apply(), sample_weight)

    def _work_to_apply(self) -> float:
        return self.cluster_centers_.shape[0]

    def _n_runs(self, usual: int) -> int:
        is_named = isinstance(self.init, str)
        if (is_named and self.init not in RANDOM_STARTS) or self.init is None or callable(self.init):
            names = ", ".join(map(repr, RANDOM_STARTS))
            raise ValueError(f"init must be {names}, centres or a partition; got {self.init!r}.")
        if self.n_init == "auto":
            return 1 if not is_named else 10 if self.init in ("random", "gaussian") else usual
        n_runs = positive_count(self.n_init, "n_init", "'auto' or ")
        return n_runs if is_named else 1

    def _stopping(self) -> Stopping:
        return Stopping(positive_count(self.max_iter, "max_iter"), real_number(self.tol, "tol"))
