"""The `WindowFeatures` estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn import get_config

from xpcluster.backend.arrays import Array, HostArray, Place, to_host
from xpcluster.backend.checks import positive_count, require_flag
from xpcluster.estimator import Fields, StateCheck, Transformer, saveable
from xpcluster.rows import Rows
from xpcluster.runtime import scratch
from xpcluster.runtime.progress import Progress
from xpcluster.runtime.workload import Workload
from xpcluster.signals.extraction import Extractor, Function, function_name
from xpcluster.signals.groups import GROUPS, MOST_BANDS, N_BANDS, default_groups, field_names
from xpcluster.signals.periods import rhythm_of
from xpcluster.signals.timeline import Timeline, as_row_count, window_starts
from xpcluster.signals.window_choice import checked_window, choose_window, require_one_window, sample_for


@saveable
class WindowFeatures(Transformer):
    """Describe each window of a raw signal by its level, spread, shape and spectrum.

    A window never spans two recordings or a gap in time. Missing readings (NaN) are interpolated within their window.
    If a channel lacks more than half of a window, its features for that window are NaN.

    Parameters
    ----------
    window : int, duration or "auto", default="auto"
        A number of rows, or a duration such as "2s". "auto" tries one of the signal's periods, two, four and so on,
        and takes the length whose features change least from one window to the next. It judges by a sample of windows.
    step : int or duration, optional
        From the start of one window to the start of the next. The default is half a window.
    rate : float, optional
        The sampling rate in Hz. By default it is measured from `times`. If it is unknown, frequencies are in cycles
        for each row, and durations cannot be used.
    features : list of str or callable, optional
        Any of the groups "level", "spread", "extremes", "shape", "bands", "frequency" and "correlations". The default
        is all of them, but without the correlations if there are more than 16 channels. A function gets a float64
        array of shape (windows, rows, channels), and returns one value or one row of values for each window.
    n_bands : int, default=6
        The number of frequency bands, which are equally wide in octaves. A short window has fewer.
    log_scale : bool, default=False
        Put spread, shape, band powers and frequency on logarithmic scales, which suits clustering.
    backend : str, default="auto"
        "auto", "numpy", "cupy" or "cupy:N"; append "+portable" for the portable engine.
    progress : bool or "auto", default="auto"

    Attributes
    ----------
    window_, step_ : int
        In rows.
    rate_ : float or None
    device_, engine_ : str
        Where the fit ran.

    Examples
    --------
    >>> features = WindowFeatures("2s", rate=50, features=["spread", "bands"])
    >>> features.fit_transform(np.random.default_rng(0).normal(size=(1000, 3))).shape
    (19, 21)
    """

    saved_fields = Fields("window_", "step_", "rate_", extractor="_extractor", widths="_widths")

    def __init__(
        self,
        window: Any = "auto",
        step: Any = None,
        rate: float | None = None,
        *,
        features: Sequence[str | Function] | None = None,
        n_bands: int = N_BANDS,
        log_scale: bool = False,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.window = window
        self.step = step
        self.rate = rate
        self.features = features
        self.n_bands = n_bands
        self.log_scale = log_scale
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None, lengths: Any = None, times: Any = None) -> Self:
        """Settle the window, the step and the rate.

        X has a row for each sample, in time order, and a column for each channel. `lengths` gives the number of rows
        in each recording. `times` gives a timestamp, or a number of seconds, for each row.
        """
        with self._fitting(X, self._workload()) as rows:
            self._learn(rows, Timeline(rows.n_rows, lengths, times))
        return self

    def fit_transform(self, X: Any, y: Any = None, lengths: Any = None, times: Any = None) -> Array:
        with self._fitting(X, self._workload()) as rows:
            timeline = Timeline(rows.n_rows, lengths, times)
            self._learn(rows, timeline)
            result = self._apply(rows, timeline, Place.of(X))
        return self._with_own_index(result, timeline)

    def transform(self, X: Any, lengths: Any = None, times: Any = None) -> Array:
        """A row of features for each window, in X's floating-point type."""
        with self._predicting(X, self._workload()) as rows:
            timeline = Timeline(rows.n_rows, lengths, times)
            timeline.require_rate(self.rate_)
            result = self._apply(rows, timeline, Place.of(X))
        return self._with_own_index(result, timeline)

    def window_starts(self, n_rows: int, lengths: Any = None, times: Any = None) -> HostArray:
        """The first row of each window that `transform` gives for a signal of so many rows."""
        self._require_fitted()
        return self._starts(Timeline(positive_count(n_rows, "n_rows"), lengths, times))

    def get_feature_names_out(self, input_features: Any = None) -> HostArray:
        """Names such as "drive_end power 1.5 to 3 kHz"."""
        self._require_fitted()
        given = self._column_names if input_features is None else input_features
        channels = [str(name) for name in given] or [f"x{column}" for column in range(self.n_features_in_)]
        if len(channels) != self.n_features_in_:
            raise ValueError(f"input_features must have {self.n_features_in_} names; got {len(channels)}.")
        names = []
        for field, width in zip(self._extractor.fields, self._widths, strict=True):
            if isinstance(field, str):
                names += field_names(field, channels, self.window_, self._extractor.n_bands, self.rate_)
            else:
                names += _function_columns(function_name(field), width, channels)
        return np.array(names, object)

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        extractor = check.of_type("_extractor", Extractor)
        check.count("step_")
        check.require("window_", check.count("window_") == extractor.window)
        check.require("rate_", self.rate_ == extractor.rate)
        width = extractor.checked_width(self.n_features_in_)
        check.require("_widths", sum(check.items("_widths", int)) == width)

    def _workload(self) -> Workload:
        has_function = isinstance(self.features, list | tuple) and any(map(callable, self.features))
        return Workload(operations=200, in_float64=True, in_own_library=has_function)

    def _learn(self, rows: Rows, timeline: Timeline) -> None:
        require_flag(self.log_scale, "log_scale")
        groups = _checked_groups(self.features, rows.n_columns)
        n_bands = positive_count(self.n_bands, "n_bands", most=MOST_BANDS)
        self.rate_ = timeline.given_or_measured(self.rate)
        window = self.window
        if isinstance(window, str) and window == "auto":
            window = choose_window(rows, timeline.lengths, rhythm_of(rows, timeline.lengths).period)
        self.window_ = checked_window(window, self.rate_, timeline.lengths)
        self.step_ = self.window_ // 2 if self.step is None else as_row_count(self.step, self.rate_, "step")

        self._extractor = Extractor(self.window_, groups, n_bands, self.rate_)
        sample = sample_for(rows, timeline.lengths, self.window_)
        self._widths = [int(field.shape[1]) for field in self._extractor.sample_fields(rows, sample[:1])]
        if not sum(self._widths):
            raise ValueError(f"features={self.features!r} gives no column. Correlations need at least two channels.")
        if self.log_scale:
            self._extractor = self._extractor.with_log_scale(rows, sample)

    def _starts(self, timeline: Timeline) -> HostArray:
        require_one_window(timeline.lengths, self.window_)
        return window_starts(timeline.lengths, self.window_, self.step_)

    def _apply(self, rows: Rows, timeline: Timeline, home: Place) -> Array:
        """The result lies where the input did. On the host it goes to a temporary file if memory would not hold it."""
        starts = self._starts(timeline)
        shape = (len(starts), sum(self._widths))
        dtype = getattr(home.xp, f"float{rows.bits}")
        with home.active():
            result = scratch.empty(shape, dtype) if home.is_host else home.empty(shape, dtype)
        done = 0
        with Progress(self.progress) as progress:
            for part in self._extractor.parts(rows, starts):
                with home.active():
                    result[done : done + part.shape[0], :] = home.put(part, dtype)
                done += part.shape[0]
                progress.show("Window features", done, len(starts))
        return result

    def _with_own_index(self, result: Array, timeline: Timeline) -> Array:
        """After `set_output`, scikit-learn would give the windows the input's index. They get their first rows."""
        output = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        if output != "pandas":
            return result
        import pandas as pd

        return pd.DataFrame(to_host(result), pd.Index(self._starts(timeline), name="start"), copy=False)


def _checked_groups(features: Any, n_channels: int) -> list[str | Function]:
    if features is None:
        return [*default_groups(n_channels)]
    if not isinstance(features, list | tuple) or not features:
        raise ValueError(f"features must be a list of groups and functions; got {features!r}.")
    for group in features:
        if not callable(group) and not (isinstance(group, str) and group in GROUPS):
            raise ValueError(f"features has {group!r}, which is neither a function nor one of {list(GROUPS)}.")
    return list(dict.fromkeys(features))


def _function_columns(name: str, width: int, channels: list[str]) -> list[str]:
    if width == len(channels):
        return [f"{channel} {name}" for channel in channels]
    return [name] if width == 1 else [f"{name} {number}" for number in range(1, width + 1)]
