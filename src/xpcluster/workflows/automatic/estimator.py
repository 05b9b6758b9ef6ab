"""The `MergedMixture` estimator."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, block_rows, like_input, spans, to_host
from xpcluster.backend.checks import as_generator, checked_n_clusters, positive_count, require_one_each
from xpcluster.estimator import FLOAT64, Clusterer, Fields, StateCheck, saveable, warn_of_fewer_clusters
from xpcluster.numbering import falling_weight_numbers
from xpcluster.rows import Block, Rows
from xpcluster.runtime.blas import blas
from xpcluster.runtime.progress import Progress
from xpcluster.runtime.threads import waves
from xpcluster.runtime.workload import Workload
from xpcluster.workflows.automatic.choice import EVIDENCE_COLUMNS
from xpcluster.workflows.automatic.model import (
    GroupedGaussians,
    Measure,
    distances,
    likeliest_clusters,
    measure_block,
    probabilities,
)
from xpcluster.workflows.automatic.sample import SAMPLE_ROWS, Sample
from xpcluster.workflows.automatic.search import Answer, search
from xpcluster.workflows.automatic.trials import MOST_CLUSTERS

_PARTS_AT_ONCE = 16
_USUAL_KS = range(1, 21)
_MOST_GIVEN_CLUSTERS = 1000
_SAMPLE_ROWS_PER_CLUSTER = 20
_OPERATIONS = 64  # For each value of X, in one pass.


@saveable
class MergedMixture(Clusterer):
    """Find the clusters' shapes and their number, by merging the components of a Gaussian mixture.

    A mixture with more components than needed is fitted to halves of the rows. Components are merged unless the
    rows thin out between them, so a cluster may be skewed or curved. K is the level of merging that lasts longest
    and repeats best. The model comes from a sample of at most 5,000 rows, and then labels all rows.

    The columns should be scaled. They need not be projected: the search chooses its own few dimensions.

    Parameters
    ----------
    n_clusters : int, range, list of int or "auto", default="auto"
        The number of clusters, or the numbers to choose from. "auto" is range(1, 21). None may be above 1,000, and
        those above 60 are not searched.
    random_state : int, Generator, RandomState or None, default=0
    backend, progress
        As for `KMeans`.

    Attributes
    ----------
    labels_ : int32 array of shape (N,)
        Each row's most probable cluster. Clusters are numbered by falling size.
    n_clusters_ : int
    cluster_centers_ : float64 array of shape (K, d)
        The mean of each cluster's rows. That of a curved cluster may lie outside it.
    has_structure_ : bool
        Whether the rows thin out anywhere, between clusters or in a single column.
    other_level_ : int or None
        Another number of clusters that is also clear and stable, if there is one.
    evidence_ : DataFrame
        A row for each K from 2 that was considered. "valley" is the significance of the weakest boundary on
        held-out rows, in standard errors. "persistence" is the logarithm of the factor by which that boundary is
        more significant than the weakest of K + 1 clusters. "stability" is the Jaccard index, between trials, of
        the cluster that repeats worst. "score" combines the last two with K. "valley_spread" and "stability_spread" are
        standard deviations over the trials.
    notes_ : list of str
        What was chosen and why, in sentences.
    gaussians_ : GroupedGaussians
        The components, and the cluster of each.
    n_rows_used_ : int
        The size of the sample.
    device_, engine_ : str
        Where the rows were labelled. The sample is studied on the host.

    Examples
    --------
    >>> import numpy as np
    >>> from xpcluster.workflows.automatic import MergedMixture
    >>> X = np.random.default_rng(0).normal(size=(300, 3))
    >>> X[:100, 0] += 10
    >>> np.bincount(MergedMixture().fit_predict(X)).tolist()
    [200, 100]
    """

    saved_fields = Fields(
        "n_clusters_",
        "cluster_centers_",
        "has_structure_",
        "other_level_",
        "evidence_",
        "notes_",
        "n_rows_used_",
        "gaussians_",
    )

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        random_state: Any = 0,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.random_state = random_state
        self.backend = backend
        self.progress = progress

    def fit(
        self, X: Any, y: Any = None, *, groups: Any = None, resolution: Any = None, coarsest_steps: Any = None
    ) -> Self:
        """Cluster X, of shape (N, d).

        `groups` has a label for each row. Rows with the same label are held out together, if there are at least
        four groups and they can be divided about evenly.

        `resolution` has the step in which each column is logged, in X's units. By default it is measured from X,
        which fails once the rows have been projected, imputed or scaled within groups. For projected rows, give a
        matrix with a row for each original column: the change in X when that column rises by one step.

        A measured step that reaches its column's entry in `coarsest_steps` is taken for a gap between states.
        """
        rng = as_generator(self.random_state)
        workload = Workload(2 * _OPERATIONS, in_float64=True)
        with Progress(self.progress) as progress, self._fitting(X, workload) as rows:
            ks = _checked_ks(self.n_clusters, rows.n_rows)
            size = max(SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * ks[0])
            sample = Sample.draw(rows, size, rng, resolution, coarsest_steps)
            answer = search(sample, ks, _sampled_groups(groups, sample, rows.n_rows), rng, progress)
            self._label(rows, answer.model, X)
            self._explain(answer, ks, len(sample.numbers), rows.n_rows)
        if self.n_clusters_ < ks[0]:
            warn_of_fewer_clusters(self.n_clusters_, ks[0])
        return self

    def fit_predict(self, X: Any, y: Any = None, **options: Any) -> Array:  # type: ignore[override]
        return self.fit(X, **options).labels_

    def predict(self, X: Any, missing: Any = None) -> Array:
        """Each row's most probable cluster.

        `missing` is a NumPy mask in X's shape. The cells that it marks are ignored, and may hold anything.
        """
        return self._measure(X, likeliest_clusters, missing)

    def predict_proba(self, X: Any, missing: Any = None) -> Array:
        """The probability of each cluster, of shape (N, K). A row with `missing` cells is judged on the others."""
        return self._measure(X, probabilities, missing)

    def distances(self, X: Any, missing: Any = None) -> Array:
        """The Mahalanobis distance from each row to the nearest component of each cluster, of shape (N, K).

        For a row with `missing` cells, it is the root of the squared distance that is expected from its other
        cells. Such a row therefore does not look more typical for having fewer readings.
        """
        self._require_fitted()
        return self._measure(X, distances, missing)

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        model = check.of_type("gaussians_", GroupedGaussians)
        check.require("gaussians_", len(model.origin) == self.n_features_in_)
        check.require("n_clusters_", check.count("n_clusters_") == model.n_clusters)
        check.array("cluster_centers_", FLOAT64, model.n_clusters, self.n_features_in_)
        check.require("evidence_", list(check.of_type("evidence_", pd.DataFrame)) == EVIDENCE_COLUMNS)
        check.of_type("has_structure_", bool)
        check.of_type("other_level_", int, type(None))
        check.items("notes_", str)
        check.count("n_rows_used_")

    def _label(self, rows: Rows, model: GroupedGaussians, X: Any) -> None:
        """Drops any cluster that wins no row, numbers the others by size, and labels the rows."""
        labels, sums = zip(*rows.map(partial(_labels_and_sums, model)), strict=True)
        found = np.concatenate(labels)
        sizes = np.bincount(found, minlength=model.n_clusters)
        numbers = falling_weight_numbers(found, model.n_clusters, None)
        self.gaussians_ = model.renumbered(np.where(sizes > 0, numbers, -1))
        self.n_clusters_ = self.gaussians_.n_clusters
        order = np.argsort(numbers)[: self.n_clusters_]
        self.cluster_centers_ = like_input(model.origin + np.sum(sums, axis=0)[order] / sizes[order, None], X)
        column = rows.column(partial(measure_block, self.gaussians_, likeliest_clusters, None))
        self.labels_ = like_input(rows.joined(column), X)

    def _explain(self, answer: Answer, ks: list[int], n_used: int, n_rows: int) -> None:
        choice = answer.choice
        self.has_structure_ = choice.has_structure
        self.other_level_ = choice.other_level
        self.evidence_ = answer.evidence.loc[: max(ks[-1], _USUAL_KS[-1])]
        self.n_rows_used_ = n_used
        self.notes_ = list(choice.notes)
        if self.n_clusters_ < choice.k:
            self.notes_.append(f"Only {self.n_clusters_} of those clusters hold rows.")
        if len(ks) > 1 and ks[-1] > MOST_CLUSTERS:
            self.notes_.append(f"K above {MOST_CLUSTERS} was not tried.")
        if n_used < n_rows:
            self.notes_.append(f"The model comes from a sample of {n_used:,} of the {n_rows:,} rows.")

    def _measure(self, X: Any, measure: Measure, missing: Any) -> Array:
        k = self.n_clusters_
        with self._predicting(X, Workload(_OPERATIONS, lambda n, _: 8 * k * n, in_float64=True)) as rows:
            function = partial(measure_block, self.gaussians_, measure, _checked_mask(missing, rows))
            return like_input(rows.output(function, None if measure is likeliest_clusters else k), X)


def _labels_and_sums(model: GroupedGaussians, block: Block) -> tuple[HostArray, HostArray]:
    """Each row's cluster, and for each cluster the sum of its rows' gaps from the model's origin."""
    place, k = block.place, model.n_clusters
    labels, origin = measure_block(model, likeliest_clusters, None, block), place.put(model.origin)
    numbers = place.put(np.arange(k, dtype=np.int32))

    def sums_of(span: slice) -> Array:
        return as_float64(numbers[:, None] == labels[span]) @ (as_float64(block.values[span, :]) - origin)

    with block.engine.steady_algebra():
        parts = list(spans(block.n_rows, block_rows(block.values, k + len(model.origin))))
        sums = sum(
            part for wave in waves(len(parts), _PARTS_AT_ONCE) for part in blas.run_in(place, sums_of, parts[wave])
        )
    return to_host(labels), to_host(sums)


