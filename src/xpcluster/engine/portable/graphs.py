"""Products with the sparse matrix of a graph, by gathering rows."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, block_rows, spans
from xpcluster.engine.protocols.graphs import Graph, GraphProduct


class PortableGraphs:
    def graph_product(self, graph: Graph, place: Place) -> GraphProduct:
        return _PaddedProduct(graph, place)


class _PaddedProduct:
    """The array API cannot add by index. So rows of similar length are padded to one length, and summed together."""

    def __init__(self, graph: Graph, place: Place) -> None:
        self._xp = place.xp
        length_classes = np.ceil(np.log2(np.diff(graph.starts)))
        groups = [np.flatnonzero(length_classes == each) for each in np.unique(length_classes)]
        self._tables = [tuple(map(place.put, _padded(graph, rows))) for rows in groups]
        self._positions = place.put(np.argsort(np.concatenate(groups)))

    def __call__(self, vectors: Array, scale: float = 1.0, shift: float = 0.0, minus: Array | None = None) -> Array:
        xp, width = self._xp, vectors.shape[1]
        sums = []
        for columns, values in self._tables:
            n_rows, length = columns.shape
            for rows in spans(n_rows, block_rows(vectors, length * width)):
                gathered = xp.take(vectors, xp.reshape(columns[rows, :], (-1,)), axis=0)
                terms = xp.reshape(gathered, (-1, length, width))
                terms *= values[rows, :, None]
                sums.append(xp.sum(terms, axis=1))
        result = scale * xp.take(xp.concat(sums), self._positions, axis=0) + shift * vectors
        return result if minus is None else result - minus


def _padded(graph: Graph, rows: HostArray) -> tuple[HostArray, HostArray]:
    """The columns and values of these rows as two tables. Short rows are filled with zeros."""
    starts, stops = graph.starts[rows, None], graph.starts[rows + 1, None]
    entries = starts + np.arange((stops - starts).max())
    is_entry = entries < stops
    entries = np.where(is_entry, entries, starts)
    return graph.columns[entries].astype(np.int64), graph.values[entries] * is_entry
