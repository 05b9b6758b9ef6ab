"""The jobs behind `xpcluster fit`, `predict`, `rename` and `demo`."""

import json
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.cli.errors import ALARM_STATUS, DRIFT_STATUS, naming_source
from xpcluster.cli.reading import EPISODES, RESULTS, input_files, table_of, wanted_progress
from xpcluster.datasets.sensor import make_sensor_data
from xpcluster.datasets.signal import make_signal
from xpcluster.persistence.archive import load, save, write_model
from xpcluster.report.page import render
from xpcluster.report.text import Lines, cluster_lines, fit_lines, predict_lines, silent_text
from xpcluster.runtime.progress import Progress
from xpcluster.tables.labels_file import write_csv
from xpcluster.tables.options import Reading
from xpcluster.tables.skipped import some_of
from xpcluster.tables.table import Table
from xpcluster.tables.writing import replacing, require_distinct
from xpcluster.workflows.auto.columns import listed
from xpcluster.workflows.auto.estimator import AutoCluster
from xpcluster.workflows.auto.names import NAME_COLUMN
from xpcluster.workflows.auto.pieces import assess_in_pieces
from xpcluster.workflows.auto.settings import settle
from xpcluster.workflows.monitoring.events import COLUMNS


def fit(options: Namespace, table: Table, client: Any) -> None:
    model = AutoCluster(
        options.k,
        method=options.method,
        criterion=options.criterion,
        over_time=options.over_time,
        window=options.window,
        min_duration=options.min_duration,
        recording=options.recording,
        distance=options.distance,
        scale=options.scale,
        pca=options.pca,
        within=options.within,
        use=options.use,
        ignore=options.ignore,
        known=options.known,
        time=options.time,
        missing=options.missing,
        fill=options.fill,
        codes=_codes(options),
        long=options.long,
        novelty_rate=options.novelty,
        n_prototypes=options.prototypes,
        random_state=options.seed,
        backend=options.backend,
        progress=wanted_progress(options),
    )
    settle(model)  # The options are checked first, so that the message for a bad one does not name the file.
    like = None if options.like is None else _load(options.like, options.backend)
    with naming_source(_source_names(options)):
        model.fit(table, like=like, client=client)
    _write_results(model, _file_names(options), options)


def _codes(options: Namespace) -> dict[str, list[float]] | str | None:
    """Repeated --codes for one column add up, and COLUMN=none clears those given before it."""
    codes: dict[str, list[float]] = {}
    for name, values in options.codes or ():
        codes[name] = codes.get(name, []) + values if values else []
    return None if options.no_codes else codes or "auto"


def demo(options: Namespace) -> None:
    model = AutoCluster(over_time=options.over_time, known="state", backend=options.backend)
    if options.over_time:
        _write_results(model.fit(_generated_vibration()), "generated vibration", options)
    else:
        _write_results(model.fit(_generated_readings()), "generated sensor readings", options)


def _generated_vibration() -> pd.DataFrame:
    X, states = make_signal(random_state=0)
    frame = pd.DataFrame(X, columns=["drive_end", "fan_end", "base"])
    frame.insert(0, "time", pd.date_range("2026-01-05", periods=len(frame), freq="ms"))
    frame["state"] = np.array(["A", "B", "C", "D"])[states]
    return frame


def _generated_readings() -> pd.DataFrame:
    X, states = make_sensor_data(random_state=0)
    frame = pd.DataFrame(X, columns=[f"sensor_{number:03}" for number in range(X.shape[1])])
    frame.insert(0, "time", pd.date_range("2026-01-05", periods=len(frame), freq="min"))
    frame["state"] = np.array(["idle", "warm-up", "light load", "full load", "worn"])[states]
    return frame


