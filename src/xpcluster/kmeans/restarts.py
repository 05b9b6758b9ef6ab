"""Several runs from different starts, of which the best is kept."""

from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from xpcluster.backend.arrays import copy_of
from xpcluster.engine.protocols.assignment import Clusters
from xpcluster.kmeans.ties import beats
from xpcluster.rows.tracker import RowTracker
from xpcluster.runtime.progress import Progress


class _Run(Protocol):
    @property
    def clusters(self) -> Clusters: ...

    @property
    def costs(self) -> list[float]: ...


R = TypeVar("R", bound=_Run)


class BestRun(Generic[R]):
    """The best of the runs that one tracker makes. Of runs with equal cost, it keeps the first."""

    _tracked: Clusters | None  # The best run's clusters, while the tracker still holds them.

    def __init__(self, tracker: RowTracker, first: R) -> None:
        self._tracker = tracker
        self._keep(first)

    def add(self, run: R) -> None:
        self._tracked = None
        if beats(run.costs[-1], self.run.costs[-1]):
            self._keep(run)

    def clusters(self) -> Clusters:
        """The best run's clusters. If the tracker has made other runs since, this brings it back to them."""
        if self._tracked is None:
            self._tracked = self._tracker.assign(self._centers)
        return self._tracked

    def _keep(self, run: R) -> None:
        self.run = run
        self._tracked = run.clusters
        self._centers = copy_of(run.clusters.centers)  # The tracker's next run may overwrite its arrays.


def restart(one_run: Callable[[], R], n_runs: int, tracker: RowTracker, progress: Progress) -> BestRun[R]:
    """Calls `one_run`, which uses `tracker`, `n_runs` times."""

    def numbered_run(number: int) -> R:
        progress.prefix = f"k-means run {number}/{n_runs}, " if n_runs > 1 else "k-means "
        return one_run()

    best = BestRun(tracker, numbered_run(1))
    for number in range(2, n_runs + 1):
        best.add(numbered_run(number))
    return best
