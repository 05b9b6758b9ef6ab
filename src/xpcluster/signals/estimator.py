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
from xpcluster.runtime.memory import require_memory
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

    A single sample of vibration or sound says little about a machine's state, which shows in how the signal moves. This
    transformer gives a row of features for each window of samples, and those rows can be clustered.

    A window never spans two recordings or a gap in time. Missing readings (NaN) are interpolated within their window.
    If a channel lacks more than half of a window, its features for that window are NaN.

    Parameters
    ----------
    window : int, duration or "auto", default="auto"
        A number of rows, at least 4, or a duration such as "2s". It should hold a few of the signal's periods, and be
        well shorter than a state lasts. "auto" tries one period, two, four and so on, and takes the length whose
        features change least from one window to the next. It judges by a sample of the windows.
    step : int or duration, optional
        The distance from the start of one window to the start of the next. The default is half a window.
    rate : float, optional
        The sampling rate in Hz. By default it is measured from the `times` that `fit` gets. If it is unknown,
        frequencies are in cycles for each row, and durations cannot be used.
    features : list of str or callable, optional
        Any of the groups "level" (mean), "spread" (standard deviation), "extremes" (minimum and maximum), "shape"
        (skewness and kurtosis), "bands" (power in each band), "frequency" (the dominant one) and "correlations" (of
        each pair of channels). The default is all of them, but without the correlations if there are more than 16
        channels. A function gets a float64 array of shape (windows, rows, channels), and returns one value or one row
        of values for each window. A model that holds a function cannot be saved.
    n_bands : int, default=6
        The number of frequency bands, at most 1,024. They are equally wide in octaves. A short window has fewer.
    log_scale : bool, default=False
        Whether to put spread, shape, band powers and frequency on logarithmic scales. Use it before clustering, because
        they span orders of magnitude.
    backend : str, default="auto"
        Where the work runs: "auto", "numpy", "cupy" or "cupy:N". Append "+portable" to use no compiled kernels.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Attributes
    ----------
    window_, step_ : int
        The window and the step, in rows.
    rate_ : float or None
        The sampling rate in Hz, if it is known.
    n_features_in_ : int
        The number of columns that were fitted.
    device_, engine_ : str
        The device and the engine that ran the fit.

    See Also
    --------
    GaussianHMM : Finds states that last in the features.
    AutoCluster : With `over_time=True`, it goes from a raw signal to states in one step.

    Notes
    -----
    The signal may be larger than memory, because it is read a block at a time. On the host, a result that memory would
    not hold goes to a temporary file. One window and its features must fit in memory, and 64 windows with `log_scale`.
    A call that would not fit is refused at once with a `MemoryError` that gives the bytes.

    References
    ----------
    - Harris (1978). On the use of windows for harmonic analysis with the discrete Fourier transform. Proceedings of the
      IEEE, 66(1).

    Examples
    --------
    >>> import xpcluster as xc
    >>> signal = [[1.0], [-1.0]] * 4 + [[5.0], [-5.0]] * 4
    >>> windows = xc.WindowFeatures("2s", step="2s", rate=4, features=["level", "spread"])
    >>> windows.fit_transform(signal).round(2).tolist()
    [[0.0, 1.0], [0.0, 5.0]]
    >>> windows.get_feature_names_out(["shaft"]).tolist()
    ['shaft mean', 'shaft standard deviation']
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
        """Settle the window, the step and the sampling rate.

        Parameters
        ----------
        X : array of shape (N, d)
            A row for each sample, in time order, and a column for each channel. NaN is a missing reading.
        y : None
            Ignored. It is accepted so that the estimator can be a step of a pipeline.
        lengths : list of int, optional
            The number of rows in each recording. By default all rows are one recording.
        times : array of shape (N,), optional
            A timestamp, or a number of seconds, for each row. They give the sampling rate and the gaps.

        Returns
        -------
        self : WindowFeatures
            The fitted estimator.
        """
        with self._fitting(X, self._workload()) as rows:
            self._learn(rows, Timeline(rows.n_rows, lengths, times))
        return self

    def fit_transform(self, X: Any, y: Any = None, lengths: Any = None, times: Any = None) -> Array:
        """Settle the window, and describe the windows of the same signal.

        Parameters
        ----------
        X : array of shape (N, d)
            A row for each sample, in time order, and a column for each channel. NaN is a missing reading.
        y : None
            Ignored. It is accepted so that the estimator can be a step of a pipeline.
        lengths : list of int, optional
            The number of rows in each recording. By default all rows are one recording.
        times : array of shape (N,), optional
            A timestamp, or a number of seconds, for each row. They give the sampling rate and the gaps.

        Returns
        -------
        features : array of shape (n_windows, n_features)
            A row for each window, in X's floating-point type.
        """
        with self._fitting(X, self._workload()) as rows:
            timeline = Timeline(rows.n_rows, lengths, times)
            self._learn(rows, timeline)
            result = self._apply(rows, timeline, Place.of(X))
        return self._with_own_index(result, timeline)

    def transform(self, X: Any, lengths: Any = None, times: Any = None) -> Array:
        """Describe each window of a signal.

        Windows are counted in rows, so times whose rate is more than 20% off the fitted one are refused.

        Parameters
        ----------
        X : array of shape (N, d)
            A row for each sample, in time order, and a column for each channel. NaN is a missing reading.
        lengths : list of int, optional
            The number of rows in each recording. By default all rows are one recording.
        times : array of shape (N,), optional
            A timestamp, or a number of seconds, for each row. They give the sampling rate and the gaps.

        Returns
        -------
        features : array of shape (n_windows, n_features)
            A row for each window, in X's floating-point type.
        """
        with self._predicting(X, self._workload()) as rows:
            timeline = Timeline(rows.n_rows, lengths, times)
            timeline.require_rate(self.rate_)
            result = self._apply(rows, timeline, Place.of(X))
        return self._with_own_index(result, timeline)

    def window_starts(self, n_rows: int, lengths: Any = None, times: Any = None) -> HostArray:
        """Give the first row of each window, by which to place the features in time.

        Parameters
        ----------
        n_rows : int
            The number of rows in the signal, N.
        lengths : list of int, optional
            The number of rows in each recording. By default all rows are one recording.
        times : array of shape (N,), optional
            A timestamp, or a number of seconds, for each row. They give the sampling rate and the gaps.

        Returns
        -------
        starts : NumPy array of shape (n_windows,)
            A row number for each row that `transform` gives.
        """
        self._require_fitted()
        return self._starts(Timeline(positive_count(n_rows, "n_rows"), lengths, times))

    def get_feature_names_out(self, input_features: Any = None) -> HostArray:
        """Name the columns that `transform` gives.

        Parameters
        ----------
        input_features : list of str, optional
            The names of the channels. The default is the fitted names, or else "x0", "x1" and so on.

        Returns
        -------
        names : NumPy array of str
            Names such as "drive_end power 1.5 to 3 kHz".
        """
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
        check.require("step_", check.count("step_") < 2**63)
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
        timeline.require_rate(None)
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
        if not home.is_host:
            purpose = f"Holding {shape[1]:,} features of {shape[0]:,} windows"
            require_memory(home, shape[0] * shape[1] * rows.bits // 8, purpose, "Use a longer step, or fewer features.")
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
