"""The `AutoCluster` estimator."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin, TransformerMixin

from xpcluster.backend.arrays import Array, HostArray, like_input, to_host
from xpcluster.distances import Distance
from xpcluster.estimator import Estimator, Fields, StateCheck, saveable
from xpcluster.runtime.progress import Progress
from xpcluster.tables.options import Reading
from xpcluster.tables.table import Table
from xpcluster.workflows.auto.chain import Chain, Fit
from xpcluster.workflows.auto.columns import known_labels, listed, time_column
from xpcluster.workflows.auto.names import named_summary, renamed, with_name_column
from xpcluster.workflows.auto.numbering import EarlierClusters
from xpcluster.workflows.auto.opening import open_table
from xpcluster.workflows.auto.placement import on_its_device, require_memory_for_results
from xpcluster.workflows.auto.results import Results
from xpcluster.workflows.auto.settings import checked_long, options_of, settle
from xpcluster.workflows.auto.summary import summarize_assessment, summarize_fit
from xpcluster.workflows.auto.time_chain import TimeChain, TimeFit
from xpcluster.workflows.auto.view import View, view_of, with_points

_LONGEST_RANGE = 1 << 16


class Assessment(NamedTuple):
    """`rows` is a table like `AutoCluster.rows_`, and `summary` counts what it holds."""

    rows: pd.DataFrame
    summary: dict[str, Any]


def _from_step(path: str) -> Any:
    """A fitted attribute that one of the steps holds."""
    return property(attrgetter(f"_chain.{path}"))


def _profile(name: str) -> Any:
    """A frame with a row for each cluster, under its name or else its number."""
    return property(lambda model: getattr(model._chain.profiles, name).rename(index=model.names_))


@saveable
class AutoCluster(ClusterMixin, TransformerMixin, Estimator):
    """From a real table to explained clusters: choose columns, clean, scale, project, cluster and describe.

    Parameters
    ----------
    n_clusters : int, range or "auto", default="auto"
        A number binds. From a range the best is chosen, and "auto" is range(1, 21).
    method : str or clusterer, default="auto"
        "auto" finds the clusters' shapes and their number by merging the components of a Gaussian mixture. Or
        "kmeans", "mixture" (one Gaussian for each cluster), "hdbscan", "dbscan", "spectral", "divisive", any linkage
        of `xpcluster.linkage`, or any clusterer with scikit-learn's protocol. A copy of that one is fitted, with this
        estimator's number of clusters and seed if it takes them.
    criterion : str, default="auto"
        How `select_k` chooses the number of clusters. With method "auto", "bic" means "mixture" and any other
        criterion means "kmeans".
    over_time : bool, default=False
        Take the rows in time order, and find states that last. It has its own model, so it cannot be combined with
        `method`, `criterion`, `distance`, `scale`, `pca`, `within` or `n_prototypes`.
    window : "auto", int, duration or None, default="auto"
        Over time, raw samples are described by the features of windows of so many rows, or of a duration such as
        "2s". None means that the rows are features already. "auto" decides from the signal.
    min_duration : int or duration, optional
        Over time, no episode is shorter than this, unless its whole recording is.
    recording : str, optional
        A column that names each row's recording. Each file is a recording too.
    distance : str or Distance, optional
        With method "auto", a distance means k-means under it. Any but "sqeuclidean" means `GradientKMeans`.
    scale : {"auto", "standard", "robust", "none"}, default="auto"
    pca : float, int, None or "auto", default="auto"
        For both, "auto" keeps the distance's meaning. For Euclidean distances it means "standard", and principal
        components together with every column whose modes they would blur.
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
    fill : bool, default=True
        A row with missing readings is judged on the columns that it has. If False, a missing reading is an error.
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
        −1 for a row that has no reading, and for one that the clusterer takes for noise.
    rows_ : DataFrame
        A row for each input row: row, cluster, distance, margin, novel, filled, wild, for mixtures probability, and
        the columns left out. It has the index of a pandas frame. It is not saved with the model.
    centers_, spreads_, contrasts_ : DataFrames
        For each cluster and column: the mean, the standard deviation, and how many of the column's standard
        deviations the mean lies from that of the other rows.
        With windows, the columns are their features, such as "drive_end power 1.5 to 3 kHz".
    episodes_, transitions_ : DataFrames
        As `xpcluster.episodes` and `xpcluster.transitions` give them. They need a time column or `over_time`, and are
        not saved with the model.
    summary_ : dict
        Plain data: what was done and found, and what sets each cluster apart.
    columns_ : list of str
    left_out_ : dict
        The reason for each other column.
    codes_ : dict
        The codes of each column that has some. `predict` takes the same ones as missing, and finds no more.
    n_clusters_, model_, pca_, selection_, distance_, device_, engine_
    """

    saved_fields = Fields("labels_", "summary_", "names_", chain="_chain", optional=("labels_",))

    _chain: Any  # A `Chain`, or over time a `TimeChain`.

    columns_: list[str] = _from_step("columns.columns")
    left_out_: dict[str, str] = _from_step("columns.left_out")
    codes_: dict[str, list[float]] = _from_step("columns.codes")
    pca_ = _from_step("pca")
    selection_ = _from_step("selection")
    model_ = _from_step("estimator")
    distance_: Distance = _from_step("distance")
    n_clusters_: int = _from_step("n_clusters")
    centers_: pd.DataFrame = _profile("centers")
    spreads_: pd.DataFrame = _profile("spreads")
    contrasts_: pd.DataFrame = _profile("contrasts")

    def __init__(
        self,
        n_clusters: Any = "auto",
        method: Any = "auto",
        *,
        criterion: str = "auto",
        over_time: bool = False,
        window: Any = "auto",
        min_duration: Any = None,
        recording: str | None = None,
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
        fill: bool = True,
        novelty_rate: float = 0.01,
        n_prototypes: int | None = None,
        random_state: Any = 0,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.criterion = criterion
        self.over_time = over_time
        self.window = window
        self.min_duration = min_duration
        self.recording = recording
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
        settings = settle(self)
        if like is not None and not isinstance(like, AutoCluster):
            raise ValueError(f"like must be a fitted AutoCluster; got {type(like).__name__}.")
        if settings.over_time and client is not None:
            raise ValueError("client (--scheduler) cannot be used with over_time=True (--over-time).")
        table = self._open(X, as_text=[name for option in settings.not_used.values() for name in listed(option)])
        earlier = None if like is None else EarlierClusters(to_host(like.predict(table)), like.cluster_numbers_)
        inherited_names = {} if like is None else like.names_
        require_memory_for_results(len(table))
        with Progress(self.progress) as progress, on_its_device(table, settings.method.distance, self.backend) as table:
            fit: Fit | TimeFit
            if settings.over_time:
                fit = TimeChain.fit(table, settings, earlier, progress)
            else:
                fit = Chain.fit(table, settings, earlier, client, progress)
            self._chain = fit.chain
            times, known = time_column(table, self.time, self.left_out_), known_labels(table, self.known, y)
            self._view = with_points(view_of(fit.chain, fit.results, times, known), fit, self.random_state)
        self.n_features_in_ = len(fit.chain.columns.input_columns)
        # Another library's clusterer does not say where it ran, but it always gets host arrays.
        self.device_ = getattr(self.model_, "device_", "numpy")
        self.engine_ = getattr(self.model_, "engine_", "portable" if self.backend.endswith("+portable") else "cpu")
        self.labels_ = like_input(fit.results.frame["cluster"].to_numpy(copy=True), X)
        self.summary_ = summarize_fit(fit, settings, self._view, self.device_, self.engine_)
        self.names_: dict[int, str] = {}
        return self.rename(
            {number: name for number, name in inherited_names.items() if number in self.cluster_numbers_}
        )

    def fit_predict(self, X: Any, y: Any = None, **options: Any) -> Array:
        return self.fit(X, y, **options).labels_

    def predict(self, X: Any) -> Array:
        """Each row's cluster, or −1. Columns are matched by name."""
        with self._labelled(X) as labelled:
            return like_input(self._chain.clusters(labelled), X)

    def assess(self, X: Any) -> Assessment:
        """All that `rows_` says of the fitted rows, for new ones."""
        with self._labelled(X) as labelled:
            results, summary = self._assessed(labelled)
        return Assessment(with_name_column(results.frame, "cluster", self.names_), summary)

    def rename(self, names: Mapping[int | str, str | None]) -> Self:
        """Give names to some clusters."""
        self._require_fitted()
        self.names_ = renamed(self.names_, names, self.cluster_numbers_.tolist())
        self.summary_ = named_summary(self.summary_, self.names_)
        return self

    def transform(self, X: Any) -> Array:
        """Each row's distance to each cluster, in the order of `centers_`. A row with no reading gets NaN."""
        with self._labelled(X) as labelled:
            return like_input(self._chain.distances(labelled, self.backend), X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean simplified silhouette: how much nearer rows are to their own centre than to the next, up to 1.

        Unlike a cost, it does not improve with every further cluster, so `GridSearchCV` can use it to choose K.
        """
        with self._labelled(X) as labelled:
            silhouettes = self._chain.silhouettes(labelled, self.backend)
        if not len(silhouettes):
            raise ValueError("No row of X has a reading, so there is nothing to score.")
        return float(silhouettes.mean())

    def get_feature_names_out(self, input_features: Any = None) -> HostArray:
        self._require_fitted()
        return np.array([f"cluster_{number}" for number in self.cluster_numbers_], object)

    @property
    def cluster_numbers_(self) -> HostArray:
        return np.sort(self._chain.numbers)

    @property
    def rows_(self) -> pd.DataFrame:
        return with_name_column(self._fitted_view().rows, "cluster", self.names_)

    @property
    def episodes_(self) -> pd.DataFrame:
        return self._episodes(self._ordered_view("episodes"))

    @property
    def transitions_(self) -> pd.DataFrame:
        return self._transitions(self._ordered_view("transitions"))

    @property
    def alarms_(self) -> pd.DataFrame:
        return with_name_column(self._ordered_view("alarms").alarms, "cluster", self.names_)

    @property
    def has_order_(self) -> bool:
        return self._chain.has_order

    def view(self, X: Any = None) -> View:
        """What the report shows of the fitted rows, or of new ones."""
        if X is None:
            view = self._fitted_view()._replace(summary=self.summary_)
        else:
            with self._labelled(X) as labelled:
                results, summary = self._assessed(labelled)
                times = None if results.order is None else results.order.times_as_given()
                view = view_of(self._chain, results, times, None)._replace(summary=summary)
        if view.order is not None:
            view = view._replace(episodes=self._episodes(view), transitions=self._transitions(view))
        if view.alarms is not None:
            view = view._replace(alarms=with_name_column(view.alarms, "cluster", self.names_))
        return view._replace(rows=with_name_column(view.rows, "cluster", self.names_))

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        check.of_type("_chain", Chain, TimeChain)
        check.of_type("fill", bool)
        numbers = self.cluster_numbers_.tolist()
        check.require("names_", renamed({}, check.of_type("names_", dict), numbers) == self.names_)
        for name in ("missing", "within"):  # These get listed, and a short range in a file can stand for a huge list.
            words = getattr(self, name)
            check.require(name, not isinstance(words, range) or len(words[:_LONGEST_RANGE]) < _LONGEST_RANGE)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = bool(self.fill)
        return tags

    def _fitted_view(self) -> View:
        self._require_fitted()
        if getattr(self, "_view", None) is None:
            raise AttributeError("A model file does not hold the fitted rows. Fit again, or use assess(X).")
        return self._view

    def _ordered_view(self, wanted: str) -> Any:
        if (view := self._fitted_view()).order is None:
            raise AttributeError(
                f"The rows have no order, so they have no {wanted}. That needs a time or over_time=True."
            )
        return view

    def _episodes(self, view: Any) -> pd.DataFrame:
        return with_name_column(view.order.episodes(view.rows["cluster"].to_numpy()), "state", self.names_)

    def _transitions(self, view: Any) -> pd.DataFrame:
        return view.order.transitions(view.rows["cluster"].to_numpy()).rename(index=self.names_, columns=self.names_)

    def _assessed(self, labelled: Any) -> tuple[Results, dict[str, Any]]:
        results = self._chain.assess(labelled, options_of(self))
        return results, named_summary(summarize_assessment(self._chain, labelled, results, self.summary_), self.names_)

    @contextmanager
    def _labelled(self, X: Any) -> Iterator[Any]:
        """New rows, passed through the chain up to their labels."""
        table = self._open(X, as_text=self.left_out_, needed=self.columns_)
        with on_its_device(table, self.distance_, self.backend) as table:
            yield self._chain.label(table, options_of(self))

    def _open(self, X: Any, **columns: Any) -> Table:
        return open_table(
            X, Reading(missing=listed(self.missing), long=checked_long(self.long), **columns), self.progress
        )
