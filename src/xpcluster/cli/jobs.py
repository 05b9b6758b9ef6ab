"""The jobs behind `xpcluster fit`, `predict` and `demo`."""

import json
from argparse import Namespace
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.cli.errors import naming_source
from xpcluster.cli.reading import EPISODES, RESULTS, input_files, table_of, wanted_progress
from xpcluster.datasets.sensor import make_sensor_data
from xpcluster.datasets.signal import make_signal
from xpcluster.persistence.archive import load, write_model
from xpcluster.report.page import render
from xpcluster.report.text import Lines, cluster_lines, fit_lines, predict_lines
from xpcluster.runtime.progress import Progress
from xpcluster.tables.labels_file import write_csv
from xpcluster.tables.options import Reading
from xpcluster.tables.skipped import some_of
from xpcluster.tables.table import Table
from xpcluster.tables.writing import replacing, require_distinct
from xpcluster.workflows.auto.columns import listed
from xpcluster.workflows.auto.estimator import AutoCluster
from xpcluster.workflows.auto.pieces import pieces
from xpcluster.workflows.auto.settings import settle
from xpcluster.workflows.auto.summary import added_summaries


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
    _write_results(model, some_of([path.absolute().name for path in options.data]), options)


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


def predict(options: Namespace) -> None:
    require_distinct([options.out], [*input_files(options), options.model])
    model = _load(options.model, options.backend)
    model.missing = listed(model.missing) + listed(options.missing)
    long = model.long if options.long == "auto" else options.long
    reading = Reading(missing=model.missing, as_text=model.left_out_, long=long, needed=model.columns_)
    table = table_of(options, reading)
    summaries = []

    def frames(progress: Progress) -> Iterator[pd.DataFrame]:
        with naming_source(_source_names(options)):
            # A new group is scaled by all its rows, and a state is found from the rows around it.
            for piece in pieces(table, whole=model.within is not None or bool(model.over_time)):
                progress.show("labelling rows", piece.first_row, len(table))
                rows, summary = model.assess(piece)
                summaries.append(summary)
                yield rows

    options.out.parent.mkdir(parents=True, exist_ok=True)
    with Progress(wanted_progress(options)) as progress, replacing(options.out) as (partial,):
        write_csv(frames(progress), partial)
    summary = reduce(added_summaries, summaries)
    _print(summary, predict_lines(summary), [options.out], options.json)


def _load(path: Path, backend: str) -> AutoCluster:
    model = load(path / "model.npz" if path.is_dir() else path, backend=backend)
    if not isinstance(model, AutoCluster):
        raise ValueError(
            f"{path} holds a {type(model).__name__}; the command needs a model from `xpcluster fit` or AutoCluster."
        )
    return model


def _source_names(options: Namespace) -> str:
    return some_of([str(path) for path in options.data])


def _write_results(model: AutoCluster, source: str, options: Namespace) -> None:
    options.out.mkdir(parents=True, exist_ok=True)
    order = model.order()
    paths = [options.out / name for name in (RESULTS if order is None else (*RESULTS, EPISODES))]
    with replacing(*paths) as (labels, saved, page, *episodes):
        write_csv([model.rows_], labels)
        write_model(model, saved)
        page.write_bytes(render(model, f"Clusters in {source}"))
        if episodes:
            write_csv([_with_seconds(model.episodes_)], episodes[0])
    summary = model.summary_
    if order is None:
        _remove_earlier_episodes(options.out / EPISODES)
    elif not model.over_time:
        summary = summary | {"notes": summary["notes"] + order.notes}
    _print(summary, fit_lines(summary), paths, options.json)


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
