"""Plain sentences on what a fit over time chose, and why."""

from collections.abc import Sequence

from xpcluster.signals.periods import Rhythm
from xpcluster.workflows.over_time.runs import Runs
from xpcluster.workflows.over_time.search import MOST_STATES

_UNITS = (86400, "days"), (3600, "h"), (60, "min")


def of_window(window: int | None, rhythm: Rhythm | None, rate: float | None) -> list[str]:
    """`rhythm` is None unless the window was chosen from it."""
    if window is None:
        if rhythm is None:
            return ["Each row was taken as it is, without windows."]
        return ["The rows do not look like a raw signal, so each was taken as it is, without windows."]
    described = f"described by the features of windows of {_span(window, rate)}."
    if rhythm is None:
        return [f"The signal was {described}"]
    repeats = "" if rhythm.period is None else f" that repeats about every {_span(rhythm.period, rate)}"
    return [
        f"The rows look like a raw signal{repeats}, so they were {described}",
        "Of the lengths that the recordings allow, that one gave the steadiest features.",
    ]


def of_states(k: int, wanted: Sequence[int], window: int | None, is_drift: bool) -> list[str]:
    if is_drift:
        reason = "There is one state, because the signal drifts all the time and never rests at a level."
        return [reason, "To cut the drift into parts, give the number of states."]
    if k < min(wanted):
        return [f"Only {_counted(k, 'state')} could be told apart, though at least {min(wanted)} were asked for."]
    if len(wanted) == 1:
        return [f"The number of states was given as {k}."]
    if k == 1:
        reason = "There is one state, because no change was both large and lasting enough to make a second."
        advice = "To find states that change faster than a window, use a shorter window, or none."
        return [reason] if window is None else [reason, advice]
    choice = f"Of {min(wanted)} to {max(wanted)} states, {k} gave the best balance of a close fit and few switches."
    if k == max(wanted) >= MOST_STATES:
        return [choice, "That is the most that were allowed, so there may be more."]
    return [choice]


def of_episodes(runs: Runs, min_rows: int | None, rate: float | None) -> list[str]:
    rule = "A switch of state counts only if the evidence for it outweighs the signal's noise."
    if min_rows is not None:
        rule = f"An episode shorter than {_span(min_rows, rate)} was joined to a neighbour."
    median = _span(int(sorted(runs.sizes)[len(runs.sizes) // 2]), rate)
    return [rule, f"That leaves {_counted(len(runs.sizes), 'episode')}, with a median length of {median}."]


def _span(n_rows: int, rate: float | None) -> str:
    rows = _counted(n_rows, "row")
    return rows if rate is None else f"{rows} ({duration_text(n_rows / rate)})"


def duration_text(seconds: float) -> str:
    """In the largest unit of which it holds at least two, and to three digits."""
    size, unit = next(((size, unit) for size, unit in _UNITS if seconds >= 2 * size), (1, "s"))
    return f"{float(f'{seconds / size:.3g}'):,g} {unit}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
