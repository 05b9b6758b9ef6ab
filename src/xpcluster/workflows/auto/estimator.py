"""The `AutoCluster` estimator."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin

from xpcluster.backend.arrays import Array, HostArray, like_input, to_host
from xpcluster.backend.checks import as_generator, matching_names
from xpcluster.distances import Distance
from xpcluster.estimator import (
    FLOATS,
    Estimator,
    Fields,
    StateCheck,
    check_distance,
    saveable,
)
from xpcluster.rows import as_rows, measuring, open_rows
from xpcluster.rows.partition import Partition
from xpcluster.runtime import scratch
from xpcluster.runtime.progress import Progress
from xpcluster.tables.options import Reading
from xpcluster.tables.roles import TIME
from xpcluster.tables.table import Table
from xpcluster.workflows.auto import space
from xpcluster.workflows.auto.cleaning import Cleaned, Cleaning
from xpcluster.workflows.auto.columns import columns_named, known_labels, left_out_columns, listed, matched
from xpcluster.workflows.auto.doubts import flag_notes
from xpcluster.workflows.auto.imputation import Imputer
from xpcluster.workflows.auto.numbers import inherited_numbers
from xpcluster.workflows.auto.opening import open_table
from xpcluster.workflows.auto.profiles import describe_clusters, profile
from xpcluster.workflows.auto.readings import Readings, cells_of, find_readings
from xpcluster.workflows.auto.room import require_memory_for_results
from xpcluster.workflows.auto.row_table import row_table
from xpcluster.workflows.auto.settings import Settings, checked_long, settle
from xpcluster.workflows.auto.severity import true_distances
from xpcluster.workflows.auto.steps import fit_steps
from xpcluster.workflows.auto.summary import summarize_input, summarize_model, summarize_rows
from xpcluster.workflows.auto.view import View, flat_points, sampled_silhouettes


class Assessment(NamedTuple):
    """`rows` is as `AutoCluster.rows_`; `summary` counts them."""

    rows: pd.DataFrame
    summary: dict[str, Any]


class _Placed(NamedTuple):
    """The rows that get a cluster, in the space of the model."""

    kept: HostArray
    matrix: HostArray
    scores: Array


@saveable
class AutoCluster(ClusterMixin, Estimator):
    """From a real table to explained clusters: choose columns, fill, scale, project, choose K, and cluster.

    Parameters
    ----------
    n_clusters : int, range or "auto", default="auto"
        "auto" is range(1, 21); from a range, `select_k` chooses.
    method : str, default="kmeans"
        Or "divisive", or any linkage of `xpcluster.linkage`.
    distance : str or Distance, optional
        With "kmeans", any but "sqeuclidean" means `GradientKMeans`.
    scale : {"auto", "standard", "robust", "none"}, default="auto"
    pca : float, int, None or "auto", default="auto"
        For both, "auto" is what keeps the distance's meaning: for Euclidean ones, standard and 0.95.
    within : str, optional
        A column of groups, such as subjects or machines. Each is scaled by itself.
    use, ignore : names of columns, optional
        To cluster on, or to leave out, whatever they look like.
    known : str, optional
        A column of known labels to compare the clusters with. Or pass `y`.
    time : str, optional
        The time column; by default the first that looks like one.
    long : "auto", None or names of columns, default="auto"
        A long table (time, tag, value) is pivoted, and results then have a row for each time. None never pivots.
        Names settle an unclear case: the columns that identify a row, then the tag, then the value.
    missing : words or numbers, optional
        More ways in which the table says "no reading", such as "ERR" or -999.
    codes : "auto", None or dict, default="auto"
        Numbers such as -999 that stand for "no reading" in one column. "auto" finds them, and None finds none.
        ``{column: values}`` sets the codes of those columns, or clears them with an empty list; the others are found.
    fill : bool or "mean", default=True
        Missing cells are imputed from similar rows where those agree, and otherwise with the column's mean.
        "mean" always takes the mean. If False, a missing cell is an error.
    novelty_rate : float, default=0.01
        The share of rows like the fitted ones that are flagged as novel.
    n_prototypes : int, optional
        For a linkage on many rows, as in `AgglomerativeClustering`.
    random_state : default=0
    backend, progress
        As for `KMeans`.

    Attributes
    ----------
    labels_ : int32 array of shape (N,)
        −1 for a row with nothing to go on.
    rows_ : DataFrame
        A row for each input row: row, cluster, distance, margin, novel, filled, wild, and the columns left out.
        It has the index of a pandas frame. It is not saved with the model.
    centers_, spreads_, contrasts_ : DataFrames
        By cluster and column: mean, standard deviation, and distance from the other rows in deviations.
    summary_ : dict
        Plain data: what was done and found, and what sets each cluster apart.
    columns_ : list of str
    left_out_ : dict
        The reason for each other column.
    codes_ : dict
        The codes of each column that has some. `predict` takes the same ones as missing, and finds no more.
    n_clusters_, model_, pca_, selection_, distance_, device_, engine_
    """

    centers_: pd.DataFrame

    saved_fields = Fields(
        "labels_",
        "centers_",
        "spreads_",
        "contrasts_",
        "summary_",
        "columns_",
        "left_out_",
        "codes_",
        "n_clusters_",
        "model_",
        "pca_",
        "selection_",
        "distance_",
        input_columns="_all_names",
        had_column_names="_had_names",
        cleaning="_cleaning",
        imputer="_imputer",
        cluster_numbers="_numbers",
        centers="_centers",
        novelty="_novelty",
        optional=("labels_",),
    )

    def __init__(
        self,
        n_clusters: Any = "auto",
        method: str = "kmeans",
        *,
        distance: str | Distance | None = None,
        scale: str | None = "auto",
        pca: Any = "auto",
        within: str | None = None,
        use: Any = None,
        ignore: Any = None,
        known: str | None = None,
        time: str | None = None,
        long: Any = "auto",
        missing: Any = None,
        codes: Any = "auto",
        fill: bool | str = True,
        novelty_rate: float = 0.01,
        n_prototypes: int | None = None,
        random_state: Any = 0,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.distance = distance
        self.scale = scale
        self.pca = pca
        self.within = within
        self.use = use
        self.ignore = ignore
        self.known = known
        self.time = time
        self.long = long
        self.missing = missing
        self.codes = codes
        self.fill = fill
        self.novelty_rate = novelty_rate
        self.n_prototypes = n_prototypes
        self.random_state = random_state
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None, *, like: "AutoCluster | None" = None, client: Any = None) -> Self:
        """X is a pandas, Polars, Arrow, Dask or xarray table, an array, or one or more paths that the command reads.

        Clusters take their numbers from the model `like`. The workers of a Dask `client` do the PCA and the clustering.
        """
        settings, table = settle(self), self._table_of(X, is_fitting=True)
        if like is not None and not isinstance(like, AutoCluster):
            raise ValueError(f"like must be a fitted AutoCluster; got {type(like).__name__}.")
        old = None if like is None else (to_host(like.predict(table)), like.centers_.index.to_numpy())
        require_memory_for_results(len(table))
        with Progress(self.progress) as progress:
            progress.show("cleaning", 0, 3)
            readings = self._choose_readings(table, settings)
            cells, groups = readings.cells, self._groups(table, {})
            self._cleaning = Cleaning.fit(cells, readings.extremes, settings.scale, settings.distance, groups)
            cleaned = self._cleaning.apply(cells, groups)
            self._imputer = Imputer.fit(cleaned) if self.fill != "mean" and settings.distance.has_mean else None
            if self._imputer is not None:
                self._imputer.fill(cleaned)
            progress.show("clustering", 1, 3)
            kept, matrix = self._usable(table, cleaned, self.columns_, settings)
            steps = fit_steps(self, matrix, settings, None if groups is None else groups.iloc[kept], client)
            self.pca_, self.selection_, self.model_, scores = steps
            self.device_, self.engine_ = self.model_.device_, self.model_.engine_
            progress.show("describing", 2, 3)
            placed, labels = _Placed(kept, matrix, scores), self.model_.labels_
            self.n_clusters_ = int(labels.max()) + 1
            self._numbers = np.arange(self.n_clusters_, dtype=np.int32)
            if old is not None:
                self._numbers = inherited_numbers(labels, self.n_clusters_, old[0][placed.kept], old[1])
            self._view = self._examine(table, cleaned, placed, labels, settings, y)
            own = np.full(len(table), -1)
            own[placed.kept] = labels
            profiles = profile(cells, cleaned.rules, own, self._numbers, self.columns_, self.distance_)
            self.centers_, self.spreads_, self.contrasts_ = profiles
            self.labels_ = like_input(self.rows_["cluster"].to_numpy(copy=True), X)
            self.summary_ = {
                **summarize_rows(self.rows_, cleaned, self.columns_),
                **summarize_input(table),
                "columns": self.columns_,
                "left_out": self.left_out_,
                "codes": self.codes_,
                "scale": settings.scale,
                "within": self.within,
                **summarize_model(self, self._view),
                "seed": int(self.random_state) if isinstance(self.random_state, Integral) else None,
                "clusters": describe_clusters(profiles, self.rows_),
                "notes": table.notes + flag_notes(self.left_out_) + readings.notes,
            }
        return self

    def fit_predict(self, X: Any, y: Any = None, **options: Any) -> Array:
        return self.fit(X, y, **options).labels_

    def predict(self, X: Any) -> Array:
        """Each row's cluster, or −1. Columns are matched by name."""
        table = self._table_of(X)
        _, _, placed, labels = self._apply(table)
        clusters = np.full(len(table), -1, np.int32)
        clusters[placed.kept] = self._numbers[labels]
        return like_input(clusters, X)

    def assess(self, X: Any) -> Assessment:
        """All that `rows_` says of the fitted rows, for new ones."""
        table = self._table_of(X)
        used, cleaned, placed, labels = self._apply(table)
        measures = space.Measures(*np.empty((2, 0)))
        left = np.empty(0)
        if len(placed.kept):
            left = space.residuals(placed.matrix, to_host(placed.scores), self.pca_)
            with open_rows(as_rows(placed.scores), None, self.backend) as rows:
                measures = space.measure(rows, self.distance_, self._centers, labels)
        frame = self._rows(table, used, cleaned, placed.kept, labels, measures, left)
        notes = [f"Scaled by their own rows, as new groups: {', '.join(cleaned.new_groups[:10])}."] * bool(
            cleaned.new_groups
        )
        sizes = frame["cluster"].value_counts()
        clusters = [{"cluster": int(number), "size": int(sizes.get(number, 0))} for number in self.centers_.index]
        summary = summarize_rows(frame, cleaned, self.columns_) | summarize_input(table)
        return Assessment(frame, summary | {"codes": self.codes_, "clusters": clusters, "notes": table.notes + notes})

    @property
    def rows_(self) -> pd.DataFrame:
        return self.view().rows

    def view(self) -> View:
        """What the report shows of the fitted rows."""
        self._require_fitted()
        if getattr(self, "_view", None) is None:
            raise AttributeError("A model file does not hold the fitted rows. Fit again, or use assess(X).")
        return self._view

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        d, k = len(check.names("columns_")), check.count("n_clusters_")
        check.require("columns_", set(self.columns_) <= set(check.names("_all_names")))
        check.of_type("left_out_", dict)
        for values in check.of_type("codes_", dict).values():
            check.require("codes_", isinstance(values, list) and all(isinstance(value, float) for value in values))
        check.of_type("_had_names", bool)
        check.of_type("fill", str, int, float, type(None))
        for name in ("missing", "within"):  # These get listed, and a short range in a file can stand for a huge list.
            words = getattr(self, name)
            check.require(name, not isinstance(words, range) or len(words[: 1 << 16]) < 1 << 16)
        check.require("_cleaning", check.of_type("_cleaning", Cleaning).tables.shape[2] == d)
        if self._imputer is not None:
            check.require("_imputer", len(check.of_type("_imputer", Imputer).is_imputed) == d)
        width = d if self.pca_ is None else check.fitted("pca_", d, "components_").n_components_
        model = check.fitted("model_", width, "predict")
        check.require("model_", not isinstance(model, AutoCluster) and k == getattr(model, "n_clusters_", k))
        check.require("model_", not hasattr(model, "cluster_centers_") or k <= len(model.cluster_centers_))
        check_distance(check, "distance_", width)
        check.array("_centers", FLOATS, k, width)
        check.require("_novelty", len(check.of_type("_novelty", space.Novelty).distances) == k)
        numbers, index = check.labels("_numbers", k, 1 << 30), check.of_type("centers_", pd.DataFrame).index
        check.require("centers_", index.dtype.kind == "i" and np.array_equal(index, np.unique(numbers)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = bool(self.fill)
        return tags

    def _table_of(self, X: Any, is_fitting: bool = False) -> Table:
        reading = Reading(missing=listed(self.missing), long=checked_long(self.long))
        if is_fitting:
            keys = [name for names in (self.ignore, self.within, self.known, self.time) for name in listed(names)]
            return open_table(X, reading._replace(as_text=keys), self.progress)
        return open_table(X, reading._replace(as_text=self.left_out_, needed=self.columns_), self.progress)

    def _apply(self, table: Table) -> tuple[list[str], Cleaned, _Placed, HostArray]:
        """The table's names for the fitted columns, its cleaned rows, and the labels of those that get one."""
        names = matched(table, self.columns_, self._all_names, self._had_names)
        used = [names[name] for name in self.columns_]
        cells = cells_of(table, used, listed(self.missing), [self.codes_.get(name, []) for name in self.columns_])
        cleaned = self._cleaning.apply(cells, self._groups(table, names))
        if self._imputer is not None:
            self._imputer.fill(cleaned)
        kept, matrix = self._usable(table, cleaned, used, None)
        scores = self.pca_.transform(matrix) if self.pca_ and len(kept) else matrix
        labels = to_host(self.model_.predict(scores)) if len(kept) else np.empty(0, np.int32)
        return used, cleaned, _Placed(kept, matrix, scores), labels

    def _choose_readings(self, table: Table, settings: Settings) -> Readings:
        named = {"ignored": self.ignore, "the groups": self.within, "the known labels": self.known, TIME: self.time}
        missing = listed(self.missing)
        readings = find_readings(table, left_out_columns(table, self.use, named, missing), missing, settings.codes)
        self.columns_, self.left_out_, self.codes_ = readings.columns, readings.left_out, readings.codes
        self._all_names, self._had_names = [name for name in table.names if name not in table.aside], table.has_names
        self.n_features_in_ = len(self._all_names)
        return readings

    def _groups(self, table: Table, names: dict[str, str]) -> pd.Series | None:
        """`names` holds the table's name for each fitted column."""
        for fitted in columns_named(list(self.left_out_), self.within):
            if (name := names.get(fitted) or matching_names([fitted], table.names).get(fitted)) is None:
                raise ValueError(f"Columns that the model needs are missing: {fitted!r}, which names the groups.")
            return table.column(name)
        return None

    def _usable(
        self, table: Table, cleaned: Cleaned, used: list[str], fitting: Settings | None
    ) -> tuple[HostArray, HostArray]:
        """The numbers of the rows that get a cluster, and those rows."""
        matrix, distance = cleaned.matrix, fitting.distance if fitting else self.distance_
        if not self.fill and (has_gap := cleaned.is_blank | (cleaned.by_row[0] > 0)).any():
            row, cells = int(has_gap.argmax()), cleaned.cells
            name = next(name for j, name in enumerate(used) if np.isnan(cells.rows(slice(row, row + 1)).column(j)[0]))
            raise ValueError(
                f"{table.place(row, name)}: the reading is missing (NaN, infinite or a code), and filling is off."
            )
        has_cluster = ~cleaned.is_blank
        if (marks := distance.undefined_in(matrix)) is not None and (fitting.pca if fitting else self.pca_) is None:
            for row, column in np.argwhere(marks & has_cluster[:, None])[:1] if marks.ndim == 2 else ():
                raise ValueError(
                    f"{table.place(row, used[column])}: for the {distance.name} distance, {distance.reason}."
                )
            has_cluster &= ~marks if marks.ndim == 1 else True  # a row with no direction
        kept = np.flatnonzero(has_cluster)
        return kept, matrix if len(kept) == len(matrix) else scratch.taken(matrix, kept)

    def _examine(
        self, table: Table, cleaned: Cleaned, placed: _Placed, labels: HostArray, settings: Settings, y: Any
    ) -> View:
        k, scores = self.n_clusters_, to_host(placed.scores)
        with open_rows(as_rows(placed.scores), None, self.backend) as rows:
            self.distance_ = measuring.fitted_distance(rows, settings.distance)
            centers = getattr(self.model_, "cluster_centers_", None)
            self._centers = to_host(Partition.of(rows, labels, k).means if centers is None else centers)[:k]
            measures = space.measure(rows, self.distance_, self._centers, labels)
            points, projection = flat_points(placed.scores, rows, self.distance_, self.pca_)
            picks, widths = sampled_silhouettes(rows, self.distance_, labels, as_generator(self.random_state))
        left = space.residuals(placed.matrix, scores, self.pca_)
        unseen = space.unseen_residuals(placed.matrix, left, self.pca_)
        self._novelty = space.Novelty.fit(self.novelty_rate, labels, k, measures.distance, unseen, self.pca_)
        frame = self._rows(table, self.columns_, cleaned, placed.kept, labels, measures, left)
        times = columns_named(table.names, self.time) or [
            name for name, reason in self.left_out_.items() if reason == TIME
        ]
        time_column = table.column(times[0]).rename(times[0]) if times else None
        return View(
            frame, points, projection, placed.kept[picks], widths, time_column, known_labels(table, self.known, y)
        )

    def _rows(
        self,
        table: Table,
        used: list[str],
        cleaned: Cleaned,
        kept: HostArray,
        labels: HostArray,
        measures: space.Measures,
        left: HostArray,
    ) -> pd.DataFrame:
        is_novel = self._novelty.flags(labels, measures.distance, left) | (cleaned.by_row[1, kept] > 0)
        model = self.pca_, self.distance_, self._centers, self.backend
        measures = measures._replace(distance=true_distances(cleaned, kept, labels, measures.distance, *model))
        return row_table(table, used, cleaned, kept, self._numbers[labels], measures, is_novel)