def _checked_ks(n_clusters: Any, n_rows: int) -> list[int]:
    """The rising numbers of clusters to choose from."""
    if isinstance(n_clusters, str) and n_clusters == "auto":
        n_clusters = _USUAL_KS
    if isinstance(n_clusters, range):
        rising = n_clusters if n_clusters.step > 0 else n_clusters[::-1]
        _require_few(rising[-1:])
        n_clusters = rising[: MOST_CLUSTERS + 1]
    elif not isinstance(n_clusters, list | tuple | np.ndarray):
        n_clusters = [n_clusters]
    ks = sorted({positive_count(k, "n_clusters", "'auto', a range or ") for k in n_clusters})
    if not ks:
        raise ValueError("n_clusters is empty: it must hold at least one number of clusters.")
    checked_n_clusters(ks[0], n_rows)
    _require_few(ks[-1:])
    return ks


def _require_few(ks: Sequence[int]) -> None:
    if any(k > _MOST_GIVEN_CLUSTERS for k in ks):
        raise ValueError(
            f"n_clusters is too large; the limit is {_MOST_GIVEN_CLUSTERS:,}. For more, use method='kmeans'."
        )


def _sampled_groups(groups: Any, sample: Sample, n_rows: int) -> HostArray | None:
    """The groups of the sampled rows, numbered from 0."""
    if groups is None:
        return None
    groups = np.asarray(groups) if Place.of(groups).is_host else to_host(groups)
    require_one_each(groups.shape, n_rows, "groups")
    return pd.factorize(groups[sample.numbers], use_na_sentinel=False)[0]


def _checked_mask(missing: Any, rows: Rows) -> HostArray | None:
    if missing is None:
        return None
    mask = np.asarray(missing) if Place.of(missing).is_host else to_host(missing)
    if mask.dtype != bool or mask.shape != (rows.n_rows, rows.n_columns):
        raise ValueError(
            f"missing must be a boolean mask of X's shape, {(rows.n_rows, rows.n_columns)}; "
            f"got {mask.dtype} of shape {mask.shape}."
        )
    return mask
