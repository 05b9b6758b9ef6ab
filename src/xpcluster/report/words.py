"""A summary as headed lines, for the terminal and the page alike."""

from collections import defaultdict
from typing import Any

_LISTED = 20
_SCALES = {"standard": "standardised", "robust": "by median and quartiles", "none": "none"}

Lines = list[tuple[str, str]]


def fit_lines(summary: dict[str, Any]) -> Lines:
    pca, choice, silhouette, known = (summary[key] for key in ("pca", "choice_of_k", "silhouette", "known"))
    n_columns, seed = len(summary["columns"]), "" if summary["seed"] is None else f", seed {summary['seed']}"
    shown = ", ".join(summary["columns"][:8]) + ", …" * (n_columns > 8)
    lines = [("Data", f"{_count(summary['rows'], 'row')}, {_count(n_columns, 'column')} clustered on: {shown}")]
    lines += _input_lines(summary)
    lines += [("Left out", f"{name}: {reason}") for name, reason in summary["left_out"].items()]
    lines += _repairs(summary)
    lines.append(
        ("Scaling", _SCALES[summary["scale"]] + (f", within each {summary['within']}" if summary["within"] else ""))
    )
    lines.append(
        (
            "PCA",
            f"{pca['components']} of {n_columns} components, with {pca['variance']:.1%} of the variance"
            if pca
            else "none",
        )
    )
    lines.append(
        ("Method", f"{summary['method']}, {summary['distance']} distance, {summary['n_clusters']} clusters{seed}")
    )
    if choice:
        runners_up = [f"Next best: K = {', '.join(map(str, choice['runners_up']))}."] * bool(choice["runners_up"])
        lines += [("Choice", note) for note in [choice["notes"][0], *runners_up, *choice["notes"][1:]]]
    if silhouette:
        is_sample = silhouette["rows"] < summary["rows"] - summary["rows_without_cluster"]
        lines.append(
            (
                "Silhouette",
                f"{silhouette['mean']:.3f}" + f", on a seeded sample of {silhouette['rows']:,} rows" * is_sample,
            )
        )
    if known and known["adjusted_rand"] is not None:
        lines.append(("Known", f"adjusted Rand index {known['adjusted_rand']:.3f} against {known['column']}"))
    return [*lines, _novel(summary), ("Device", f"{summary['device']}, {summary['engine']} engine")]


def predict_lines(summary: dict[str, Any]) -> Lines:
    return [("Data", _count(summary["rows"], "row")), *_input_lines(summary), *_repairs(summary), _novel(summary)]


def cluster_lines(summary: dict[str, Any]) -> Lines:
    lines = []
    for cluster in summary["clusters"][:_LISTED]:
        traits = ", ".join(trait_text(trait) for trait in cluster.get("set_apart_by", [])[:3])
        lines.append(
            (
                f"Cluster {cluster['cluster']}",
                f"{cluster['size']:>9,} rows {cluster['size'] / summary['rows']:6.1%}  {traits}",
            )
        )
    return lines + [("", f"and {len(summary['clusters']) - _LISTED:,} more")] * (len(summary["clusters"]) > _LISTED)


def trait_text(trait: dict[str, Any]) -> str:
    return f"{'high' if trait['contrast'] > 0 else 'low'} {trait['column']}"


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


def _first_of(items: list[str]) -> str:
    return ", ".join(items[:_LISTED]) + ", …" * (len(items) > _LISTED)


def _repairs(summary: dict[str, Any]) -> Lines:
    lines = [("Note", note) for note in summary["notes"]] + _code_lines(summary["codes"])
    for head, key, action in (
        ("Missing", "missing", "filled"),
        ("Wild", "wild", "pulled in to the other readings' range"),
    ):
        if summary[key]["cells"]:
            columns = list(summary[key]["columns"].items())
            shown = ", ".join(f"{name} ({count:,})" for name, count in columns[:5]) + ", …" * (len(columns) > 5)
            amount = f"{_count(summary[key]['cells'], 'cell')} in {_count(summary[key]['rows'], 'row')}"
            lines.append((head, f"{amount}, {action}: {shown}"))
    if summary["rows_without_cluster"]:
        lines.append(
            ("No cluster", f"{_count(summary['rows_without_cluster'], 'row')} with nothing to go on, marked -1")
        )
    return lines


def _novel(summary: dict[str, Any]) -> tuple[str, str]:
    return "Novel", f"{_count(summary['novel_rows'], 'row')} ({summary['novel_share']:.1%})"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
