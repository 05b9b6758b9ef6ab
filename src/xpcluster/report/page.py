"""report.html: one file with no script, and nothing to fetch."""

import base64
import os
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from xpcluster.report.words import fit_lines, trait_text
from xpcluster.tables.writing import replacing
from xpcluster.workflows.auto.estimator import AutoCluster

_MOST_CLUSTERS, _MOST_LINES, _MOST_CELLS, _LONGEST_TEXT = 100, 200, 40_000, 600
_LONGEST_UNIT = 30
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; }
body { max-width: 1240px; margin: 0 auto; padding: 1em 1.5em; }
h1 { font-size: 1.6em; margin: .4em 0; overflow-wrap: anywhere; } h2 { font-size: 1.15em; margin: 1.2em 0 .3em; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .15em 1.1em .15em 0; text-align: left; vertical-align: top; white-space: pre-line; }
thead th, .ruled td, .ruled th { border-bottom: 1px solid #d5dae1; }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 480px), 1fr)); gap: 0 2em; }
figure { margin: 0; } img { width: 100%; max-width: 720px; } figcaption, p { color: #515c6b; }
.wide { overflow-x: auto; } summary { cursor: pointer; margin: .8em 0; }
"""


def write_report(model: AutoCluster, path: str | os.PathLike[str], title: str = "Clusters") -> None:
    """Write what a freshly fitted `AutoCluster` did and found, as one HTML file that opens offline."""
    with replacing(Path(path)) as (partial,):
        partial.write_bytes(render(model, title))


def render(model: AutoCluster, title: str) -> bytes:
    from xpcluster.report.figures import pictures

    if not isinstance(model, AutoCluster):
        raise ValueError(f"A report needs a fitted AutoCluster; got {type(model).__name__}.")
    figures = [
        f'<figure><h2>{picture.title}</h2><img alt="{picture.title}" src="data:image/png;base64,'
        f'{base64.b64encode(picture.png).decode()}"><figcaption>{escape(picture.caption)}</figcaption></figure>'
        for picture in pictures(model)
    ]
    lines = fit_lines(model.summary_)
    heads = [head * (index == 0 or head != lines[index - 1][0]) for index, (head, _) in enumerate(lines)]
    shown = [
        (head, text)
        for index, (head, (_, text)) in enumerate(zip(heads, lines, strict=True))
        if head or index < _MOST_LINES
    ]
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>",
        _table([], shown),
        f'<div class="figures">{"".join(figures)}</div>',
        _clusters(model),
        _against_known(model),
        _all_centers(model),
    ]
    return "\n".join([*parts, "</html>"]).encode("utf-8", "replace")


def _clusters(model: AutoCluster) -> str:
    def row(cluster: dict[str, Any]) -> list[Any]:
        traits = (
            f"{trait_text(trait)[:80]}{_unit(model, trait['column'])}: {_measure(trait['center'], trait['spread'])}"
            for trait in cluster["set_apart_by"]
        )
        share = cluster["size"] / model.summary_["rows"]
        return [
            cluster["cluster"],
            f"{cluster['size']:,} ({share:.1%})",
            "\n".join(traits),
            ", ".join(map(str, cluster["typical_rows"])),
        ]

    heads = ["Cluster", "Rows", "Set apart by (mean ± standard deviation)", "Most typical rows (from 0)"]
    more = f"<p>The first {_MOST_CLUSTERS} of {model.n_clusters_:,}.</p>" * (model.n_clusters_ > _MOST_CLUSTERS)
    return (
        "<h2>What sets each cluster apart</h2>"
        + more
        + _table(heads, map(row, model.summary_["clusters"][:_MOST_CLUSTERS]))
    )


def _against_known(model: AutoCluster) -> str:
    from xpcluster.plot.grids import count_table

    known, clusters = model.view().known, model.rows_["cluster"].to_numpy()
    if known is None or not (both := known.notna().to_numpy() & (clusters >= 0)).any():
        return ""
    table = count_table(known[both].astype(str), clusters[both])
    rows = (
        [name, *(f"{count:,}" for count in counts)] for name, counts in zip(table.index, table.to_numpy(), strict=True)
    )
    left_out = both.sum() - table.to_numpy().sum()
    more = f"<p>{left_out:,} rows of rarer labels or smaller clusters are not shown.</p>" * int(left_out > 0)
    return (
        "<h2>Against the known labels</h2>"
        + _table([known.name, *(f"Cluster {number}" for number in table.columns)], rows)
        + more
    )


def _all_centers(model: AutoCluster) -> str:
    centers, spreads = (
        frame.iloc[:40].T.iloc[: _MOST_CELLS // min(len(frame), 40)] for frame in (model.centers_, model.spreads_)
    )
    rows = (
        [name + _unit(model, name), *map(_measure, *values)]
        for name, *values in zip(centers.index, centers.to_numpy(), spreads.to_numpy(), strict=True)
    )
    scope = (
        "every column"
        if centers.size == model.centers_.size
        else f"{len(centers):,} columns and {centers.shape[1]} clusters"
    )
    table = _table(["Column", *(f"Cluster {number}" for number in centers.columns)], rows)
    return f"<details><summary>Centre and spread in {scope}</summary>{table}</details>"


def _unit(model: AutoCluster, column: str) -> str:
    unit = model.summary_["units"].get(column)
    return f" ({unit[:_LONGEST_UNIT]})" if unit else ""


def _measure(center: float, spread: float) -> str:
    """With enough digits to show the centre beside its spread."""
    if np.isnan(center):
        return "no reading"
    digits = 3 + int(np.clip(np.log10(abs(center) / spread), 0, 9)) if center and spread else 6
    return f"{center:.{digits}g}\xa0±\xa0{spread:.3g}"


def _table(heads: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    def cell(tag: str, value: Any) -> str:
        return f"<{tag}>{escape(str(value)[:_LONGEST_TEXT])}</{tag}>"

    head = f"<thead><tr>{''.join(cell('th', name) for name in heads)}</tr></thead>" * bool(heads)
    body = "".join(f"<tr>{cell('th', row[0])}{''.join(cell('td', value) for value in row[1:])}</tr>" for row in rows)
    return f'<div class="wide"><table class="{"ruled" * bool(heads)}">{head}<tbody>{body}</tbody></table></div>'
