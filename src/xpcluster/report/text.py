"""A summary as lines of text, each with a heading. The terminal and the report both show them."""

from collections import defaultdict
from typing import Any

from xpcluster.workflows.over_time.explanation import duration_text

_LISTED = 20
_LISTED_ALARMS = 5
_LEAST_CONTRAST = 0.3  # In standard deviations. Without its number, a smaller difference would mislead.
_SCALES = {"standard": "standardised", "robust": "by median and quartiles", "none": "none"}

Lines = list[tuple[str, str]]


def fit_lines(summary: dict[str, Any]) -> Lines:
    size = f"{_count(summary['rows'], 'row')}, {_count(len(summary['columns']), 'column')}"
    return [
        ("Data", f"{size} clustered on: {_first_of(summary['columns'], 8)}"),
        *_input_lines(summary),
        *(("Left out", f"{name}: {reason}") for name, reason in summary["left_out"].items()),
        *_cleaning_lines(summary),
        *_order_lines(summary),
        *(_state_lines(summary) if "over_time" in summary else _method_lines(summary)),
        *_choice_lines(summary["choice_of_k"]),
        *_score_lines(summary),
        _novel(summary),
        *_alarm_lines(summary),
        ("Device", f"{summary['device']}, {summary['engine']} engine"),
    ]


def predict_lines(summary: dict[str, Any]) -> Lines:
    return [
        ("Data", _count(summary["rows"], "row")),
        *_input_lines(summary),
        *_cleaning_lines(summary),
        *_order_lines(summary),
        _novel(summary),
        *_alarm_lines(summary),
        *_drift_lines(summary),
        *([("Silent", silent_text(summary))] if summary["silent"] else []),
    ]


def cluster_lines(summary: dict[str, Any]) -> Lines:
    lines = []
    for cluster in summary["clusters"][:_LISTED]:
        telling = [trait for trait in cluster.get("set_apart_by", [])[:3] if trait["separation"] >= _LEAST_CONTRAST]
        traits = ", ".join(map(trait_text, telling))
        size = f"{cluster['size']:>9,} rows {cluster['size'] / summary['rows']:6.1%}"
        if share := summary.get("drift", {}).get("shares", {}).get(cluster["cluster"]):
            size += f" ({share['fitted']:.1%} in the fit)"
        name = f"{cluster['name']}: " if cluster.get("name") else ""
        lines.append((f"Cluster {cluster['cluster']}", f"{size}  {name}{traits}".removesuffix(": ")))
    if len(summary["clusters"]) > _LISTED:
        lines.append(("", f"and {len(summary['clusters']) - _LISTED:,} more"))
    return lines


def trait_text(trait: dict[str, Any]) -> str:
    return f"{trait['level']} {trait['column']}"


def _method_lines(summary: dict[str, Any]) -> Lines:
    scaling = _SCALES[summary["scale"]]
    if summary["within"]:
        scaling += f", within each {summary['within']}"
    reduction = "none"
    if pca := summary["pca"]:
        components = f"{pca['components']} of {len(summary['columns'])} components"
        reduction = f"{components}, with {pca['variance']:.1%} of the variance"
    method = f"{summary['method']}, {summary['distance']} distance, {_count(summary['n_clusters'], 'cluster')}"
    if summary["seed"] is not None:
        method += f", seed {summary['seed']}"
    explanation = [("", sentence) for sentence in summary["explanation"]]
    return [("Scaling", scaling), ("PCA", reduction), ("Method", method), *explanation]


def _state_lines(summary: dict[str, Any]) -> Lines:
    method = f"{_count(summary['n_clusters'], 'state')} over time"
    if summary["seed"] is not None:
        method += f", seed {summary['seed']}"
    return [("Method", method), *(("", sentence) for sentence in summary["explanation"])]


def _order_lines(summary: dict[str, Any]) -> Lines:
    if not (order := summary.get("over_time")):
        return []
    rate = "an unknown sampling rate"
    if hertz := order["rate"]:
        rate = f"{hertz:,.5g} rows a second" if hertz > 1 else f"a row every {duration_text(1 / hertz)}"
    return [
        (
            "Over time",
            f"{_count(order['episodes'], 'episode')} in {_count(order['recordings'], 'recording')}, at {rate}",
        )
    ]


