"""The job behind `xpcluster quantize`."""

from pathlib import Path

import numpy as np

from xpcluster.tables.images import encoded, format_for, read_image
from xpcluster.tables.writing import replacing, require_distinct
from xpcluster.workflows.quantize import quantize


def run(source: Path, n_colors: int, seed: int, backend: str, out: Path) -> None:
    require_distinct([out], [source])
    pixels, profile = read_image(source)
    name = format_for(out, pixels, n_colors)
    with replacing(out) as (partial,):
        try:
            result = quantize(pixels, n_colors, seed, backend=backend)
        except (ValueError, MemoryError) as error:
            raise ValueError(f"{source}: {error}") from None
        partial.write_bytes(encoded(result.palette, result.indices, profile, name))
    change = "unchanged" if np.array_equal(result.image, pixels) else f"seed {seed}"
    print(f"Wrote {out}: {pixels.shape[1]:,} × {pixels.shape[0]:,} pixels, {len(result.palette):,} colours, {change}")
