"""report.html: one file with no script and nothing to fetch. Its layout is in the template page.html."""

import base64
import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from xpcluster.report.text import Lines, fit_lines, trait_text
from xpcluster.tables.writing import replacing
from xpcluster.workflows.auto.estimator import AutoCluster

# These limits keep the page small, however large the table is.
_MOST_CLUSTERS = 100
_MOST_LINES = 200
_MOST_CENTERS = 40
_MOST_CELLS = 40_000
_LONGEST_TRAIT = 80
_LONGEST_UNIT = 30


class _Table(NamedTuple):
    header: list[Any]
    rows: list[list[Any]]  # The first cell of each row is its heading.
    note: str


def write_report(model: AutoCluster, path: str | os.PathLike[str], title: str = "Clusters") -> None:
    """Write what a freshly fitted `AutoCluster` did and found, as one HTML file that opens offline."""
    with replacing(Path(path)) as (partial,):
        partial.write_bytes(render(model, model.view(), title))


def render(model: AutoCluster, view: Any, title: str) -> bytes:
    from xpcluster.report.figures import pictures  # Matplotlib is slow to import, and `predict` does not need it.

    if not isinstance(model, AutoCluster):
        raise ValueError(f"A report needs a fitted AutoCluster; got {type(model).__name__}.")
    page = _template().render(
        title=title,
        pictures=pictures(model),
        overview=_overview(model),
        clusters=_clusters(model),
        known=_against_known(model),
        centers=_centers(model),
    )
    return page.encode("utf-8", "replace")


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("xpcluster", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("page.html")


def _overview(model: AutoCluster) -> Lines:
    """A heading is shown once for its run of lines. Past the limit, only the first line of each run is shown."""
    lines = []
    previous = None
    for index, (heading, text) in enumerate(fit_lines(model.summary_)):
        if heading != previous:
            lines.append((heading, text))
        elif index < _MOST_LINES:
            lines.append(("", text))
        previous = heading
    return lines


def _clusters(model: AutoCluster) -> _Table:
    def describe(trait: dict[str, Any]) -> str:
        name = trait_text(trait)[:_LONGEST_TRAIT] + _unit(model, trait["column"])
        return f"{name}: {_center_and_spread(trait['center'], trait['spread'])}"

    rows = [
        [
            cluster["cluster"],
            f"{cluster['size']:,} ({cluster['size'] / model.summary_['rows']:.1%})",
            "\n".join(map(describe, cluster["set_apart_by"])),
            ", ".join(map(str, cluster["typical_rows"])),
        ]
        for cluster in model.summary_["clusters"][:_MOST_CLUSTERS]
    ]
    header = ["Cluster", "Rows", "Set apart by (mean ± standard deviation)", "Most typical rows (from 0)"]
    note = f"The first {_MOST_CLUSTERS} of {model.n_clusters_:,}." if model.n_clusters_ > _MOST_CLUSTERS else ""
    return _Table(header, rows, note)


def _against_known(model: AutoCluster) -> _Table | None:
    from xpcluster.plot.grids import count_table

    known = model.view().known
    if known is None:
        return None
    clusters = model.rows_["cluster"].to_numpy()
    has_both = known.notna().to_numpy() & (clusters >= 0)
    if not has_both.any():
        return None
    table = count_table(known[has_both].astype(str), clusters[has_both])
    counts = table.to_numpy()
    rows = [[name, *(f"{count:,}" for count in row)] for name, row in zip(table.index, counts, strict=True)]
    left_out = has_both.sum() - counts.sum()
    note = f"{left_out:,} rows of rarer labels or smaller clusters are not shown." if left_out else ""
    return _Table([known.name, *(f"Cluster {number}" for number in table.columns)], rows, note)


def _centers(model: AutoCluster) -> _Table:
    n_clusters = min(len(model.centers_), _MOST_CENTERS)
    shown = np.s_[:n_clusters, : _MOST_CELLS // n_clusters]
    centers = model.centers_.iloc[shown].T
    spreads = model.spreads_.iloc[shown].T
    rows = [
        [name + _unit(model, name), *map(_center_and_spread, *values)]
        for name, *values in zip(centers.index, centers.to_numpy(), spreads.to_numpy(), strict=True)
    ]
    is_whole = centers.size == model.centers_.size
    scope = "every column" if is_whole else f"{len(centers):,} columns and {n_clusters} clusters"
    header = ["Column", *(f"Cluster {number}" for number in centers.columns)]
    return _Table(header, rows, f"Centre and spread in {scope}")


def _unit(model: AutoCluster, column: str) -> str:
    unit = model.summary_["units"].get(column)
    return f" ({unit[:_LONGEST_UNIT]})" if unit else ""


def _center_and_spread(center: float, spread: float) -> str:
    """The centre gets more digits where the spread is small beside it."""
    if np.isnan(center):
        return "no reading"
    digits = 3 + int(np.clip(np.log10(abs(center) / spread), 0, 9)) if center and spread else 6
    return f"{center:.{digits}g}\xa0±\xa0{spread:.3g}"
