"""Reading a table column by column, or by a sample of its rows."""

from collections.abc import Iterator

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, namespace, spans, to_host
from xpcluster.engine.protocols.cleaning import Readings
from xpcluster.runtime import memory

_SAMPLE_ROWS = 1000
_WIDEST_BATCH = 64
_FREE_BYTES_PER_VALUE = 64  # A batch takes at most an eighth of the free memory.


def sample_of(readings: Readings) -> HostArray:
    """Some evenly spaced rows on the host, with NaN for each missing reading."""
    step = readings.shape[0] // _SAMPLE_ROWS + 1
    return readings._replace(values=to_host(readings.values[::step, :])).dense()


def column_batches(readings: Readings) -> Iterator[list[Readings]]:
    """Each column by itself, a few at a time. Fetching one from a mapped file would read as much as fetching these."""
    place, (n, d) = Place.of(readings.values), readings.shape
    width = min(max(memory.free_bytes(place) // _FREE_BYTES_PER_VALUE // n, 1), _WIDEST_BATCH) if d > 1 else 1
    for span in spans(d, width):
        values = place.xp.take(readings.values, place.put(readings.columns[span]), axis=1)
        batch = Readings(values, np.arange(values.shape[1]), readings.codes[:, span])
        yield [batch.select(np.array([j])) for j in batch.columns]


def each_column(readings: Readings) -> Iterator[Readings]:
    return (column for batch in column_batches(readings) for column in batch)


def present_values(column: Readings) -> Array:
    """The readings of one column that are not missing, on the table's device."""
    values = column.dense()[:, 0]
    return values[~namespace(values).isnan(values)]
