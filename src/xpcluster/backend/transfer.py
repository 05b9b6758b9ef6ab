"""Several small arrays in one transfer. Each copy from a GPU waits for it, and each copy to it has a fixed cost."""

from itertools import accumulate

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, round_up, to_host


def fetch(*arrays: Array) -> list[HostArray]:
    """Arrays of one place, on the host. Whole numbers must be below 2⁵³."""
    place = Place.of(arrays[0])
    if place.gpu_index is None:
        return [to_host(array) for array in arrays]
    flat = [place.xp.reshape(as_float64(array), (-1,)) for array in arrays]
    parts = np.split(to_host(place.xp.concat(flat)), list(accumulate(part.shape[0] for part in flat[:-1])))
    return [
        part.reshape(array.shape).astype(str(array.dtype).removeprefix("torch."), copy=False)
        for part, array in zip(parts, arrays, strict=True)
    ]


def send(place: Place, *vectors: HostArray) -> list[Array]:
    """Host vectors in that place: those of floats as float64, and the others as int64."""
    xp = place.xp
    dtypes = [xp.float64 if vector.dtype.kind == "f" else xp.int64 for vector in vectors]
    if place.gpu_index is None:
        return [place.put(vector, dtype) for vector, dtype in zip(vectors, dtypes, strict=True)]
    # Each starts on a multiple of 16 bytes, or kernels would be compiled for each alignment.
    *starts, length = accumulate((round_up(len(vector), 2) for vector in vectors), initial=0)
    spans = [slice(start, start + len(vector)) for start, vector in zip(starts, vectors, strict=True)]
    packed = np.zeros(length)
    for span, vector in zip(spans, vectors, strict=True):
        packed[span] = vector
    together = place.put(packed)
    return [xp.astype(together[span], dtype, copy=False) for span, dtype in zip(spans, dtypes, strict=True)]
