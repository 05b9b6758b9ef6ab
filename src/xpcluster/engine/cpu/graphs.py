"""Products with the sparse matrix of a graph, on all cores."""

import numpy as np

from xpcluster.backend.arrays import HostArray, Place, cdiv, in_row_order, spans
from xpcluster.engine.cpu.kernels.graphs import multiply_rows
from xpcluster.engine.protocols.graphs import Graph, GraphProduct
from xpcluster.runtime.threads import run_all, thread_count


class CpuGraphs:
    def graph_product(self, graph: Graph, place: Place) -> GraphProduct:
        n = len(graph.starts) - 1
        # With unsigned indices, Numba leaves out its test for negative ones.
        matrix = graph.starts.astype(np.uint64), graph.columns.astype(np.uint32), graph.values

        def product(
            vectors: HostArray, scale: float = 1.0, shift: float = 0.0, minus: HostArray | None = None
        ) -> HostArray:
            vectors = in_row_order(vectors)
            subtracted = np.zeros_like(vectors) if minus is None else in_row_order(minus)
            result = np.empty_like(vectors)
            run_all(
                lambda rows: multiply_rows(*matrix, vectors, scale, shift, subtracted, rows.start, rows.stop, result),
                list(spans(n, cdiv(n, thread_count()))),
                len(graph.values) * vectors.shape[1],
            )
            return result

        return product
