"""Plain sentences on what a fit over time chose, and why."""

from collections.abc import Sequence

from xpcluster.signals.periods import Rhythm
from xpcluster.workflows.over_time.runs import Runs
from xpcluster.workflows.over_time.search import MOST_STATES


def of_window(window: int | None, rhythm: Rhythm | None, rate: float | None) -> list[str]:
    """`rhythm` is None unless the window was chosen from it."""
    if window is None:
        reason = "" if rhythm is None else "The rows do not look like a raw oscillation or noise, so "
        return [f"{reason}{'each' if reason else 'Each'} row was taken as it is, without windows."]
    described = f"described by the features of windows of {_span(window, rate)}."
    if rhythm is None:
        return [f"The signal was {described}"]
    repeats = "" if rhythm.period is None else f" that repeats about every {_span(rhythm.period, rate)}"
    return [
        f"The rows look like a raw signal{repeats}, so they were {described}",
        "Of the lengths that suit the recordings, that one gave the steadiest features.",
    ]


def of_states(k: int, wanted: Sequence[int]) -> list[str]:
    if k < min(wanted):
        return [f"Only {_counted(k, 'state')} could be told apart, though at least {min(wanted)} were asked for."]
    if len(wanted) == 1:
        return [f"The number of states was given as {k}."]
    if k == 1:
        return ["There is one state, because no change was both large and lasting enough to make a second."]
    choice = f"Of {min(wanted)} to {max(wanted)} states, {k} gave the best balance of a close fit and few switches."
    return [choice, *["That is the most that were tried, so there may be more."] * (k == max(wanted) >= MOST_STATES)]


def of_episodes(runs: Runs, min_rows: int | None, rate: float | None) -> list[str]:
    rule = "A switch of state counts only if the evidence for it outweighs the signal's noise."
    if min_rows is not None:
        rule = f"An episode shorter than {_span(min_rows, rate)} was joined to a neighbour."
    median = _span(int(sorted(runs.sizes)[len(runs.sizes) // 2]), rate)
    return [rule, f"That leaves {_counted(len(runs.sizes), 'episode')}, with a median length of {median}."]


def _span(n_rows: int, rate: float | None) -> str:
    rows = _counted(n_rows, "row")
    return rows if rate is None else f"{rows} ({float(f'{n_rows / rate:.3g}'):,g} s)"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