def predict(options: Namespace) -> int:
    """Returns the exit status."""
    outputs = [path for path in (options.out, options.report, options.alarms) if path is not None]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError("--out, --report and --alarms must name different files.")
    require_distinct(outputs, [*input_files(options), _model_file(options.model)])
    model = _load(options.model, options.backend)
    wanted = {*options.fail_on, *["alarm"] * (options.alarms is not None)}
    _require_monitor(model, wanted)
    model.missing = listed(model.missing) + listed(options.missing)
    long = model.long if options.long == "auto" else options.long
    reading = Reading(missing=model.missing, as_text=model.left_out_, long=long, needed=model.columns_)
    table = table_of(options, reading)

    for path in outputs:
        path.parent.mkdir(parents=True, exist_ok=True)
    with naming_source(_source_names(options)), replacing(*outputs) as (labels, *others):
        if options.report is None:
            with Progress(wanted_progress(options)) as progress:
                summary = assess_in_pieces(model, table, partial(write_csv, path=labels), progress)
        else:
            view = model.view(table)
            summary = view.summary
            write_csv([view.rows], labels)
            others[0].write_bytes(render(model, view, f"Clusters in {_file_names(options)}"))
        if "alarm" in wanted and not summary["has_order"]:
            raise ValueError(summary["notes"][-1])
        if options.alarms is not None:
            write_csv([pd.DataFrame(summary["alarms"], columns=[*COLUMNS, NAME_COLUMN])], others[-1])
    _print(summary, predict_lines(summary), outputs, options.json)
    if "alarm" in options.fail_on and summary["alarms"]:
        return ALARM_STATUS
    if "drift" in options.fail_on and summary["drift"]["detected"]:
        return DRIFT_STATUS
    if options.fail_on and summary["silent"]:
        raise ValueError(f"{silent_text(summary)} The results are written, but they cannot show that all is well.")
    return 0


def _require_monitor(model: AutoCluster, wanted: set[str]) -> None:
    """A scheduled job must not pass because nothing was looked for."""
    if wanted and "alarms" not in model.summary_:
        raise ValueError(
            "This model was saved by an earlier release, and lacks the statistics for alarms and drift. Refit it."
        )
    if "alarm" in wanted and not model.has_order_:
        raise ValueError(
            "The model was fitted on rows with no order, so it raises no alarms. Refit it on a table with a time "
            "column (--time), or with --over-time."
        )


def rename(options: Namespace) -> None:
    path = _model_file(options.model)
    model = _load(path, None).rename(dict(options.names))
    save(model, path)
    _print(model.summary_, [], [path], as_json=False)


def _model_file(path: Path) -> Path:
    return path / "model.npz" if path.is_dir() else path


def _load(path: Path, backend: str | None) -> AutoCluster:
    model = load(_model_file(path), backend=backend)
    if not isinstance(model, AutoCluster):
        raise ValueError(
            f"{path} holds a {type(model).__name__}; the command needs a model from `xpcluster fit` or AutoCluster."
        )
    return model


def _source_names(options: Namespace) -> str:
    return some_of([str(path) for path in options.data])


def _file_names(options: Namespace) -> str:
    return some_of([path.absolute().name for path in options.data])


def _write_results(model: AutoCluster, source: str, options: Namespace) -> None:
    options.out.mkdir(parents=True, exist_ok=True)
    view = model.view()
    paths = [options.out / name for name in (RESULTS if view.episodes is None else (*RESULTS, EPISODES))]
    with replacing(*paths) as (labels, saved, page, *episodes):
        write_csv([view.rows], labels)
        write_model(model, saved)
        page.write_bytes(render(model, view, f"Clusters in {source}"))
        if view.episodes is not None:
            write_csv([_with_seconds(view.episodes)], episodes[0])
    if view.episodes is None:
        _remove_earlier_episodes(options.out / EPISODES)
    _print(model.summary_, fit_lines(model.summary_), paths, options.json)


def _remove_earlier_episodes(path: Path) -> None:
    """They belong to the results that were just replaced. A file of that name that no fit wrote is left alone."""
    if path.is_file():
        with path.open("rb") as file:
            is_result = b"start,end,duration,first_row,n_rows" in file.readline(200)
        if is_result:
            path.unlink()


def _with_seconds(episodes: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet can add up seconds, but not "0 days 00:01:30"."""
    if episodes["start"].dtype.kind == "M":  # By itself, a column of midnights would be written as bare dates.
        both = pd.concat([episodes["start"], episodes["end"]]).astype("string").array
        episodes = episodes.assign(start=both[: len(episodes)], end=both[len(episodes) :])
    durations = episodes.select_dtypes("timedelta")
    return episodes.assign(**{name: column.dt.total_seconds().round(9) for name, column in durations.items()})


def _print(summary: dict[str, Any], lines: Lines, paths: list[Path], as_json: bool) -> None:
    if as_json:
        print(json.dumps({**summary, "files": list(map(str, paths))}, indent=1))
        return
    for heading, text in [*lines, *cluster_lines(summary), ("Wrote", ", ".join(map(str, paths)))]:
        print(f"{heading:11} {''.join(letter if letter.isprintable() else ' ' for letter in text)}".rstrip())
