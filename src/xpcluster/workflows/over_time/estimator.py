"""The `StatesOverTime` estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, fill_where, like_input, to_host
from xpcluster.backend.checks import as_generator, positive_count
from xpcluster.estimator import Clusterer, Fields, StateCheck, saveable, warn_of_convergence
from xpcluster.numbering import falling_weight_numbers
from xpcluster.rows import Rows
from xpcluster.runtime.progress import Progress
from xpcluster.runtime.workload import Workload
from xpcluster.signals.extraction import Extractor
from xpcluster.signals.groups import default_groups, field_names
from xpcluster.signals.periods import rhythm_of
from xpcluster.signals.timeline import Timeline, as_row_count
from xpcluster.signals.window_choice import checked_window, choose_window, sample_for
from xpcluster.states.episodes import run_starts
from xpcluster.workflows.over_time import explanation
from xpcluster.workflows.over_time.chain import StateChain
from xpcluster.workflows.over_time.drift import is_one_drift
from xpcluster.workflows.over_time.edges import EdgeModel
from xpcluster.workflows.over_time.framing import Frames
from xpcluster.workflows.over_time.runs import Runs
from xpcluster.workflows.over_time.search import MOST_STATES, Candidate, Search, starting_count
from xpcluster.workflows.over_time.space import Points, StateSpace, require_memory_for_axes

_WORK = Workload(operations=1000, in_float64=True)
_MOST_GIVEN_STATES = 200  # The search refits the model after each merger, so its time grows with K³.


class Trace(NamedTuple):
    """The labels of some rows, and what they were judged on.

    A segment is a run of rows that share their state and their window. Without windows, each row is a segment.
    """

    labels: HostArray  # For each row.
    probabilities: HostArray  # For each row.
    firsts: HostArray  # The first row of each segment.
    features: Array  # For each segment, where X lies. Spreads and powers are on a logarithmic scale.
    points: Array  # For each segment, in the space of `state_means`.
    frames: HostArray  # For each segment, the number of its frame.
    stretches: HostArray  # The number of rows in each part of a recording that has no gap in time.
    lag: int  # Frames so far apart hardly overlap.


@saveable
class StatesOverTime(Clusterer):
    """Give each row of a recording a state that persists in time.

    Raw samples are first described by the features of overlapping windows. The states are those of a hidden Markov
    model in which every switch has a cost. Short windows then place the edges between episodes. Missing readings (NaN)
    are allowed: a short pause is interpolated, and during a long one the other columns decide. The units of the columns
    do not matter. A signal that only drifts is one state, unless more are asked for.

    Parameters
    ----------
    n_clusters : "auto", int or sequence of int, default="auto"
        The number of states, or the numbers to choose from. "auto" chooses from 1 to 20. The limit is 200.
    window : "auto", int, duration or None, default="auto"
        A number of rows, or a duration such as "2s". None means that the rows are features already. "auto" decides
        from a sample of the signal whether to use windows, and how long they are.
    min_duration : int or duration, optional
        No episode is shorter than this, unless its whole recording is. A small value also makes switches cheaper.
    rate : float, optional
        The sampling rate in Hz, which durations need. By default it is measured from `times`.
    random_state : int, Generator or None, default=None
    backend : str, default="auto"
        "auto", "numpy", "cupy" or "cupy:N"; append "+portable" for the portable engine.
    progress : bool or "auto", default="auto"

    Attributes
    ----------
    labels_ : int32 array of shape (n_rows,)
        States are numbered by their falling number of rows.
    probabilities_ : float64 array of shape (n_rows,)
        The probability of each row's state, under the model.
    n_clusters_ : int
    window_, min_rows_ : int or None
        `window` and `min_duration`, in rows.
    rate_ : float or None
    switch_cost_ : float
        The log-likelihood that a switch must gain.
    costs_ : dict
        The cost of each number of states that was fitted and allowed. The lowest was chosen.
    explanation_ : list of str
        A few sentences on what was chosen, and why.
    device_, engine_ : str
        Where the fit ran.
    """

    saved_fields = Fields(
        *("n_clusters_", "window_", "min_rows_", "rate_", "switch_cost_", "costs_", "explanation_"),
        *("labels_", "probabilities_"),
        extractor="_extractor",
        space="_space",
        chain="_chain",
        edges="_edges",
        numbers="_numbers",
        optional=("labels_", "probabilities_"),
    )

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        window: Any = "auto",
        min_duration: Any = None,
        rate: float | None = None,
        random_state: Any = None,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.window = window
        self.min_duration = min_duration
        self.rate = rate
        self.random_state = random_state
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None, lengths: Any = None, times: Any = None) -> Self:
        """Find the states of rows in time order.

        `lengths` gives the number of rows in each recording. `times` gives a timestamp, or a number of seconds, for
        each row, from which gaps and the sampling rate are found.
        """
        wanted = _wanted_counts(self.n_clusters)
        with self._fitting(X, _WORK) as rows:
            timeline = Timeline(rows.n_rows, lengths, times)
            self.rate_ = timeline.given_or_measured(self.rate)
            self.min_rows_ = None
            if self.min_duration is not None:
                self.min_rows_ = as_row_count(self.min_duration, self.rate_, "min_duration")
            require_memory_for_axes(rows.n_columns)
            self.explanation_ = self._learn_window(rows, timeline.lengths)
            if self.window_ is not None:
                timeline.require_rate(None)

            frames = Frames(timeline.lengths, self.window_)
            features = frames.features(rows, self._extractor, starting_count(wanted))
            resolutions = np.zeros(rows.n_columns) if self._extractor is None else self._extractor.resolutions()
            self._space = StateSpace.learn(rows.engine, features, frames.counts, frames.lag, resolutions)
            points = self._space.transform(rows.engine, features, frames.counts)
            path, is_drift = self._learn_states(rows, frames, points, wanted)
            if points.outages is None:  # New recordings may have some.
                self._chain.feature_means = self._space.feature_means(
                    rows.engine, features, frames.counts, points, path
                )
            del features

            has_edges = self.window_ is not None and len(self._chain.means) > 1
            self._edges = EdgeModel.learn(rows, frames, path) if has_edges else None
            runs = self._runs(rows, frames, path)
            self._number_states(runs, wanted)
            self.labels_ = like_input(self._labels(runs), X)
            self.probabilities_ = like_input(self._probabilities(rows, frames, points, runs), X)
            self.explanation_ += explanation.of_states(self.n_clusters_, wanted, self.window_, is_drift)
            self.explanation_ += explanation.of_episodes(runs, self.min_rows_, self.rate_)
        return self

    def fit_predict(self, X: Any, y: Any = None, lengths: Any = None, times: Any = None) -> Array:
        return self.fit(X, lengths=lengths, times=times).labels_

    def predict(self, X: Any, lengths: Any = None, times: Any = None, *, return_probabilities: bool = False) -> Any:
        """The state of each row of new recordings. With `return_probabilities`, the states and their probabilities.

        A recording that is shorter than a window is mirrored to fill one, and gets one state.
        """
        with self._predicting(X, _WORK) as rows:
            frames, _, points, runs = self._follow(rows, lengths, times)
            labels = like_input(self._labels(runs), X)
            if not return_probabilities:
                return labels
            return labels, like_input(self._probabilities(rows, frames, points, runs), X)

    def trace(self, X: Any, lengths: Any = None, times: Any = None) -> Trace:
        """What `predict` gives, with the features behind it."""
        self._require_fitted()
        with self._predicting(X, _WORK) as rows:
            frames, features, points, runs = self._follow(rows, lengths, times)
            frame_of_row = runs.inner_frame_of_each_row(frames)
            firsts = run_starts(frame_of_row, runs.sizes)

            def of_segments(values: Array) -> Array:
                return like_input(rows.engine.take(values, frame_of_row[firsts]), X)

            probabilities = self._probabilities(rows, frames, points, runs)
            features = of_segments(features)
            values = of_segments(self._chain.completed(rows.engine, points, runs.path(frames)))
            return Trace(
                self._labels(runs),
                probabilities,
                firsts,
                features,
                values,
                frame_of_row[firsts],
                frames.lengths,
                frames.lag,
            )

    def segment_features(self, X: Any, trace: Trace, *, in_units: bool = False) -> Array:
        """The features of a trace's segments, for any readings of the same rows, and optionally in their own units."""
        extractor = self._extractor
        if in_units and extractor is not None:
            extractor = replace(extractor, floors=None, rate=self.rate_)
        with self._predicting(X, _WORK) as rows:
            features = Frames(trace.stretches, self.window_).features(rows, extractor, self.n_clusters_)
            return like_input(rows.engine.take(features, trace.frames), X)

    def distances_to(self, features: Array, labels: HostArray) -> HostArray:
        """From each row of features to the state that is given for it. A missing feature counts as the state's own."""
        place = Place.of(features)
        gaps = features - place.put(self._space.mean + self._chain.feature_means[np.argsort(self._numbers)[labels]])
        points = fill_where(gaps, place.xp.isnan(gaps), 0.0) @ place.put(self._space.axes)
        return np.sqrt(to_host(place.xp.vecdot(points, points)))

    def coarseness(self, features: Array) -> Array:
        """How finely each of these window features is measured."""
        assert self._extractor is not None
        return self._extractor.coarseness(features)

    def state_means(self) -> HostArray:
        """A row for each state, in the space in which the states were sought."""
        return self._chain.means[np.argsort(self._numbers)]

    def feature_names(self, channels: Sequence[str]) -> list[str]:
        """Names such as "drive_end power 1.5 to 3 kHz". Without windows, the features are the channels."""
        if (extractor := self._extractor) is None:
            return list(channels)
        options = (channels, extractor.window, extractor.n_bands, self.rate_)
        return [name for field in extractor.fields for name in field_names(str(field), *options)]

    @property
    def n_window_features(self) -> int:
        return len(self._space.mean)

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        width = self.n_features_in_
        if self.window_ is None:
            check.require("_extractor", self._extractor is None and self._edges is None)
        else:
            extractor = check.of_type("_extractor", Extractor)
            check.require("window_", check.count("window_") == extractor.window)
            width = extractor.checked_width(width)
        n_features, n_axes = check.of_type("_space", StateSpace).axes.shape
        check.require("_space", n_features == width)
        k = check.count("n_clusters_")
        check.require("_chain", check.of_type("_chain", StateChain).means.shape == (k, n_axes))
        check.require("_chain", self._chain.feature_means.shape == (k, n_features))
        check.require("_numbers", len(set(check.labels("_numbers", k, k))) == k)
        if self._edges is not None:
            short = check.of_type("_edges", EdgeModel).extractor
            has_shape = self._edges.means.shape == (k, short.checked_width(self.n_features_in_))
            check.require("_edges", has_shape and short.window <= self.window_)
        check.require("min_rows_", self.min_rows_ is None or check.count("min_rows_") < 2**63)
        check.of_type("rate_", float, type(None))
        check.items("explanation_", str)

    def _learn_window(self, rows: Rows, lengths: HostArray) -> list[str]:
        """Settles `window_` and the features of a window, and returns the reasons."""
        window = self.window
        rhythm = None
        if isinstance(window, str) and window == "auto":
            rhythm = rhythm_of(rows, lengths)
            window = choose_window(rows, lengths, rhythm.period, self.min_rows_) if rhythm.is_raw else None
        self.window_: int | None = None
        self._extractor: Extractor | None = None
        if window is not None:
            self.window_ = checked_window(window, self.rate_, lengths)
            extractor = Extractor(self.window_, default_groups(rows.n_columns))
            require_memory_for_axes(extractor.checked_width(rows.n_columns))
            self._extractor = extractor.with_log_scale(rows, sample_for(rows, lengths, self.window_))
        return explanation.of_window(self.window_, rhythm, self.rate_)

    def _learn_states(
        self, rows: Rows, frames: Frames, points: Points, wanted: Sequence[int]
    ) -> tuple[HostArray, bool]:
        """Settles the chain. Returns the state of each frame, and whether the signal is one slow drift."""
        rng = as_generator(self.random_state)

        def search_with(memory: float) -> tuple[Search, list[Candidate]]:
            search = Search(rows.engine, points, frames, self._space, memory, self.min_rows_)
            with Progress(self.progress) as progress:
                return search, search.run(wanted, rng, progress)

        search, fits = search_with(frames.lag)
        # How far windows overlap is known. How far single rows depend on each other shows only once there are states.
        if self.window_ is None and (memory := search.memory_of(fits[0])) > 1.5:
            fits = search_with(memory)[1]
        best = fits[0]
        single = [fit for fit in fits[1:] if fit.k == 1]
        values = best.chain.completed(rows.engine, points, best.path)
        is_drift = bool(single) and is_one_drift(values, Runs.of(best.path, frames), best.chain.means)
        if is_drift:
            fits = single
        self._chain = fits[0].chain
        self.switch_cost_ = self._chain.switch_cost
        self.costs_ = dict(sorted((fit.k, fit.cost) for fit in fits))
        return self._chain.without_glitches(rows.engine, points, frames, fits[0].path), is_drift

    def _follow(self, rows: Rows, lengths: Any, times: Any) -> tuple[Frames, Array, Points, Runs]:
        """The frames of new recordings, their features and points, and the runs of states."""
        timeline = Timeline(rows.n_rows, lengths, times)
        if self.window_ is not None:
            timeline.require_rate(self.rate_)
        frames = Frames(timeline.lengths, self.window_)
        features = frames.features(rows, self._extractor, self.n_clusters_)
        points = self._space.transform(rows.engine, features, frames.counts)
        path = self._chain.best_path(rows.engine, points, frames, self.min_rows_)
        path = self._chain.without_glitches(rows.engine, points, frames, path)
        return frames, features, points, self._runs(rows, frames, path)

    def _runs(self, rows: Rows, frames: Frames, path: HostArray) -> Runs:
        runs = Runs.of(path, frames)
        return runs if self._edges is None else self._edges.refine(rows, frames, runs, self.min_rows_ or 1)

    def _number_states(self, runs: Runs, wanted: Sequence[int]) -> None:
        self.n_clusters_ = len(self._chain.means)
        self._numbers = falling_weight_numbers(runs.states, self.n_clusters_, runs.sizes)
        if self.n_clusters_ < min(wanted):
            warn_of_convergence(f"Only {self.n_clusters_} of the {min(wanted)} states could be told apart.")

    def _labels(self, runs: Runs) -> HostArray:
        return np.repeat(self._numbers[runs.states], runs.sizes)

    def _probabilities(self, rows: Rows, frames: Frames, points: Points, runs: Runs) -> HostArray:
        posteriors = self._chain.posteriors(rows.engine, points, frames, runs.path(frames))
        return posteriors[runs.frame_of_each_row(frames)]


def _wanted_counts(n_clusters: Any) -> Sequence[int]:
    if isinstance(n_clusters, str) and n_clusters == "auto":
        return range(1, MOST_STATES + 1)
    is_several = isinstance(n_clusters, range | list | tuple | np.ndarray) and len(n_clusters[:1])
    otherwise = '"auto", a range, or '
    counts = n_clusters if is_several else [n_clusters]
    return sorted({positive_count(k, "n_clusters", otherwise, _MOST_GIVEN_STATES) for k in counts})
