"""The summary of a fit or an assessment, as plain data."""

from collections import Counter
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.metrics.agreement import adjusted_rand
from xpcluster.workflows.auto.chain import Chain, Fit, Labelled
from xpcluster.workflows.auto.results import Results
from xpcluster.workflows.auto.settings import Settings
from xpcluster.workflows.auto.time_chain import TimeChain, TimeFit, Traced
from xpcluster.workflows.auto.view import View
from xpcluster.workflows.monitoring.events import plain_alarms

_COST_ATTRIBUTES = "inertia_", "cost_", "clustering_error_"
_DUE = 10  # Readings.


def summarize_fit(fit: Fit | TimeFit, settings: Settings, view: View, device: str, engine: str) -> dict[str, Any]:
    chain, seed = fit.chain, settings.random_state
    has_silhouettes = len(view.sampled) > 0
    return {
        **_summarize_rows(chain, fit.labelled, fit.results),
        "columns": chain.columns.columns,
        "left_out": chain.columns.left_out,
        "codes": chain.columns.codes,
        "scale": settings.scale,
        "within": settings.options.within,
        **(_summarize_model(fit.chain, settings) if isinstance(fit, Fit) else _summarize_states(fit)),
        "n_clusters": chain.n_clusters,
        "silhouette": {"mean": float(view.silhouettes.mean()), "rows": len(view.sampled)} if has_silhouettes else None,
        "known": None if view.known is None else {"column": view.known.name, "adjusted_rand": _agreement(view)},
        "device": device,
        "engine": engine,
        "seed": int(seed) if isinstance(seed, Integral) else None,
        "clusters": chain.profiles.describe(fit.results.frame),
        "notes": fit.results.notes,
    }


def _summarize_model(chain: Chain, settings: Settings) -> dict[str, Any]:
    pca, selection, model = chain.pca, chain.selection, chain.clustering.model
    costs = [float(getattr(model.estimator, name)) for name in _COST_ATTRIBUTES if hasattr(model.estimator, name)]
    return {
        "pca": pca
        and {"components": pca.n_components_, "variance": float(to_host(pca.explained_variance_ratio_).sum())},
        "method": settings.method.name,
        "distance": model.metric_name,
        "explanation": model.explanation(),
        "choice_of_k": selection
        and {
            "runners_up": selection.runners_up,
            "levels": selection.levels,
            "has_structure": selection.has_structure,
            "notes": selection.notes,
        },
        "cost": costs[0] if costs else None,
    }


def _summarize_states(fit: TimeFit) -> dict[str, Any]:
    states = fit.chain.estimator
    return {
        "pca": None,
        "method": "states over time",
        "distance": fit.chain.distance.name,
        "explanation": list(states.explanation_),
        "choice_of_k": None,
        "cost": float(states.costs_[states.n_clusters_]) if states.n_clusters_ in states.costs_ else None,
        "over_time": _summarize_order(fit.chain, fit.labelled),
    }


def _summarize_order(chain: TimeChain, labelled: Traced) -> dict[str, Any]:
    """The window and the least duration are in rows, and the rate is in Hz."""
    return {
        "recordings": len(labelled.order.lengths),
        "episodes": len(labelled.order.episodes(labelled.labels)),
        "window": chain.estimator.window_,
        "min_duration": chain.estimator.min_rows_,
        "rate": chain.estimator.rate_,
    }


def summarize_assessment(
    chain: Any, labelled: Labelled | Traced, results: Results, fitted: dict[str, Any]
) -> dict[str, Any]:
    """`fitted` is the summary of the fit."""
    summary = _summarize_rows(chain, labelled, results)
    summary |= {"codes": chain.columns.codes, "clusters": chain.profiles.sizes(results.frame), "notes": results.notes}
    summary["silent"] = silent_columns(fitted, summary)
    if results.drift is not None:
        summary["drift"] = results.drift | {"shares": shares(fitted, summary)}
    if isinstance(labelled, Traced):
        summary["over_time"] = _summarize_order(chain, labelled)
    return summary


def silent_columns(fitted: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """The columns that have a reading in fewer than half as many of the rows as they had in the fit."""

    def share(summary: dict[str, Any], name: str) -> float:
        n_blank = summary["rows_without_cluster"] - summary["noise_rows"]
        return 1 - (summary["missing"]["columns"].get(name, 0) + n_blank) / summary["rows"]

    # A slow sensor may just not have been due in a few rows.
    expected = {name: share(fitted, name) for name in fitted["columns"]}
    return [name for name, usual in expected.items() if share(new, name) < usual / 2 and usual * new["rows"] >= _DUE]


def shares(fitted: dict[str, Any], new: dict[str, Any]) -> dict[int, dict[str, float]]:
    """Each cluster's share of the rows in these two summaries."""
    return {
        old["cluster"]: {"fitted": old["size"] / fitted["rows"], "new": now["size"] / new["rows"]}
        for old, now in zip(fitted["clusters"], new["clusters"], strict=True)
    }


def added_summaries(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """The summary of a table, from those of the assessments of its two parts. Its drift is the first part's."""
    counts = "rows", "rows_without_cluster", "noise_rows", "novel_rows"
    total = first | {key: first[key] + second[key] for key in counts}
    for kind in ("missing", "wild"):
        columns = Counter(first[kind]["columns"]) + Counter(second[kind]["columns"])
        total[kind] = {key: first[kind][key] + second[kind][key] for key in ("cells", "rows")}
        total[kind]["columns"] = dict(columns.most_common())
    n_judged = total["rows"] - total["rows_without_cluster"] + total["noise_rows"]
    total["novel_share"] = total["novel_rows"] / max(n_judged, 1)
    if "alarms" in total:
        total["alarms"] = sorted(first["alarms"] + second["alarms"], key=lambda alarm: -alarm["severity"])
    pairs = zip(first["clusters"], second["clusters"], strict=True)
    return total | {"clusters": [one | {"size": one["size"] + other["size"]} for one, other in pairs]}


def _summarize_rows(chain: Any, labelled: Labelled | Traced, results: Results) -> dict[str, Any]:
    """What fitting and assessing both report."""
    names = chain.columns.columns

    def counted(by_row: HostArray, by_column: HostArray) -> dict[str, Any]:
        columns = {names[j]: int(by_column[j]) for j in np.argsort(-by_column, kind="stable") if by_column[j]}
        return {"cells": int(by_column.sum()), "rows": int(np.count_nonzero(by_row)), "columns": columns}

    frame, repairs = results.frame, labelled.repairs
    n_novel = int(frame["novel"].sum())
    summary = {
        "rows": len(frame),
        "rows_without_cluster": int(np.count_nonzero(frame["cluster"].to_numpy() < 0)),
        "noise_rows": int(np.count_nonzero(labelled.labels < 0)),
        "missing": counted(repairs.missing_by_row, repairs.missing_by_column),
        "wild": counted(repairs.outliers_by_row, repairs.outliers_by_column),
        "novel_rows": n_novel,
        "novel_share": n_novel / max(len(labelled.labels), 1),
        "units": dict(labelled.table.units),
        "skipped": list(labelled.table.skipped),
        "has_order": results.order is not None,
    }
    if chain.monitor is not None:  # A model of format 1 or 2 cannot tell, and an empty list would say that all is well.
        summary["alarms"] = [] if results.alarms is None else plain_alarms(results.alarms)
    return summary


def _agreement(view: View) -> float | None:
    known, clusters = pd.factorize(view.known)[0], view.rows["cluster"].to_numpy()
    has_both = (known >= 0) & (clusters >= 0)
    return adjusted_rand(known[has_both], clusters[has_both]) if has_both.any() else None
