"""The `ClusterwiseClassifier` estimator."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import array_api_compat as compat
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from xpcluster.backend.arrays import Array, HostArray, like_input, to_host
from xpcluster.backend.checks import as_weights, from_xarray
from xpcluster.estimator import (
    Estimator,
    Fields,
    StateCheck,
    saveable,
    set_existing_params,
)


@saveable
class ClusterwiseClassifier(ClassifierMixin, Estimator):
    """Cluster the rows, and then fit a separate classifier in each cluster.

    The link between the readings and a class can differ from one operating state to another. A simple classifier for
    each state can then do better than one for all rows. A new row is first assigned to a cluster, and that cluster's
    classifier predicts its class.

    `save` does not take this model, because it holds classifiers of another library. Use `pickle` to store it.

    Parameters
    ----------
    clusterer : estimator
        Any estimator with `fit_predict` and `predict`, or a `Pipeline` that ends in one. It does not see the classes.
    classifier : scikit-learn classifier
        It is cloned for each cluster, and runs on the CPU. It gets the rows as they were given, without the
        transformations of the clusterer's pipeline. A cluster that holds only one class always predicts that class.
    backend : str, default="auto"
        Where the clusterer computes, as in `KMeans`. Any value but "auto" replaces the clusterer's own.

    Attributes
    ----------
    clusterer_ : estimator
        The fitted clone of `clusterer`.
    classifiers_ : dict
        The fitted classifier of each cluster, with the cluster's number as its key.
    classes_ : NumPy array of shape (n_classes,)
        The classes, in sorted order.

    Examples
    --------
    Faults have high readings in one state and low readings in the other, so one linear classifier would fail.

    >>> import xpcluster as xc
    >>> from sklearn.linear_model import LogisticRegression
    >>> X = [[0.0], [1.0], [4.0], [5.0], [100.0], [101.0], [104.0], [105.0]]
    >>> y = ["ok", "ok", "fault", "fault", "fault", "fault", "ok", "ok"]
    >>> model = xc.ClusterwiseClassifier(xc.KMeans(2, random_state=0), LogisticRegression()).fit(X, y)
    >>> model.predict([[4.5], [104.5]]).tolist()
    ['fault', 'ok']
    """

    saved_fields = Fields("clusterer_", "classifiers_", "classes_", fallback="_fallback")

    def __init__(self, clusterer: BaseEstimator, classifier: BaseEstimator, *, backend: str = "auto") -> None:
        self.clusterer = clusterer
        self.classifier = classifier
        self.backend = backend

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Cluster X, and fit a classifier on the rows of each cluster.

        Parameters
        ----------
        X : array of shape (N, d)
            The training rows.
        y : array of shape (N,)
            The class of each row.
        sample_weight : array of shape (N,), optional
            The weight of each row. It is passed to both the clusterer and the classifiers.

        Returns
        -------
        self
            The fitted estimator.
        """
        if not (hasattr(self.clusterer, "fit_predict") and hasattr(self.clusterer, "predict")):
            raise ValueError(
                f"The clusterer, which comes first, needs fit_predict and predict; got {self.clusterer!r}."
            )
        X = from_xarray(X)
        matrix = self._learn_columns(X)
        n = matrix.shape[0]
        clusterer = clone(self.clusterer)
        if y is None:
            raise ValueError("ClusterwiseClassifier requires y to be passed, but the target y is None.")
        classes, weights = column_or_1d(_on_host(y), warn=True), as_weights(sample_weight, n)
        check_classification_targets(classes)
        _require_one_each(classes, n)
        if self.backend != "auto":
            set_existing_params(clusterer, backend=self.backend)
        prefix = f"{clusterer.steps[-1][0]}__" if isinstance(clusterer, Pipeline) else ""
        labels = to_host(clusterer.fit_predict(X, **_weighted(weights, slice(None), prefix)))
        counted = np.arange(n) if weights is None else np.flatnonzero(weights)
        self.clusterer_ = clusterer
        self.classes_ = np.unique(classes)
        self.classifiers_ = {}
        # A new row may fall in a cluster that had no training rows. It then gets the most common class.
        self._fallback = DummyClassifier().fit(np.zeros((n, 1)), classes, weights)
        table = X if hasattr(X, "columns") else to_host(matrix)
        for cluster, members in _members(labels[counted]):
            rows = counted[members]
            model = clone(self.classifier) if len(np.unique(classes[rows])) > 1 else DummyClassifier()
            try:
                model.fit(_safe_indexing(table, rows), classes[rows], **_weighted(weights, rows))
            except ValueError as error:
                raise ValueError(
                    f"The classifier failed on the {len(rows)} rows of cluster {cluster}: {error}"
                ) from error
            self.classifiers_[cluster] = model
        return self

    def predict(self, X: Any) -> Array:
        """Predict the class of each row with the classifier of its cluster.

        A row that falls in a cluster with no training rows gets the most common class.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the columns that were fitted.

        Returns
        -------
        classes : array of shape (N,)
            The predicted classes.
        """
        parts = [(rows, model.predict(table)) for rows, table, model in self._by_cluster(X)]
        rows, classes = zip(*parts, strict=True)
        result = np.concatenate(classes).astype(self.classes_.dtype)[np.argsort(np.concatenate(rows))]
        return like_input(result, X) if result.dtype.kind in "biuf" else result

    @available_if(lambda self: hasattr(self.classifier, "predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        """Predict the probability of each class with the classifier of each row's cluster.

        This method exists only if the classifier has it.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the columns that were fitted.

        Returns
        -------
        probabilities : array of shape (N, n_classes)
            The columns are in the order of `classes_`. A class that a cluster never saw has probability 0 in it.
        """
        self._require_fitted()  # `available_if` hides this method from the base class, which checks for the others.
        parts = list(self._by_cluster(X))
        result = np.zeros((sum(len(rows) for rows, _, _ in parts), len(self.classes_)))
        for rows, table, model in parts:
            result[np.ix_(rows, np.searchsorted(self.classes_, model.classes_))] = model.predict_proba(table)
        return like_input(result, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy of the predictions for X.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the columns that were fitted.
        y : array of shape (N,)
            The true class of each row.
        sample_weight : array of shape (N,), optional
            The weight of each row. A row of weight w counts as w copies of it.

        Returns
        -------
        float
            The weighted fraction of the rows that are classified correctly.
        """
        predicted, classes = _on_host(self.predict(X)), column_or_1d(_on_host(y))
        _require_one_each(classes, len(predicted))
        return float(np.average(predicted == classes, weights=as_weights(sample_weight, len(predicted))))

    def validate_state(self, check: StateCheck) -> None:
        """The class declares its state only so that `save` can name the classifier that it refuses."""
        raise ValueError("no model file holds a fitted ClusterwiseClassifier")

    def _required_fields(self) -> Iterable[str]:
        return self._get_param_names()

    def _by_cluster(self, X: Any) -> Iterator[tuple[HostArray, Any, Any]]:
        """For each cluster: the numbers of its rows in X, those rows, and its classifier."""
        X, matrix = self._match_columns(X)
        table = X if hasattr(X, "columns") else to_host(matrix)
        for cluster, rows in _members(to_host(self.clusterer_.predict(X))):
            yield rows, _safe_indexing(table, rows), self.classifiers_.get(cluster, self._fallback)


def _require_one_each(classes: HostArray, n_rows: int) -> None:
    if len(classes) != n_rows:
        raise ValueError(f"y must have one class for each of the {n_rows} rows; it has {len(classes)}.")


def _members(labels: HostArray) -> Iterator[tuple[int, HostArray]]:
    order = np.argsort(labels, kind="stable")
    clusters, starts = np.unique(labels[order], return_index=True)
    return zip(clusters.tolist(), np.split(order, starts[1:]), strict=True)


def _weighted(weights: HostArray | None, rows: Any, prefix: str = "") -> dict[str, HostArray]:
    return {} if weights is None else {f"{prefix}sample_weight": weights[rows]}


def _on_host(values: Any) -> Any:
    return to_host(values) if compat.is_array_api_obj(values) else values
