"""`AutoCluster`'s parameters, checked and with every "auto" settled."""

from collections.abc import Iterable
from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.checks import positive_count, require_flag
from xpcluster.signals.timeline import as_row_count
from xpcluster.tables.roles import TIME
from xpcluster.workflows.auto.columns import listed
from xpcluster.workflows.auto.method import Method
from xpcluster.workflows.auto.methods import method_for
from xpcluster.workflows.auto.readings import Codes, checked_codes
from xpcluster.workflows.auto.scaling import SCALES
from xpcluster.workflows.selection.verdict import CRITERIA

MOST_CLUSTERS = 20  # For n_clusters="auto".
RECORDING = "the recordings"  # The reason for leaving out the column that names them.
# A fit over time has its own model, scaling and projection. These are the values that leave those choices to it.
_DEFAULTS_OVER_TIME = {
    "method": "auto",
    "criterion": "auto",
    "distance": None,
    "scale": "auto",
    "pca": "auto",
    "within": None,
    "n_prototypes": None,
}


class Options(NamedTuple):
    """The parameters that also apply to new rows. They may be changed after the fit."""

    missing: list[str]
    within: Any
    fill: bool
    backend: str


class Settings(NamedTuple):
    """The parameters of a fit."""

    options: Options
    use: Any
    not_used: dict[str, Any]  # The options that leave columns out, by the reason that `left_out_` gives.
    codes: Codes | None
    scale: str
    pca: Any
    method: Method
    ks: int | Iterable[int] | None
    criterion: str
    novelty_rate: float
    random_state: Any
    progress: bool | str
    over_time: bool
    window: Any
    min_duration: Any

    @property
    def backend(self) -> str:
        return self.options.backend


def options_of(model: Any) -> Options:
    require_flag(model.fill, "fill")
    return Options(listed(model.missing), model.within, model.fill, model.backend)


def settle(model: Any) -> Settings:
    """Raises if a parameter of the `AutoCluster` is invalid."""
    _check_options_over_time(model)
    method = method_for(model.method, model.distance, model.n_prototypes, model.criterion, model.pca)
    if model.criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(map(repr, CRITERIA))}; got {model.criterion!r}.")
    if not isinstance(model.novelty_rate, Real) or not 0 <= float(model.novelty_rate) < 1:
        raise ValueError(f"novelty_rate must be a share of at least 0 and below 1; got {model.novelty_rate!r}.")
    pca = method.default_pca() if model.pca == "auto" else model.pca
    return Settings(
        options=options_of(model),
        use=model.use,
        not_used={
            "ignored": model.ignore,
            "the groups": model.within,
            "the known labels": model.known,
            TIME: model.time,
            RECORDING: model.recording,
        },
        codes=checked_codes(model.codes),
        scale=_scale(model.scale, method, model.within),
        pca=None if pca == "none" else pca,
        method=method,
        ks=_ks(model.n_clusters, method),
        criterion=model.criterion,
        novelty_rate=float(model.novelty_rate),
        random_state=model.random_state,
        progress=model.progress,
        over_time=bool(model.over_time),
        window=model.window,
        min_duration=model.min_duration,
    )


def is_duration(span: Any) -> bool:
    return isinstance(span, str | timedelta | np.timedelta64) and not _is_default(span, "auto")


def _is_default(value: Any, default: str | None) -> bool:
    return value is default or (isinstance(value, str) and value == default)


def _check_options_over_time(model: Any) -> None:
    """Refuses an option that would have no effect, with or without `over_time`."""
    require_flag(model.over_time, "over_time")
    if len(listed(model.recording)) > 1 and not isinstance(model.recording, tuple):
        raise ValueError(f"recording must name one column; got {model.recording!r}.")
    for name, default in (("window", "auto"), ("min_duration", None)):
        if _is_default(span := getattr(model, name), default):
            continue
        if not model.over_time:
            raise ValueError(f"{name} (--{name.replace('_', '-')}) applies only with over_time=True (--over-time).")
        if span is not None:
            as_row_count(span, 1.0, name)
    for name, default in _DEFAULTS_OVER_TIME.items() if model.over_time else ():
        if not _is_default(getattr(model, name), default):
            reason = "which has its own model, scaling and choice of K"
            if name == "within":
                reason = "which scales all rows alike. To keep groups apart in time, use recording (--recording)"
            raise ValueError(
                f"{name} (--{name.removeprefix('n_')}) cannot be used with over_time=True (--over-time), {reason}."
            )


def checked_long(long: Any) -> str | list[str] | None:
    if long is None or (isinstance(long, str) and long == "auto"):
        return long
    if not isinstance(long, list | tuple):
        raise ValueError(f"long must be 'auto', None, or names such as ['time', 'tag', 'value']; got {long!r}.")
    return listed(long)


def _scale(given: Any, method: Method, within: Any) -> str:
    scale = given or "none"
    if scale == "auto":
        scale = "none" if method.distance.preprocessing == "none" else "standard"
    if scale not in SCALES:
        raise ValueError(f"scale must be 'auto' or one of {', '.join(map(repr, SCALES))}; got {given!r}.")
    if within is not None and scale == "none":
        raise ValueError("within scales each group by itself, so it needs scale='standard' or 'robust'.")
    return scale


def _ks(n_clusters: Any, method: Method) -> int | Iterable[int] | None:
    if isinstance(n_clusters, str) and n_clusters == "auto":
        return range(1, MOST_CLUSTERS + 1) if method.takes_k else None
    if not method.takes_k:
        raise ValueError(
            f"{method.name} finds the number of clusters by itself, so n_clusters must be 'auto' (no -k); "
            f"got {n_clusters!r}."
        )
    if isinstance(n_clusters, Iterable) and not isinstance(n_clusters, str):
        return n_clusters
    return positive_count(n_clusters, "n_clusters", "'auto', a range, or ")
