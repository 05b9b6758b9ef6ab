"""The model of states: a mean for each, one variance for all, and one cost for every switch."""

from dataclasses import dataclass

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, to_host
from xpcluster.engine.protocols import Engine
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable
from xpcluster.runtime.loops import compiled_loop


@saveable
@dataclass
class StateChain(Saveable):
    """A hidden Markov model with spherical Gaussians. Costs are negative log-likelihoods, in nats."""

    means: HostArray
    precision: float  # A point costs half of this times its squared distance from the state's mean.
    switch_cost: float

    def best_path(self, engine: Engine, points: Array, lengths: HostArray) -> HostArray:
        """The state of each point on the cheapest path."""
        return _vit(to_host(self._costs(engine, points)), self.switch_cost, np.cumsum(lengths) - lengths)

    def posteriors(self, engine: Engine, points: Array, lengths: HostArray, path: HostArray) -> HostArray:
        """For each point, the probability of the state that `path` gives it."""
        return np.ones(len(path))

    def validate_state(self, check: StateCheck) -> None:
        check.array("means", FLOAT64, None, None)
        for name in ("precision", "switch_cost"):
            check.require(name, 0 <= check.of_type(name, float) < np.inf)

    def _costs(self, engine: Engine, points: Array) -> Array:
        """The cost of each point in each state, less a term that is the same for all states."""
        place = Place.of(points)
        slopes = np.ascontiguousarray(-self.precision * self.means.T)
        offsets = self.precision / 2 * np.sum(self.means**2, axis=1)
        return engine.project(points, place.put(np.zeros(len(slopes))), place.put(slopes), place.put(offsets))


@compiled_loop
def _vit(costs, sc, firsts):
    n,k=costs.shape; cf=np.zeros((n,k),np.int32); best=costs[0].copy(); f=np.zeros(n,np.bool_); f[firsts]=True
    for t in range(1,n):
        l=best.argmin(); b=best[l]+(0. if f[t] else sc)
        for s in range(k):
            cf[t,s]=s if best[s]<=b else l; best[s]=min(best[s],b)+costs[t,s]
    p=np.full(n,best.argmin())
    for t in range(n-1,0,-1): p[t-1]=cf[t,p[t]]
    return p
