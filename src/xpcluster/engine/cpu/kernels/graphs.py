"""The product of a sparse matrix and a few vectors."""

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.kernels.jit import kernel


@kernel
def multiply_rows(
    starts: HostArray,
    columns: HostArray,
    values: HostArray,
    vectors: HostArray,
    scale: float,
    shift: float,
    minus: HostArray,
    first: int,
    stop: int,
    result: HostArray,
) -> None:
    """Rows `first` to `stop` of a `GraphProduct`. Four columns are summed at a time, so the sums stay in registers."""
    width = vectors.shape[1]
    for row in range(first, stop):
        for four in range(width // 4):
            lane = 4 * four
            a = b = c = d = 0.0
            for entry in range(starts[row], starts[row + 1]):
                column, value = columns[entry], values[entry]
                a += value * vectors[column, lane]
                b += value * vectors[column, lane + 1]
                c += value * vectors[column, lane + 2]
                d += value * vectors[column, lane + 3]
            result[row, lane] = a
            result[row, lane + 1] = b
            result[row, lane + 2] = c
            result[row, lane + 3] = d
        for lane in range(width - width % 4, width):
            total = 0.0
            for entry in range(starts[row], starts[row + 1]):
                total += values[entry] * vectors[columns[entry], lane]
            result[row, lane] = total
        for lane in range(width):
            result[row, lane] = scale * result[row, lane] + shift * vectors[row, lane] - minus[row, lane]
