"""Computing the features of windows, wherever the rows live."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, block_rows, fill_where, spans, to_host
from xpcluster.backend.checks import MAX_ROWS
from xpcluster.engine.portable.windows import cut_windows
from xpcluster.engine.protocols import Engine
from xpcluster.rows import Block, Rows
from xpcluster.runtime.memory import require_memory
from xpcluster.runtime.saved_state import FLOAT64, Saveable, StateCheck, is_array, saveable
from xpcluster.signals.dropouts import require_no_infinity, without_dropouts
from xpcluster.signals.groups import GROUPS, MOST_BANDS, N_BANDS, SHORTEST_WINDOW, band_edges, field_width

Function = Callable[[Array], Array]

_FEATURES_AT_ONCE = 1 << 21
_READINGS_AT_ONCE = 1 << 25  # So that the progress bar moves, however long the windows are.
# A logarithm is taken after adding this share of the feature's usual value, so that silence is not infinitely far.
_FLOOR_SHARES = {"deviation": 0.03, "power": 0.001, "peak": 0.03}
_EMPTY_BAND = 1e-12  # A band this much weaker than its channel's strongest holds only rounding errors.
_RESOLUTION = 0.02
_KURTOSIS_SHIFT = 4  # Excess kurtosis is at least −2.


@saveable
@dataclass(frozen=True)
class Extractor(Saveable):
    """Which features to compute, and for windows of how many rows. Its results are float64.

    With `floors`, from `with_log_scale`, the features that span orders of magnitude come on a logarithmic scale.
    """

    window: int
    groups: Sequence[str | Function]
    n_bands: int = N_BANDS
    rate: float | None = None
    floors: dict[str, HostArray] | None = None

    @property
    def fields(self) -> list[str | Function]:
        """The names of the statistics that the groups hold, and the user's functions, in the order of the columns."""
        return [field for group in self.groups for field in (GROUPS[group] if isinstance(group, str) else [group])]

    def validate_state(self, check: StateCheck) -> None:
        check.require("window", SHORTEST_WINDOW <= check.count("window") <= MAX_ROWS)
        check.require("n_bands", check.count("n_bands") <= MOST_BANDS)
        check.require("groups", self.groups and set(check.items("groups", str)) <= set(GROUPS))
        check.require("rate", self.rate is None or 0 < check.of_type("rate", float) < np.inf)
        check.of_type("floors", dict, type(None))

    def checked_width(self, n_channels: int) -> int:
        """The number of features, for an extractor that was just loaded. Its floors must suit so many channels."""
        widths = {str(field): field_width(str(field), n_channels, self.window, self.n_bands) for field in self.fields}
        if self.floors is not None:
            for field in widths.keys() & _FLOOR_SHARES.keys():
                floors: Any = self.floors.get(field)
                StateCheck(self).require("floors", is_array(floors, FLOAT64, widths[field]) and (floors > 0).all())
        return sum(widths.values())

    def with_log_scale(self, rows: Rows, starts: HostArray) -> "Extractor":
        """Learns the floor of each logarithm from the windows at these starts."""
        floors = {}
        for field, values in zip(self.fields, self.sample_fields(rows, starts), strict=True):
            if isinstance(field, str) and field in _FLOOR_SHARES:
                floors[field] = _FLOOR_SHARES[field] * _positive_medians(to_host(values))
        if "power" in floors:
            by_channel = floors["power"].reshape(rows.n_columns, -1)
            floors["power"] = np.maximum(by_channel, _EMPTY_BAND * by_channel.max(axis=1, keepdims=True)).ravel()
        return replace(self, floors=floors)

    def resolutions(self) -> HostArray:
        """For each feature on the logarithmic scale, a difference that is too small to matter.

        It is 2% of the channel's usual spread for a level or an extreme, and 0.02 for features without units.
        """
        assert self.floors is not None
        spreads = self.floors["deviation"] / _FLOOR_SHARES["deviation"]
        units = [
            spreads
            if field in ("mean", "minimum", "maximum")
            else np.ones(field_width(str(field), len(spreads), self.window, self.n_bands))
            for field in self.fields
        ]
        return _RESOLUTION * np.concatenate(units)

    def coarseness(self, features: Array) -> Array:
        """The resolution of each of these features on the logarithmic scale. For a frequency it is one Fourier bin."""
        assert self.floors is not None
        place, n_channels = Place.of(features), len(self.floors["deviation"])
        widths = [field_width(str(field), n_channels, self.window, self.n_bands) for field in self.fields]
        is_peak = place.put(np.repeat([field == "peak" for field in self.fields], widths))
        bins = place.xp.exp(-fill_where(features, ~is_peak, 0.0)) / self.window
        return place.xp.where(is_peak, bins, place.put(self.resolutions()))

    def sample_fields(self, rows: Rows, starts: HostArray) -> list[Array]:
        """The columns of each field, for a few windows."""
        self._require_memory(rows, len(starts))
        numbers = (starts[:, None] + np.arange(self.window)).ravel()
        return self._fields(rows.engine, rows.take(numbers), np.arange(len(starts)) * self.window, numbers.__getitem__)

    def at_rows(self, rows: Rows, numbers: HostArray) -> Array:
        """The features of a few windows. Each row of `numbers` has the row numbers of one window."""
        flat = numbers.ravel()
        return self._features(rows.engine, rows.take(flat), np.arange(len(numbers)) * self.window, flat.__getitem__)

    def parts(self, rows: Rows, starts: HostArray) -> Iterator[Array]:
        """The features of the windows at these rising starts, some at a time, in one pass over the rows."""
        xp = rows.place.xp
        carried = rows.place.empty((0, rows.n_columns), rows.dtype)
        # An array in memory is one block, whose features would all be held at once. Other blocks do not stay at hand.
        collect = iter if type(rows) is Rows else list
        for start, stop, head, tail, inner in rows.map(partial(self._of_block, starts, collect)):
            # Windows that begin in earlier blocks and end in this one are read from the rows around the seam.
            low, high = np.searchsorted(starts, [start - self.window + 1, min(start, stop - self.window + 1)])
            if high > low:
                seam = xp.concat([carried, rows.place.put(head)])
                yield from self._in_batches(rows.engine, seam, starts[low:high], start - carried.shape[0])
            yield from inner
            carried = self._last_rows(xp.concat([carried, rows.place.put(tail)]))

    def _require_memory(self, rows: Rows, n_windows: int) -> None:
        """For so many windows at once, with their rows and their built-in features."""
        d = rows.n_columns
        width = sum(field_width(field, d, self.window, self.n_bands) for field in self.fields if isinstance(field, str))
        n_bytes = 8 * n_windows * (self.window * (d + 1) + 3 * width)
        purpose = f"Describing {d:,} channels by {width:,} features in windows of {self.window:,} rows"
        require_memory(rows.place, n_bytes, purpose, "Use a shorter window, fewer channels, or no correlations.")

    def _of_block(
        self, starts: HostArray, collect: Callable[..., Iterable[Array]], block: Block
    ) -> tuple[int, int, Array, Array, Iterable[Array]]:
        """Where the block starts and stops, its first and last rows, and the features of the windows inside it."""
        stop = block.start + block.n_rows
        low, high = np.searchsorted(starts, [block.start, stop - self.window + 1])
        inner = collect(self._in_batches(block.engine, block.values, starts[low:high], block.start))
        return (
            block.start,
            stop,
            block.values[: min(self.window, block.n_rows), :],
            self._last_rows(block.values),
            inner,
        )

    def _last_rows(self, X: Array) -> Array:
        return X[max(X.shape[0] - self.window, 0) :, :]

    def _in_batches(self, engine: Engine, X: Array, starts: HostArray, first_row: int) -> Iterator[Array]:
        """X is the part of the signal that begins at `first_row`."""
        d = X.shape[1]
        size = min(_FEATURES_AT_ONCE // (d * (d + 16)), _READINGS_AT_ONCE // (d * self.window))
        for batch in spans(len(starts), size or 1):
            yield self._features(engine, X, starts[batch] - first_row, lambda row: row + first_row)

    def _features(self, engine: Engine, X: Array, starts: HostArray, row_number: Callable[[int], int]) -> Array:
        return Place.of(X).xp.concat(self._fields(engine, X, starts, row_number), axis=1)

    def _fields(self, engine: Engine, X: Array, starts: HostArray, row_number: Callable[[int], int]) -> list[Array]:
        """`row_number` turns a row of X into the user's number for it, for messages."""
        xp = Place.of(X).xp
        low, high = int(starts[0]), int(starts[-1]) + self.window
        # A finite sum shows that there are no dropouts, which is the usual case and needs no copy of the windows.
        is_whole = bool(xp.isfinite(xp.sum(X[low:high, :])))
        if is_whole and all(isinstance(group, str) for group in self.groups):
            return self._computed(engine, X, starts)
        require_no_infinity(X[low:high, :], lambda row: row_number(low + row))
        parts = []
        for batch in spans(len(starts), block_rows(X, self.window * X.shape[1])):
            windows = as_float64(cut_windows(X, starts[batch], self.window))
            stacked = xp.reshape(without_dropouts(windows), (-1, X.shape[1]))
            parts.append(self._computed(engine, stacked, np.arange(windows.shape[0]) * self.window))
        return [xp.concat(field) for field in zip(*parts, strict=True)]

    def _computed(self, engine: Engine, X: Array, starts: HostArray) -> list[Array]:
        place = Place.of(X)
        fields = self.fields
        has_spectrum = "power" in fields or "peak" in fields
        edges = band_edges(self.window, self.n_bands) if has_spectrum else np.empty(0, np.int64)
        statistics = engine.window_statistics(
            engine.in_row_order(X), starts, self.window, edges, "correlation" in fields
        )
        if bool(place.xp.any(place.xp.isinf(statistics.deviation))):
            raise ValueError("The values of X are too large to compute with: their squares overflow.")
        if has_spectrum:
            frequency = statistics.peak * ((self.rate or 1) / self.window)
            statistics = statistics._replace(peak=fill_where(frequency, place.xp.isnan(statistics.mean), np.nan))
        return [
            self._scaled(field, getattr(statistics, field))
            if isinstance(field, str)
            else _call(field, cut_windows(X, starts, self.window))
            for field in fields
        ]

    def _scaled(self, field: str, values: Array) -> Array:
        if self.floors is None:
            return values
        place = Place.of(values)
        if field in _FLOOR_SHARES:
            return place.xp.log(values + place.put(self.floors[field]))
        if field == "skewness":
            return place.xp.asinh(values)
        return place.xp.log(values + _KURTOSIS_SHIFT) if field == "kurtosis" else values


def function_name(function: Function) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    return "custom" if name == "<lambda>" else name.replace("_", " ").strip()


def _call(function: Function, windows: Array) -> Array:
    """The user's function of some windows, as a float64 matrix."""
    place = Place.of(windows)
    result = function(windows)
    shape = tuple(getattr(result, "shape", ()))
    if len(shape) not in (1, 2) or shape[0] != windows.shape[0]:
        raise ValueError(
            f"The feature function {function_name(function)!r} must return a value or a row of values for each window. "
            f"It got shape {tuple(windows.shape)} (windows, rows, channels) and returned shape {shape}."
        )
    return place.xp.reshape(place.put(result, place.xp.float64), (shape[0], -1))


def _positive_medians(values: HostArray) -> HostArray:
    """The median of each column's values above 0, or 1 if it has none."""
    is_positive = values > 0
    ordered, counts = np.sort(np.where(is_positive, values, np.inf), axis=0), is_positive.sum(axis=0)
    middles = np.take_along_axis(ordered, np.stack([(counts - 1) // 2, counts // 2]), axis=0)
    return np.where(counts > 0, middles.mean(axis=0), 1.0)
