"""The list of merges that each algorithm for building a tree returns."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray


class Merges(NamedTuple):
    """One row of each side of each merge, and its height."""

    first: HostArray
    second: HostArray
    heights: HostArray

    @staticmethod
    def join(parts: list["Merges"]) -> "Merges":
        return Merges(*map(np.concatenate, zip(NO_MERGES, *parts, strict=True)))

    def by_height(self) -> "Merges":
        order = np.argsort(self.heights, kind="stable")
        return Merges(self.first[order], self.second[order], self.heights[order])


NO_MERGES = Merges(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
