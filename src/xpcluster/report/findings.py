"""The sentences that open the page."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xpcluster.report.history import History
from xpcluster.report.subject import Subject, Tag, telling_traits
from xpcluster.report.text import silent_text
from xpcluster.report.wording import counted, ratio_text, share_text, short

_MOST_CLUSTERS = 8
_MOST_TRAITS = 2
_MOST_ALARMS = 3
_MOST_MOVED = 3
_FAR_MORE_THAN_CHANCE = 3
_SILENT_ADVICE = "Check the sensors and the logger. A fault cannot be seen where there are no readings."


class Detail(NamedTuple):
    lead: Tag | str  # It is shown in bold, and the text continues its sentence.
    text: str


class Finding(NamedTuple):
    lead: str  # The finding itself, in one sentence.
    text: str = ""
    details: tuple[Detail, ...] = ()
    tone: str = "plain"  # Or "good" or "bad", which colour its margin.


def scope(subject: Subject) -> str:
    """Which data the page is about."""
    size = counted(subject.summary["rows"], "new row" if subject.is_new else "row")
    size += f" of {counted(len(subject.model.columns_), 'column')}"
    history = subject.history
    if history and history.has_recordings:
        size += f", in {counted(len(history.order.lengths), 'recording')}"
    if history and history.has_times:
        size += f", {history.span_text()}"
    return size + "."


def findings(subject: Subject) -> list[Finding]:
    """For a fit the states come first. For new data, whether anything is wrong comes first."""
    if subject.history is None or subject.alarms is None:
        unusual = _novel_rows(subject)
    else:
        unusual = _alarms(subject, subject.history, subject.alarms)
    if not subject.is_new:
        return [_clusters(subject), unusual]
    drift = [_drift(subject)] if "drift" in subject.summary else []
    silent = [Finding(silent_text(subject.summary), _SILENT_ADVICE, tone="bad")] if subject.summary["silent"] else []
    return [*silent, *drift, unusual, _clusters(subject)]


def _clusters(subject: Subject) -> Finding:
    present = [cluster for cluster in subject.clusters if cluster["size"]]
    n_clusters = counted(len(subject.clusters), subject.noun)
    rows = "The new rows" if subject.is_new else "The rows"
    if len(present) < len(subject.clusters):
        lead = f"{rows} fall into {len(present):,} of the model's {n_clusters}."
    elif len(present) == 1:
        lead = f"{rows} form a single {subject.noun}."
    else:
        lead = f"{rows} fall into {n_clusters}."

    sentences = []
    if subject.history is not None and len(present) > 1:
        n_episodes = counted(len(subject.history.episodes), "episode")
        sentences.append(f"They form {n_episodes}, which are unbroken stays in one state.")
    if n_outside := subject.summary["rows_without_cluster"]:
        sentences.append(f"{counted(n_outside, 'row')} could not be placed in any {subject.noun}.")
    absent = [subject.name(cluster["cluster"]) for cluster in subject.clusters if not cluster["size"]]
    if 0 < len(absent) <= _MOST_CLUSTERS // 2:
        sentences.append(f"{_listed(absent)} did not occur.")
    if len(present) > _MOST_CLUSTERS:
        sentences.append(f"The {_MOST_CLUSTERS} largest {subject.noun}s follow.")
    details = tuple(_cluster(subject, cluster) for cluster in present[:_MOST_CLUSTERS])
    return Finding(lead, " ".join(sentences), details)


def _cluster(subject: Subject, cluster: dict[str, Any]) -> Detail:
    number = cluster["cluster"]
    text = f"holds {share_text(cluster['share'])} of the rows"
    if subject.is_new:
        text += f" ({share_text(subject.fitted_shares[number])} when fitted)"
    if subject.history is not None:
        lengths = subject.history.lengths_by_state[number]
        episodes = "one episode of" if lengths["count"] == 1 else f"{lengths['count']:,} episodes that typically last"
        text += f", in {episodes} {subject.history.length_text(lengths['median'])}"
    if traits := [_trait(subject, number, trait) for trait in telling_traits(cluster)[:_MOST_TRAITS]]:
        text += f". {'In the fit it had' if subject.is_new else 'It has'} {_listed(traits)}"
    elif len(subject.clusters) > 1:
        text += ". No single column sets it apart"
    return Detail(subject.tag(number), text + ".")


def _trait(subject: Subject, number: int, trait: dict[str, Any]) -> str:
    """Such as "high pressure (5.2 bar, against 3.4 bar elsewhere)"."""
    column, center = trait["column"], trait["center"]
    elsewhere = _mean_elsewhere(subject, number, column)
    resolution = abs(center - elsewhere)
    if trait["level"] == "medium":
        return f"medium {short(column)} ({subject.amount(center, column, trait['spread'])})"
    values = subject.amount(center, column, resolution)
    # The contrasts of angles and of windows are not plain differences of means, so the means can tell another story.
    if (center - elsewhere) * trait["contrast"] > 0 and subject.model.distance_.has_mean:
        values += f", against {subject.amount(elsewhere, column, resolution)} elsewhere"
    return f"{trait['level']} {short(column)} ({values})"


def _mean_elsewhere(subject: Subject, number: int, column: str) -> float:
    """The mean of a column over the fitted rows of all other clusters."""
    centers = subject.centers[column].to_numpy()
    weights = np.array([subject.fitted_shares[other] * (other != number) for other in subject.numbers])
    weights[np.isnan(centers)] = 0
    return float(np.nansum(weights * centers) / weights.sum()) if weights.any() else np.nan


def _alarms(subject: Subject, history: History, alarms: pd.DataFrame) -> Finding:
    if not len(alarms):
        text = f"{_novel_count(subject)}, but not strongly enough or for long enough."
        return Finding("No alarm was raised.", text if subject.summary["novel_rows"] else "", tone="good")
    share = share_text(alarms["n_rows"].sum() / subject.summary["rows"])
    if len(alarms) == 1:
        lead, text = "One alarm was raised.", f"It covers {share} of the rows."
    else:
        lead, text = f"{len(alarms):,} alarms were raised.", f"They cover {share} of the rows."
    if len(alarms) > _MOST_ALARMS:
        text += f" These are the {_MOST_ALARMS} most severe."
    details = []
    for rank, alarm in enumerate(alarms[:_MOST_ALARMS].itertuples(), 1):
        began = f"began at {history.place(alarm.first_row)} and lasted {history.length_text(alarm.duration)}"
        state = f", during {subject.name(alarm.cluster)}" if alarm.cluster >= 0 and len(subject.numbers) > 1 else ""
        details.append(Detail(f"Alarm {rank}", f"{began}{state}: {alarm.cause.rstrip('.')}."))
    return Finding(lead, text, tuple(details), "bad")


def _novel_rows(subject: Subject) -> Finding:
    if not subject.summary["novel_rows"]:
        return Finding("No row is unusual.", tone="good")
    text = f"About {100 * subject.model.novelty_rate:.3g}% would be by chance."
    for row in subject.most_novel_rows(1):
        column = subject.view.rows["novel_column"].iloc[row]
        text += f" The most unusual one is row {row:,}"
        text += f", mostly because of {short(column)}." if isinstance(column, str) and column else "."
    is_many = subject.summary["novel_share"] > _FAR_MORE_THAN_CHANCE * subject.model.novelty_rate
    return Finding(f"{_novel_count(subject)}.", text, tone="bad" if is_many else "plain")


def _novel_count(subject: Subject) -> str:
    n_novel = subject.summary["novel_rows"]
    share = share_text(subject.summary["novel_share"])
    return f"{counted(n_novel, 'row')} ({share}) {'is' if n_novel == 1 else 'are'} unusual"


def _drift(subject: Subject) -> Finding:
    drift = subject.summary["drift"]
    if not drift["detected"]:
        text = f"No column has moved clearly from its usual values in the {subject.noun}s."
        return Finding("The new data still fits the model.", text, tone="good")
    columns = drift["columns"]
    text = "Check the sensors and the process. If the change is intended, fit the model again."
    if len(columns) > _MOST_MOVED:
        text += f" Of the {len(columns):,} columns that have moved, these moved most."
    details = []
    for column in columns[:_MOST_MOVED]:
        shift = drift["shifts"][column]
        change = f"{subject.amount(abs(shift), column)} {'higher' if shift > 0 else 'lower'} than when fitted"
        size = f"{ratio_text(abs(drift['sizes'][column]))} times its usual spread"
        details.append(Detail(short(column), f"reads {change}, which is {size}."))
    return Finding("The new data has drifted away from the model.", text, tuple(details), "bad")


def _listed(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
