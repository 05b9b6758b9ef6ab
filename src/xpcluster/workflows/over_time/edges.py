"""Placing the edges between episodes more finely than a window can.

A window that touches a loud state already looks loud, so long windows misplace edges. Short windows are too noisy to
find the states, but they can tell two known states apart.
"""

from dataclasses import dataclass

import numpy as np

from xpcluster.backend.arrays import HostArray, fill_where, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable
from xpcluster.rows import Rows
from xpcluster.signals.extraction import Extractor
from xpcluster.signals.groups import SHORTEST_WINDOW, default_groups
from xpcluster.signals.timeline import first_rows, positions_within
from xpcluster.signals.window_choice import sample_for
from xpcluster.workflows.over_time.framing import Frames
from xpcluster.workflows.over_time.runs import Runs

_SHORT_WINDOWS_PER_WINDOW = 4
_POSITIONS_PER_WINDOW = 32
_WINDOWS_PER_STATE = 256
_WIDEST_EDGE = 1.5  # In short windows.
_SHARED_VARIANCE = 0.01  # Of a feature's variance over all states, so that no state is infinitely narrow.


@saveable
@dataclass
class EdgeModel(Saveable):
    """The mean and the variance of each feature of a short window, in each state."""

    extractor: Extractor
    means: HostArray
    variances: HostArray
    lasts: HostArray  # For each state, whether it outlasted a window in the fit. Only a given K keeps other states.

    @staticmethod
    def learn(rows: Rows, frames: Frames, path: HostArray) -> "EdgeModel":
        window = max(frames.window // _SHORT_WINDOWS_PER_WINDOW, SHORTEST_WINDOW)
        extractor = Extractor(window, default_groups(rows.n_columns))
        extractor = extractor.with_log_scale(rows, sample_for(rows, frames.lengths, window))
        is_whole = frames.is_whole()
        members = [np.flatnonzero((path == state) & is_whole) for state in range(path.max() + 1)]
        chosen = np.sort(np.concatenate([own[:: len(own) // _WINDOWS_PER_STATE + 1] for own in members]))
        starts = frames.starts[chosen] + (frames.window - window) // 2
        features = np.ma.masked_invalid(np.concatenate([to_host(part) for part in extractor.parts(rows, starts)]))

        # A state with no reading of a feature is taken to be ordinary in it.
        overall_mean = features.mean(axis=0).filled(0)
        overall_variance = features.var(axis=0).filled(0)
        overall_variance[overall_variance <= (1e-12 * overall_mean) ** 2] = 1
        means = np.tile(overall_mean, (len(members), 1))
        variances = np.tile(overall_variance, (len(members), 1))
        for state in np.unique(path[chosen]):
            own = features[path[chosen] == state]
            means[state] = own.mean(axis=0).filled(overall_mean)
            variances[state] = own.var(axis=0).filled(overall_variance) + _SHARED_VARIANCE * overall_variance
        return EdgeModel(extractor, means, variances, Runs.of(path, frames).lasting_states(frames, len(members)))

    def refine(self, rows: Rows, frames: Frames, runs: Runs, min_rows: int) -> Runs:
        """The runs with their edges in place, and without those that are only an edge.

        A window across a sharp step looks like a state that lies between the two sides. Such a run shrinks to about
        one short window when its edges move, and then its neighbours share its rows.
        """
        runs = self._with_moved_edges(rows, frames, runs, min_rows)
        is_inner = runs.follows & np.roll(runs.follows, -1)
        is_edge = is_inner & (np.roll(runs.states, 1) != np.roll(runs.states, -1)) & self.lasts[runs.states]
        is_edge &= runs.sizes <= _WIDEST_EDGE * self.extractor.window
        if not is_edge.any():
            return runs
        return self._with_moved_edges(rows, frames, runs.without(is_edge), min_rows)

    def _with_moved_edges(self, rows: Rows, frames: Frames, runs: Runs, min_rows: int) -> Runs:
        """Each edge moves by up to half a window, to where it best parts the short windows of its two states."""
        spacing = max(frames.window // _POSITIONS_PER_WINDOW, 1)
        room = np.clip((runs.sizes - min_rows) // 2, 0, frames.window // 2) // spacing
        later = np.flatnonzero(runs.follows & (room + np.roll(room, 1) > 0))
        if not len(later):
            return runs
        earliest = runs.bounds[later] - spacing * room[later - 1]
        counts = room[later - 1] + room[later]
        middles = np.repeat(earliest, counts) + spacing * positions_within(counts) + spacing // 2
        stops = np.cumsum(frames.lengths)
        stretches = np.searchsorted(stops, middles, side="right")
        window = self.extractor.window
        starts = np.clip(middles - window // 2, first_rows(frames.lengths)[stretches], stops[stretches] - window)

        pairs = np.repeat([runs.states[later - 1], runs.states[later]], counts, axis=1)
        excess = np.split(self._excess_costs(rows, starts, pairs), first_rows(counts)[1:])
        bounds = runs.bounds.copy()
        bounds[later] = earliest + spacing * np.array([_cheapest_cut(costs) for costs in excess])
        return runs._replace(bounds=bounds)

    def validate_state(self, check: StateCheck) -> None:
        check.of_type("extractor", Extractor)
        shape = check.array("means", FLOAT64, None, None).shape
        check.require("variances", (check.array("variances", FLOAT64, *shape) > 0).all())
        check.array("lasts", ("bool",), shape[0])

    def _excess_costs(self, rows: Rows, starts: HostArray, pairs: HostArray) -> HostArray:
        """How much more each short window costs in the first state of its pair than in the second."""
        place = rows.place
        xp = place.xp
        means = place.put(self.means)
        variances = place.put(self.variances)
        parts = []
        done = 0
        for features in self.extractor.parts(rows, starts):
            costs = []
            for states in pairs[:, done : done + features.shape[0]]:
                variance = rows.engine.take(variances, states)
                squares = (features - rows.engine.take(means, states)) ** 2 / variance
                # Student's t with 4 degrees of freedom, so that one wild feature cannot decide.
                costs.append(5 * xp.log1p(squares / 4) + xp.log(variance))
            parts.append(to_host(xp.sum(fill_where(costs[0] - costs[1], xp.isnan(features), 0.0), axis=1)))
            done += features.shape[0]
        excess = np.concatenate(parts)
        require_finite(float(excess.sum()))
        return excess


def _cheapest_cut(excess_costs: HostArray) -> int:
    """How many of the windows go to the earlier state. Among equally cheap cuts, the middle one is taken."""
    totals = np.append(0, np.cumsum(excess_costs))
    cheapest = np.flatnonzero(totals == totals.min())
    return int(cheapest[len(cheapest) // 2])
