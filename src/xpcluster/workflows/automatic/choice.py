"""The evidence for each K, the choice among them, and its reasons in words."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.workflows.automatic.trials import Trial, agreements

EVIDENCE_COLUMNS = ["valley", "valley_spread", "persistence", "stability", "stability_spread", "score"]

# Thresholds for a valley on held-out rows, as the mean over the trials. Rows with one peak give 1 to 2 by chance.
_SIGNIFICANT = 2.6  # Some K must reach this for there to be structure.
_PLAUSIBLE = 1.5  # Once there is structure, any K that reaches this may be chosen.
_CHANCE = 2.0
_SIGNIFICANT_IN_COLUMN = 6.0

_LEAST_PERSISTENCE = 0.1  # Added to each, so that stability decides where the valleys fade evenly.
_MOST_PERSISTENCE = 1.0  # More does not count, or two large states would hide a rare third one.
_STABLE = 0.75
_PERSISTENT = 0.25


class Choice(NamedTuple):
    k: int
    is_merged: bool  # Whether the clusters come from the trials. If not, each is a single Gaussian.
    has_structure: bool
    other_level: int | None
    notes: list[str]


def weigh_evidence(trials: list[Trial]) -> pd.DataFrame:
    """A row for each K above 1 that most trials reached. `MergedMixture.evidence_` describes the columns."""
    found = {}
    for k in range(2, max(map(len, trials), default=0) + 2):
        levels = [trial[k] for trial in trials if k in trial]
        if 2 * len(levels) <= len(trials):
            break
        held_out = [level.held_out_valley for level in levels]
        pairs = agreements([level.labels for level in levels], k)[np.triu_indices(len(levels), 1)]
        on_all_rows = np.mean([level.valley for level in levels])
        found[k] = np.mean(held_out), np.std(held_out), on_all_rows, pairs.mean(), pairs.std()
    valley, valley_spread, on_all_rows, stability, stability_spread = np.reshape(list(found.values()), (-1, 5)).T
    ks = np.array(list(found), np.int64)
    # K clusters remain for any threshold between their own weakest valley and that of K + 1 clusters.
    thresholds = np.log(np.maximum(np.append(on_all_rows, _CHANCE), _CHANCE))
    persistence = np.maximum(-np.diff(thresholds), 0)
    # Coarse partitions are stable more easily, so each is weighed by the information that its labels can carry.
    score = stability**2 * (np.minimum(persistence, _MOST_PERSISTENCE) + _LEAST_PERSISTENCE) * np.log(ks)
    columns = np.column_stack([valley, valley_spread, persistence, stability, stability_spread, score])
    return pd.DataFrame(columns, pd.Index(ks, name="k"), EVIDENCE_COLUMNS)


def choose(evidence: pd.DataFrame, ks: list[int], column_valleys: HostArray) -> Choice:
    """The best of the rising `ks`. `column_valleys` is the significance of each column's own valley."""
    has_valley = bool((evidence["valley"] >= _SIGNIFICANT).any())
    has_structure = has_valley or bool(column_valleys.max() >= _SIGNIFICANT_IN_COLUMN)
    allowed = evidence[evidence.index.isin(ks)]
    candidates = allowed[allowed["valley"] >= _PLAUSIBLE] if has_valley else allowed
    if not has_structure or candidates.empty:
        return Choice(ks[0], False, has_structure, None, _notes_without_valleys(evidence, ks, has_structure))

    k = int(candidates["score"].idxmax())
    own = evidence.loc[k]
    reason = "as given" if len(ks) == 1 else "the best balance of separation, stability and detail"
    notes = [f"K = {k}: {reason}."]
    if has_valley:
        notes.append(
            f"Between the two clusters that are hardest to tell apart, held-out rows thin out by "
            f"{own['valley']:.1f} standard errors (chance gives up to about {_CHANCE:.0f})."
        )
    else:
        notes.append("The clusters are not clearly apart, but the readings of a column have more than one mode.")
    notes.append(
        f"In fits to different halves of the rows, the least stable cluster overlaps its match by "
        f"{own['stability']:.0%}." + " Take the boundaries as rough." * bool(own["stability"] < _STABLE)
    )
    others = evidence[
        (evidence["valley"] >= _SIGNIFICANT)
        & (evidence["stability"] >= _STABLE)
        & (evidence["persistence"] >= _PERSISTENT)
        & (evidence.index != k)
    ]
    other_level = None if others.empty else int(others["score"].idxmax())
    if other_level is not None:
        notes.append(f"There is also a {'coarser' if other_level < k else 'finer'} level, of {other_level} clusters.")
    if len(ks) > 1 and (evidence["valley"][evidence.index > ks[-1]] >= _SIGNIFICANT).any():
        notes.append(f"More than {ks[-1]} clusters can be told apart, so a wider range may give a better K.")
    return Choice(k, True, True, other_level, notes)


def _notes_without_valleys(evidence: pd.DataFrame, ks: list[int], has_structure: bool) -> list[str]:
    k = ks[0]
    if evidence.empty:
        finding = "there are too few distinct rows to look for structure; give the number of clusters to divide them"
    elif has_structure:
        finding = "the rows have structure, but it was not found at " + ("this K" if len(ks) == 1 else "any K allowed")
    elif (evidence["stability"] >= _STABLE).any():
        finding = "the rows form one continuous range; it can be cut in a repeatable way, but no gap divides it"
    else:
        finding = "there is no cluster structure: no gap divides the rows, and no way of cutting them repeats"
    if k == 1 and len(ks) > 1:
        return [f"K = 1: {finding}."]
    reason = "as given" if len(ks) == 1 else "the smallest allowed"
    return [f"K = {k}: {reason}.", f"{finding[0].upper()}{finding[1:]}."]
