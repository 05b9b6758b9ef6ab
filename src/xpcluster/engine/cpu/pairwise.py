"""Distances between rows, by any formula."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Squares
from xpcluster.engine.cpu.kernels import measures
from xpcluster.engine.portable.pairwise import PortablePairwise
from xpcluster.engine.protocols.pairwise import Runs


class CpuPairwise(PortablePairwise):
    def distances(self, distance: Distance, X: HostArray, Y: HostArray, precise: bool = True) -> HostArray:
        if distance.formula is None:
            return super().distances(distance, X, Y)
        dtype = np.float64 if precise or not distance.formula.degree else np.result_type(X, Y)
        return measures.distances(distance.formula, X, Y, bool(distance.is_symmetric), dtype)

    def own_distances(self, distance: Distance, X: HostArray, centers: HostArray, labels: HostArray) -> HostArray:
        if distance.formula is None:
            return super().own_distances(distance, X, centers, labels)
        return measures.own_distances(distance.formula, X, centers, labels)

    def closest(self, distance: Distance, X: HostArray, centers: HostArray) -> tuple[HostArray, HostArray]:
        if distance.formula is None or (isinstance(distance.formula, Squares) and X.dtype == centers.dtype):
            return super().closest(distance, X, centers)
        return measures.closest(distance.formula, X, centers)

    def run_sums(self, matrix: HostArray, rows: Runs, columns: Runs) -> tuple[HostArray, HostArray]:
        return measures.run_sums(matrix, rows, columns)
