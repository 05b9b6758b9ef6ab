"""The job behind `xpcluster quantize`."""

from pathlib import Path

import numpy as np

from xpcluster.cli.errors import naming_source
from xpcluster.tables.writing import replacing, require_distinct
from xpcluster.workflows.quantize.colors import quantize
from xpcluster.workflows.quantize.image_files import encoded, format_for, read_image


def quantize_file(source: Path, n_colors: int, seed: int, backend: str, out: Path) -> None:
    require_distinct([out], [source])
    pixels, profile = read_image(source)
    file_format = format_for(out, pixels, n_colors)
    with replacing(out) as (partial,):
        with naming_source(str(source), (ValueError, MemoryError)):
            result = quantize(pixels, n_colors, seed, backend=backend)
        partial.write_bytes(encoded(result.palette, result.indices, profile, file_format))
    change = "unchanged" if np.array_equal(result.image, pixels) else f"seed {seed}"
    print(f"Wrote {out}: {pixels.shape[1]:,} × {pixels.shape[0]:,} pixels, {len(result.palette):,} colours, {change}")
