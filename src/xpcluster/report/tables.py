"""The page's tables. Each has a limit that keeps the page small, and its note says when the limit was reached."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xpcluster.plot.grids import count_table
from xpcluster.plot.style import largest
from xpcluster.report.history import History
from xpcluster.report.subject import Subject, telling_traits
from xpcluster.report.text import Lines, fit_lines, predict_lines
from xpcluster.report.wording import counted, number_text, ratio_text, share_text, short

_MOST_CLUSTERS = 50
_OPEN_ALARMS = 10  # The other alarms are folded away.
_MOST_ALARMS = 100
_MOST_NOVEL_ROWS = 10
_MOST_MOVED = 20
_MOST_EPISODES = 200
_MOST_FOLLOWERS = 4
_MOST_TYPICAL_TIMES = 3
_MOST_LINES = 100
_MOST_CENTERS = 40
_MOST_COLUMNS = 1000
_MOST_CELLS = 15_000


class Table(NamedTuple):
    header: list[Any]
    rows: list[list[Any]]  # The first cell is the row's heading. A cell is a text, a `Tag`, or a list of lines.
    note: str = ""


def tables(subject: Subject) -> dict[str, Table | None]:
    """Each table by the name that the template knows it by. It is None if it does not apply."""
    history = subject.history
    return {
        "alarms": _alarms(subject, 0, _OPEN_ALARMS),
        "more_alarms": _alarms(subject, _OPEN_ALARMS, _MOST_ALARMS),
        "novel_rows": _novel_rows(subject) if subject.alarms is None else None,
        "moved": _moved(subject),
        "stays": _stays(subject, history) if history else None,
        "episodes": _episodes(subject, history) if history else None,
        "clusters": _clusters(subject),
        "typical_rows": _typical_rows(subject),
        "known": _against_known(subject),
        "centers": _centers(subject),
        "data": _lines(subject, predict_lines, subject.summary) if subject.is_new else None,
        "method": _lines(subject, fit_lines, subject.model.summary_),
    }


def _alarms(subject: Subject, start: int, stop: int) -> Table | None:
    alarms = subject.alarms
    history = subject.history
    if history is None or alarms is None or len(alarms) <= start:
        return None
    rows = [
        [
            f"Alarm {rank}",
            *_place_cells(history, alarm.first_row),
            history.length_text(alarm.duration),
            ratio_text(alarm.severity),
            subject.tag(alarm.cluster),
            alarm.cause,
        ]
        for rank, alarm in enumerate(alarms[start:stop].itertuples(), start + 1)
    ]
    note = (
        "The most severe alarm comes first. Severity says how far out the rows lay, where 1 is the limit of the usual."
    )
    if start:
        note = f"Alarms {start + 1} to {start + len(rows)}, of {len(alarms):,}"
    return Table(["", *_place_header(history), "Lasted", "Severity", "State", "Cause"], rows, note)


def _novel_rows(subject: Subject) -> Table | None:
    chosen = subject.most_novel_rows(_MOST_NOVEL_ROWS)
    if not len(chosen):
        return None
    results = subject.view.rows.iloc[chosen]
    rows = [
        [
            f"Row {row:,}",
            ratio_text(score),
            subject.tag(subject.labels[row]),
            "" if pd.isna(column) else short(column),
        ]
        for row, score, column in zip(chosen, results["novelty"], results["novel_column"], strict=True)
    ]
    note = "A row is unusual if its novelty is above 1. Rows are counted from 0."
    note += _cut(len(rows), subject.summary["novel_rows"], "most unusual")
    return Table(["", "Novelty", subject.noun.capitalize(), "Column most to blame"], rows, note)


def _moved(subject: Subject) -> Table | None:
    drift = subject.summary.get("drift")
    if not drift or not drift["detected"] or not drift["columns"]:
        return None
    rows = []
    for column in drift["columns"][:_MOST_MOVED]:
        shift = drift["shifts"][column]
        amount = ("+" if shift > 0 else "") + subject.amount(shift, column)
        rows.append([short(column), amount, ratio_text(abs(drift["sizes"][column]))])
    note = f"These columns have drifted, in all {subject.noun}s together or in one of them. "
    note += f"Each new row is compared with the fitted rows of its own {subject.noun}."
    note += _cut(len(rows), len(drift["columns"]), "largest")
    return Table(["Column", "Shift", "Times its usual spread"], rows, note)


def _stays(subject: Subject, history: History) -> Table | None:
    """How long each state lasts, and which states follow it."""
    transitions = history.transitions
    numbers = sorted(history.lengths_by_state)  # The transitions have the same states in this order, under their names.
    rows = []
    present = [cluster["cluster"] for cluster in subject.clusters if cluster["size"]]
    for number in present[:_MOST_CLUSTERS]:
        lengths = history.lengths_by_state[number]
        counts = transitions.iloc[numbers.index(number)].to_numpy()
        commonest = np.argsort(-counts, kind="stable")[:_MOST_FOLLOWERS]
        followers = [f"{subject.name(numbers[i])} ({counted(counts[i], 'time')})" for i in commonest if counts[i]]
        if n_others := counts.sum() - counts[commonest].sum():
            followers.append(f"others ({counted(n_others, 'time')})")
        durations = [history.length_text(lengths[key]) for key in ("median", "max", "sum")]
        rows.append(
            [subject.tag(number), f"{lengths['count']:,}", *durations, ", ".join(followers) or "no other state"]
        )
    note = "An episode is an unbroken stay in one state. It also ends at a gap in time, and with its recording. "
    note += "The typical length is the median." + _cut(len(rows), len(present), "largest states")
    return (
        Table(["State", "Episodes", "Typical length", "Longest", "In all", "Followed by"], rows, note) if rows else None
    )


def _episodes(subject: Subject, history: History) -> Table:
    episodes = history.episodes
    shown = episodes.iloc[largest(episodes["length"].to_numpy(), _MOST_EPISODES)]
    rows = [
        [subject.tag(episode.state), *_place_cells(history, episode.first_row), history.length_text(episode.length)]
        for episode in shown.itertuples()
    ]
    note = "Every episode" if len(shown) == len(episodes) else f"The {len(shown)} longest of {len(episodes):,} episodes"
    return Table(["State", *_place_header(history), "Lasted"], rows, f"{note}, in order")


def _clusters(subject: Subject) -> Table:
    def describe(trait: dict[str, Any]) -> str:
        name = f"{trait['level']} {subject.column_with_unit(trait['column'])}"
        return f"{name}: {_center_and_spread(trait['center'], trait['spread'])}"

    rows = []
    for cluster in subject.clusters[:_MOST_CLUSTERS]:
        sizes = [f"{cluster['size']:,} ({share_text(cluster['share'])})"]
        if subject.is_new:
            sizes.append(share_text(subject.fitted_shares[cluster["cluster"]]))
        traits = [describe(trait) for trait in telling_traits(cluster)]
        rows.append([subject.tag(cluster["cluster"]), *sizes, traits or "no single column"])
    size_header = ["New rows", "Fitted share"] if subject.is_new else ["Rows"]
    note = f"Each value is the mean ± the standard deviation of the {subject.noun}'s {'fitted ' * subject.is_new}rows."
    note += _cut(len(rows), len(subject.clusters), "largest")
    return Table([subject.noun.capitalize(), *size_header, "Set apart by"], rows, note)


def _typical_rows(subject: Subject) -> Table | None:
    distances = subject.view.rows["distance"].to_numpy()
    present = [cluster for cluster in subject.clusters if cluster["size"]]
    rows = []
    for cluster in present[:_MOST_CLUSTERS]:
        typical = cluster["typical_rows"]
        if subject.has_windows:  # The rows of one window share their distance, so its first row stands for them all.
            typical = np.array(typical)[~pd.Index(distances[typical]).duplicated()].tolist()
        texts = [_row_text(subject.history, row) for row in typical]
        cell = ", ".join(texts) if subject.history is None else texts[:_MOST_TYPICAL_TIMES]
        rows.append([subject.tag(cluster["cluster"]), cell])
    note = f"These rows lie nearest to the centre of their {subject.noun}, so they are good examples to look up. "
    note += "Rows are counted from 0." + _cut(len(rows), len(present), f"largest {subject.noun}s")
    return Table([subject.noun.capitalize(), "Most typical first"], rows, note) if rows else None


def _against_known(subject: Subject) -> Table | None:
    known = subject.view.known
    if known is None:
        return None
    has_both = known.notna().to_numpy() & (subject.labels >= 0)
    if not has_both.any():
        return None
    table = count_table(known[has_both].astype(str), subject.labels[has_both])
    counts = table.to_numpy()
    rows = [[short(name), *(f"{count:,}" for count in row)] for name, row in zip(table.index, counts, strict=True)]
    note = f"Each cell counts the rows that have that known label and lie in that {subject.noun}."
    if left_out := has_both.sum() - counts.sum():
        note += f" {left_out:,} rows of rarer labels or smaller {subject.noun}s are not shown."
    return Table(["Known label", *map(subject.tag, table.columns)], rows, note)


def _centers(subject: Subject) -> Table:
    n_clusters = min(len(subject.numbers), _MOST_CENTERS)
    shown = np.s_[:n_clusters, : min(_MOST_CELLS // n_clusters, _MOST_COLUMNS)]
    centers = subject.centers.iloc[shown].T
    spreads = subject.model.spreads_.iloc[shown].T
    rows = [
        [subject.column_with_unit(name), *map(_center_and_spread, *values)]
        for name, *values in zip(centers.index, centers.to_numpy().tolist(), spreads.to_numpy().tolist(), strict=True)
    ]
    scope = "every column"
    if centers.size < subject.centers.size:
        scope = f"the first {counted(len(centers), 'column')} and {counted(n_clusters, subject.noun)}"
    header = ["Column", *map(subject.tag, subject.numbers[:n_clusters])]
    return Table(header, rows, f"The fitted mean ± standard deviation in {scope}")


def _lines(subject: Subject, lines_of: Callable[[dict[str, Any]], Lines], summary: dict[str, Any]) -> Table:
    """A heading is shown once for its run of lines. Past the limit, only the first line of each run is shown."""
    # Alarms and drift have sections of their own.
    lines = lines_of({key: value for key, value in summary.items() if key not in ("alarms", "drift")})
    rows = []
    previous = None
    for index, (heading, text) in enumerate(lines):
        if text in subject.notes:
            continue
        if heading != previous:
            rows.append([heading, text])
        elif index < _MOST_LINES:
            rows.append(["", text])
        previous = heading
    return Table([], rows)


def _place_header(history: History) -> list[str]:
    return ["Recording"] * history.has_recordings + ["Start"]


def _place_cells(history: History, row: int) -> list[str]:
    recording = [history.recording(row)] if history.has_recordings else []
    return [*recording, history.when(row)]


def _row_text(history: History | None, row: int) -> str:
    if history is None:
        return str(row)
    return history.place(row) + f" (row\xa0{row:,})" * history.has_times


def _cut(n_shown: int, n_all: int, which: str) -> str:
    return f" Only the {n_shown:,} {which} of {n_all:,} are listed." if n_shown < n_all else ""


def _center_and_spread(center: float, spread: float) -> str:
    """The centre gets more digits where the spread is small beside it."""
    if np.isnan(center):
        return "no reading"
    return f"{number_text(center, spread or abs(center) / 1e4)}\xa0±\xa0{number_text(spread)}"
