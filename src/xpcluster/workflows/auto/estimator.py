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
    """Turn a table of sensor readings into explained clusters, and watch new data for faults and drift.

    Real tables need work before any clustering algorithm can be trusted with them. This estimator does that work: it
    finds the columns that hold readings, deals with gaps and outliers, scales and projects the rows, chooses the number
    of clusters, and describes each cluster in the table's own units. It is what `xpcluster fit` runs.

    Parameters
    ----------
    n_clusters : int, range or "auto", default="auto"
        The number of clusters, or a range from which the best number is chosen. "auto" chooses from 1 to 20.
    method : str or clusterer, default="auto"
        "auto" finds the clusters' shapes and their number by merging the components of a Gaussian mixture. The other
        names are "kmeans", "mixture" (one Gaussian for each cluster), "hdbscan", "dbscan", "spectral", "divisive" and
        every linkage of `xpcluster.linkage`. You can also pass any clusterer that follows scikit-learn's protocol. A
        copy of it is fitted, with this estimator's number of clusters and seed if it takes them.
    criterion : str, default="auto"
        How `select_k` chooses the number of clusters. If `method` is "auto", then "bic" selects the method "mixture",
        and any other criterion selects "kmeans".
    over_time : bool, default=False
        Take the rows in time order, and find states that last. Use it for raw signals, and whenever labels flicker. It
        has its own model, so it cannot be combined with `method`, `criterion`, `distance`, `scale`, `pca`, `within` or
        `n_prototypes`.
    window : "auto", int, duration or None, default="auto"
        With `over_time`, raw samples are described by the features of windows. This is their length, as a number of
        rows or a duration such as "2s". None means that the rows are features already. "auto" decides from the signal.
    min_duration : int or duration, optional
        With `over_time`, no episode is shorter than this, unless its whole recording is.
    recording : str, optional
        A column that names each row's recording. No episode or alarm spans two recordings. Each file is one too.
    distance : str or Distance, optional
        How rows are compared. If `method` is "auto", giving a distance selects k-means under that distance.
    scale : {"auto", "standard", "robust", "none"}, default="auto"
        How columns are made comparable. "auto" standardises them, unless that would change the distance's meaning.
    pca : float, int, None or "auto", default="auto"
        The share of the variance, or the number of principal components, to keep. For Euclidean distances "auto" keeps
        the leading components, together with every column whose modes they would blur.
    within : str, optional
        A column of groups, such as subjects or machines. Each group is scaled by itself, so that the clusters show
        states and not the differences between the groups.
    use : str or list of str, optional
        Columns to cluster on, even if they look like ids, times or flags.
    ignore : str or list of str, optional
        Columns to leave out. They are still carried to the results.
    known : str, optional
        A column of known labels to compare the clusters with. You can pass them as `y` instead.
    time : str, optional
        The time column. By default it is the first column that looks like one.
    long : "auto", None or list of str, default="auto"
        A long table (time, tag, value) is pivoted, so that the results have a row for each time. None never pivots.
        Names settle an unclear case: first the columns that identify a row, then the tag, then the value.
    missing : str, number or list of them, optional
        Further ways in which the table says "no reading", such as "ERR" or -999.
    codes : "auto", None or dict, default="auto"
        Numbers such as -999 that stand for "no reading" in one column. "auto" finds them, and None looks for none.
        ``{column: values}`` sets the codes of those columns, or clears them with an empty list. The others are found.
    fill : bool, default=True
        If True, a row with missing readings is judged on the columns that it has. If False, a gap is an error.
    novelty_rate : float, default=0.01
        The share of new rows that are flagged as novel although they are like the fitted ones. A lower rate also
        makes brief alarms rarer.
    n_prototypes : int, optional
        For a linkage on many rows, build the tree over this many k-means centres, as `AgglomerativeClustering` does.
    random_state : int, Generator or None, default=0
        The seed of all random draws. Because it is fixed by default, a fit repeats exactly.
    backend : str, default="auto"
        Where the work is done: "auto", "numpy", "cupy" or "cupy:N".
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one for long work in a terminal or a notebook.

    Attributes
    ----------
    labels_ : int32 array of shape (n_rows,)
        Each row's cluster. It is −1 for a row that has no reading, and for one that the clusterer takes for noise.
    rows_ : DataFrame
        The results for each input row: `row`, `cluster`, `distance`, `margin`, `novel`, `filled`, `wild`, `novelty`
        and `novel_column`, followed by the columns that were left out. Mixtures add `probability`, rows with an order
        add `alarm`, and `rename` adds `cluster_name`. It has the index of a pandas input. It is not saved.
    centers_ : DataFrame of shape (n_clusters, n_columns)
        Each cluster's mean, in the table's units. With windows, the columns are their features.
    spreads_ : DataFrame of shape (n_clusters, n_columns)
        Each cluster's standard deviation.
    contrasts_ : DataFrame of shape (n_clusters, n_columns)
        How far each cluster's mean lies from that of the other rows, in standard deviations of the column.
    episodes_ : DataFrame
        A row for each run of one cluster, as `xpcluster.episodes` gives it. This and the next two exist only if the
        rows have an order, and are not saved.
    transitions_ : DataFrame
        How often each cluster is followed by each other one.
    alarms_ : DataFrame
        A row for each alarm, the most severe first: when it was, its `severity`, and its `cause` in the table's units.
    has_order_ : bool
        Whether the fitted rows had an order, which they get from a time column or from `over_time`.
    summary_ : dict
        What was done and found, as plain data that JSON can hold.
    names_ : dict
        The name of each cluster that `rename` has given one, by its number.
    cluster_numbers_ : array of shape (n_clusters,)
        The clusters' numbers, in the order of `centers_`. They can have gaps after `fit(like=...)`.
    columns_ : list of str
        The columns that are clustered on.
    left_out_ : dict
        For each other column, the reason why it is not.
    codes_ : dict
        The codes of each column that has some. `predict` takes the same ones as missing, and looks for no more.
    n_clusters_ : int
        The number of clusters.
    model_ : estimator
        The fitted clusterer. It works on scaled and projected rows.
    pca_ : PCA or None
        The fitted projection.
    selection_ : Selection or None
        The score of each number of clusters that was tried.
    distance_ : Distance
        The distance by which silhouettes are measured.
    device_ : str
        The device that did the clustering.
    engine_ : str
        The engine that did it.

    See Also
    --------
    write_report : Describe a fit, or new data, on one HTML page.
    save : Write the model to a file.

    References
    ----------
    - Hennig, "Methods for merging Gaussian mixture components", Advances in Data Analysis and Classification 4,
      2010.
    - Alcala and Qin, "Reconstruction-based contribution for process monitoring", Automatica 45, 2009.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X, states = xc.datasets.make_sensor_data(1000, 10, 3, random_state=0)
    >>> model = xc.AutoCluster().fit(X)
    >>> model.n_clusters_
    3

    A new row with one bad reading is novel, and that reading gets the blame.

    >>> new = X[:1].copy()
    >>> new[0, 4] += 10 * X[:, 4].std()
    >>> rows, summary = model.assess(new)
    >>> rows[["novel", "novel_column"]].to_numpy().tolist()
    [[True, 'x4']]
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
        """Find the clusters of a table.

        Parameters
        ----------
        X : table, array or path
            A pandas, Polars, Arrow, Dask or xarray table, an array, or one or more paths that the command can read.
        y : array of shape (n_rows,), optional
            Known labels to compare the clusters with. They do not affect the fit.
        like : AutoCluster, optional
            An earlier model. The new clusters take its numbers and names, so that results stay comparable.
        client : distributed.Client, optional
            A Dask cluster whose workers do the PCA and the clustering.

        Returns
        -------
        self : AutoCluster
            The fitted estimator.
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
        """Find the clusters of a table, and return its labels.

        Parameters
        ----------
        X : table, array or path
            A pandas, Polars, Arrow, Dask or xarray table, an array, or one or more paths that the command can read.
        y : array of shape (n_rows,), optional
            Known labels to compare the clusters with. They do not affect the fit.
        **options
            As for `fit`.

        Returns
        -------
        labels : int32 array of shape (n_rows,)
            Each row's cluster, or −1.
        """
        return self.fit(X, y, **options).labels_

    def predict(self, X: Any) -> Array:
        """Give each new row its cluster.

        Parameters
        ----------
        X : table, array or path
            New rows with the fitted columns. If both tables have column names, columns are matched by name.

        Returns
        -------
        labels : int32 array of shape (n_rows,)
            Each row's cluster, or −1 if it has no reading or is noise.
        """
        with self._labelled(X) as labelled:
            return like_input(self._chain.clusters(labelled), X)

    def assess(self, X: Any) -> Assessment:
        """Label new rows, and judge them against the fit.

        Parameters
        ----------
        X : table, array or path
            New rows with the fitted columns. If both tables have column names, columns are matched by name.

        Returns
        -------
        rows : DataFrame
            The same columns as `rows_`.
        summary : dict
            Counts of rows, gaps and novel rows, and each cluster's size. "alarms" lists the alarms, the most severe
            first. "drift" says whether the rows still fit ("detected"), which "columns" have moved, their "shifts" in
            their own units and "sizes" in standard deviations, and the clusters' fitted and new "shares".
            "silent" lists the columns that have mostly stopped giving readings.
        """
        with self._labelled(X) as labelled:
            results, summary = self._assessed(labelled)
        return Assessment(with_name_column(results.frame, "cluster", self.names_), summary)

    def rename(self, names: Mapping[int | str, str | None]) -> Self:
        """Give names to some clusters. The model keeps them, and all its tables and reports show them.

        Parameters
        ----------
        names : dict
            The new name for each cluster's number or present name, such as ``{0: "idle"}``. None removes a name.

        Returns
        -------
        self : AutoCluster
            The same estimator, changed in place. `labels_` and `predict` still give numbers.
        """
        self._require_fitted()
        self.names_ = renamed(self.names_, names, self.cluster_numbers_.tolist())
        self.summary_ = named_summary(self.summary_, self.names_)
        return self

    def transform(self, X: Any) -> Array:
        """Measure each new row's distance to each cluster.

        Parameters
        ----------
        X : table, array or path
            New rows with the fitted columns. If both tables have column names, columns are matched by name.

        Returns
        -------
        distances : array of shape (n_rows, n_clusters)
            In the order of `centers_`. A row with no reading gets NaN.
        """
        with self._labelled(X) as labelled:
            return like_input(self._chain.distances(labelled, self.backend), X)

    def score(self, X: Any, y: Any = None) -> float:
        """Say how much nearer rows are to their own centre than to the next one.

        Unlike a cost, this does not improve with every further cluster, so `GridSearchCV` can use it to choose K.

        Parameters
        ----------
        X : table, array or path
            New rows with the fitted columns. If both tables have column names, columns are matched by name.
        y : None
            Ignored.

        Returns
        -------
        score : float
            The mean simplified silhouette, which is at most 1.
        """
        with self._labelled(X) as labelled:
            silhouettes = self._chain.silhouettes(labelled, self.backend)
        if not len(silhouettes):
            raise ValueError("No row of X has a reading, so there is nothing to score.")
        return float(silhouettes.mean())

    def get_feature_names_out(self, input_features: Any = None) -> HostArray:
        """Name the columns that `transform` gives.

        Parameters
        ----------
        input_features : None
            Ignored. It is there for scikit-learn's protocol.

        Returns
        -------
        names : array of shape (n_clusters,)
            Such as "cluster_0".
        """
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
        """Gather what the report shows, for drawing figures of your own.

        Parameters
        ----------
        X : table, array or path, optional
            New rows. By default the view is of the fitted rows.

        Returns
        -------
        view : View
            A named tuple with `rows` and `summary`. If the rows have an order, it also has their `alarms`, `episodes`
            and `transitions`, and the `readings` of the most telling columns.
        """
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
            raise AttributeError(
                "A model file does not hold the fitted rows. Fit again, use assess(X), or pass data=X to write_report."
            )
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
