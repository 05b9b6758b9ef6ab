"""The result of choosing K, and its reasons in words."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.estimator import (
    Saveable,
    saveable,
)
from xpcluster.workflows.selection.choosing import (
    Choice,
    Curve,
    by_bend,
    by_gap,
    by_peak,
    gap_curve,
    has_significant_gap,
)
from xpcluster.workflows.selection.default_rule import STABLE, Finding, by_default
from xpcluster.workflows.selection.scoring import Trials

CRITERIA = "auto", "gap", "silhouette", "calinski_harabasz", "davies_bouldin", "scatter_ratio", "stability", "bic"
_LOWER_IS_BETTER = "davies_bouldin", "bic"
_REASONS = {
    "apart": "the most clusters that all have a valley in the density between them",
    "lasting": "valleys in the density part so many groups, and further clusters only follow the steps of a column",
    "valley": "the splits agree on a finer clustering, in which valleys in the density part so many groups",
    "peak": "the held-out error gains most there over what structureless rows gain (the gap)",
    "bend": "the gap to structureless rows never peaks, so this is the sharpest bend of the held-out error",
    "end": "the gap to structureless rows never peaks, and is still rising steadily",
}


@saveable
@dataclass(frozen=True)
class Selection(Saveable):
    """What `select_k` found. Printing it gives the notes.

    Attributes
    ----------
    best_k : int
    runners_up : list of int
        Up to three other values that stand out, the best first.
    levels : list of int
        Each K at which there is structure, in rising order: [2, 6] for two groups of three clusters. It is empty if
        there is none. Only the default criterion looks for more than one.
    scores : DataFrame
        A row for each K. "error" is the held-out rows' mean cost, and "modes" counts the groups of clusters that
        valleys part. The other columns are the criteria. Each has its standard error beside it, as "<name>_spread".
    model : the estimator fitted on all rows with `best_k` clusters
    criterion : str
        The column of `scores` that decided.
    has_structure : bool
        False if no K gains significantly more than it would on structureless rows, and no stable clustering has a
        valley between its clusters. With ``criterion="gap"``, only the first is asked.
    at_end_of_range : bool
        True if `best_k` lies at an end of `ks`, so that one beyond may be better.
    n_rows_used : int
        How many rows the scores come from.
    notes : list of str
        Why this K, and every limit on that answer.
    """

    best_k: int
    runners_up: list[int]
    levels: list[int]
    scores: pd.DataFrame = field(repr=False)
    model: Any
    criterion: str
    has_structure: bool
    at_end_of_range: bool
    n_rows_used: int
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join(self.notes)


def judge(trials: Trials, ks: HostArray, is_wanted: HostArray, criterion: str, rounding_variance: float) -> Selection:
    """A selection that has no model yet."""
    curves = _curves(trials)
    if criterion != "auto" and criterion not in curves:
        raise ValueError(f"criterion={criterion!r} needs an estimator with a likelihood, such as GaussianMixture.")
    first, last = int(ks[is_wanted][0]), int(ks[is_wanted][-1])
    is_eligible = is_wanted & ((ks > 1) | (last == 1))
    if criterion == "gap":
        finding = Finding(by_gap(trials, ks, is_eligible), has_significant_gap(trials), [])
    elif criterion == "bic":  # Unlike the other scores, it can judge K = 1 itself.
        choice = _by_score(curves["bic"]._replace(deviations=0 * curves["bic"].deviations), criterion, ks, is_wanted)
        finding = Finding(choice, bool(np.nanargmin(curves["bic"].values) > 0), [])
    else:
        finding = by_default(trials, ks, is_eligible, rounding_variance)
        if criterion != "auto":
            finding = Finding(_by_score(curves[criterion], criterion, ks, is_eligible), finding.has_structure, [])

    ranking = ks[finding.choice.ranking].tolist()
    judges_structure = criterion in ("auto", "gap")
    reason = _REASONS[finding.choice.rule] if judges_structure else f"the best by {criterion} on held-out rows"
    if criterion == "bic":
        reason = "the lowest BIC"
    elif not finding.has_structure and (first == 1 or judges_structure):
        ranking = list(dict.fromkeys([first, *ranking]))[: len(ranking)]
        reason = _no_structure(criterion, last)
    elif not finding.has_structure:
        reason += f", but {_no_structure(criterion, last)}"
    best = ranking[0]
    levels = (ks[finding.levels].tolist() or [best]) if finding.has_structure else []
    at_end = finding.has_structure and (best == last or best == first > 2)

    notes = [f"K = {best}: {reason}."]
    if len(levels) > 1:
        listed = f"{', '.join(map(str, levels[:-1]))} and {levels[-1]}"
        notes.append(f"The data has structure at more than one level: {listed} clusters.")
    if at_end:
        tried = f"{ks[is_wanted].size} values from {first} to {last}"
        notes.append(f"That is at the end of the range tried ({tried}): a K beyond it may be better.")
    if criterion == "auto" and not finding.has_structure:
        notes += _notes_on_no_structure(ks[is_eligible & (curves["stability"].values >= STABLE)], rounding_variance)
    if criterion == "auto":
        criterion = "modes" if finding.choice.rule in ("apart", "lasting", "valley") else "gap"
    scores = _table(curves, ks)[is_wanted]
    return Selection(best, ranking[1:], levels, scores, None, criterion, finding.has_structure, at_end, 0, notes)


def _curves(trials: Trials) -> dict[str, Curve]:
    curves = {"error": Curve.of(trials.errors), "gap": gap_curve(trials)}
    curves |= {name: Curve.of(values) for name, values in trials.others.items()}
    if trials.valleys:  # All splits share one count, so it has no spread.
        curves["modes"] = Curve.of(np.array([[len(valleys.mode_shares()) for valleys in trials.valleys]], float))
    return curves


def _table(curves: dict[str, Curve], ks: HostArray) -> pd.DataFrame:
    columns = {}
    for name, curve in curves.items():
        columns[name] = curve.values
        columns[f"{name}_spread"] = np.where(np.isnan(curve.values), np.nan, curve.spread())
    return pd.DataFrame(columns, pd.Index(ks, name="k"))


def _by_score(curve: Curve, criterion: str, ks: HostArray, is_eligible: HostArray) -> Choice:
    if criterion == "scatter_ratio":
        return by_bend(curve.values / (1 + curve.values), ks, is_eligible)  # This is about the share of variance left.
    signed = curve._replace(values=-curve.values) if criterion in _LOWER_IS_BETTER else curve
    return by_peak(signed, is_eligible, prefer_large=criterion == "stability")


def _no_structure(criterion: str, last: int) -> str:
    finding = f"there is no cluster structure: no K up to {last} clearly beats structureless rows"
    return finding if criterion == "gap" else f"{finding}, and no stable clustering has a valley between its clusters"


def _notes_on_no_structure(stable_ks: HostArray, rounding_variance: float) -> list[str]:
    notes = []
    if len(stable_ks):
        notes.append(f"K = {stable_ks[0]} is stable across splits, but so is a cut through one long or skewed cloud.")
    if rounding_variance:
        notes.append("Some columns move in even steps, and one step is not taken as a gap. See `resolution`.")
    return notes