def _choice_lines(choice: dict[str, Any] | None) -> Lines:
    if not choice:
        return []
    notes = list(choice["notes"])
    if choice["runners_up"]:
        notes.insert(1, f"Next best: K = {', '.join(map(str, choice['runners_up']))}.")
    return [("Choice", note) for note in notes]


def _score_lines(summary: dict[str, Any]) -> Lines:
    lines = []
    if silhouette := summary["silhouette"]:
        text = f"{silhouette['mean']:.3f}"
        if silhouette["rows"] < summary["rows"] - summary["rows_without_cluster"]:
            text += f", on a seeded sample of {silhouette['rows']:,} rows"
        lines.append(("Silhouette", text))
    known = summary["known"]
    if known and known["adjusted_rand"] is not None:
        lines.append(("Known", f"adjusted Rand index {known['adjusted_rand']:.3f} against {known['column']}"))
    return lines


def _input_lines(summary: dict[str, Any]) -> Lines:
    units = [f"{name} ({unit})" for name, unit in summary["units"].items()]
    lines = [("Units", _first_of(units))] if units else []
    return lines + [("Skipped", sentence) for sentence in summary["skipped"]]


def _code_lines(codes: dict[str, list[float]]) -> Lines:
    columns = defaultdict(list)
    for name, values in codes.items():
        for value in values:
            columns[value].append(name)
    return [("Codes", f"{value:.15g} means no reading in {_first_of(names)}") for value, names in columns.items()]


def _first_of(items: list[str], most: int = _LISTED) -> str:
    return ", ".join(items if len(items) <= most else [*items[:most], "…"])


def _cleaning_lines(summary: dict[str, Any]) -> Lines:
    lines = [("Note", note) for note in summary["notes"]] + _code_lines(summary["codes"])
    for heading, key, action in (
        ("Missing", "missing", "filled"),
        ("Wild", "wild", "left out of the clustering"),
    ):
        if summary[key]["cells"]:
            shown = _first_of([f"{name} ({count:,})" for name, count in summary[key]["columns"].items()], 5)
            amount = f"{_count(summary[key]['cells'], 'cell')} in {_count(summary[key]['rows'], 'row')}"
            lines.append((heading, f"{amount}, {action}: {shown}"))
    if n_blank := summary["rows_without_cluster"] - summary["noise_rows"]:
        lines.append(("No cluster", f"{_count(n_blank, 'row')} with no readings, marked -1"))
    if summary["noise_rows"]:
        lines.append(("Noise", f"{_count(summary['noise_rows'], 'row')} in no dense region, marked -1 and novel"))
    return lines


def _novel(summary: dict[str, Any]) -> tuple[str, str]:
    return "Novel", f"{_count(summary['novel_rows'], 'row')} ({summary['novel_share']:.1%})"


def silent_text(summary: dict[str, Any]) -> str:
    return f"Most rows have no reading of {_first_of(summary['silent'], 5)}, unlike the fitted ones."


def _alarm_lines(summary: dict[str, Any]) -> Lines:
    if not summary["has_order"] or "alarms" not in summary:
        return []
    alarms = summary["alarms"]
    scope = f"; the {_LISTED_ALARMS} most severe are" if len(alarms) > _LISTED_ALARMS else ""
    lines = [("Alarms", f"{len(alarms):,}{scope}" if alarms else "none")]
    for alarm in alarms[:_LISTED_ALARMS]:
        start = str(alarm["start"]).replace("T", " ") if isinstance(alarm["start"], str) else f"{alarm['start']:.10g}"
        recording = f" in {alarm['recording']}" if isinstance(alarm["recording"], str) else ""
        when = f"from {start}{recording}, for {_count(alarm['n_rows'], 'row')}"
        lines.append(("", f"{when}, severity {alarm['severity']:.3g}: {alarm['cause']}"))
    return lines


def _drift_lines(summary: dict[str, Any]) -> Lines:
    if not (drift := summary.get("drift")):
        return []
    shifts = [
        f"{name} {shift:+.3g} {summary['units'].get(name, '')}".rstrip() + f" ({abs(drift['sizes'][name]):.1f} σ)"
        for name, shift in drift["shifts"].items()
    ]
    return [("Drift", f"in {_count(len(shifts), 'column')}: {_first_of(shifts, 5)}" if shifts else "none")]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
