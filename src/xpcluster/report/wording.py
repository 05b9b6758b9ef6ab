"""Numbers and names as the page writes them."""

from typing import Any

import numpy as np

from xpcluster.plot.style import shortened

_LONGEST_NAME = 80
_LONGEST_PLAIN = 1e9
_SMALLEST_PLAIN = 1e-4


def short(name: Any) -> str:
    """A name from the user's data, cut to a bounded length so that the page stays small."""
    return shortened(name, _LONGEST_NAME)


def number_text(value: float, resolution: float = 0.0) -> str:
    """Three significant digits, and more where that is needed to show a difference of the size `resolution`."""
    if not np.isfinite(value):
        return "no reading" if np.isnan(value) else str(value)
    digits = 3
    if value and resolution > 0:
        digits = int(np.clip(np.floor(np.log10(abs(value))) - np.floor(np.log10(resolution)) + 2, 3, 12))
    if value and not _SMALLEST_PLAIN <= abs(value) < _LONGEST_PLAIN:
        return f"{value:.{digits}g}".replace("e-", "e−")  # A browser would break the line at a hyphen.
    return f"{float(f'{value:.{digits}g}') + 0.0:,.15g}"


def share_text(share: float) -> str:
    """A percentage that is 0% or 100% only if the share is exactly that."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0.99 < share < 1 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ratio_text(ratio: float) -> str:
    """How many times larger one thing is than another."""
    return f"{ratio:.1f}" if abs(ratio) < 100 else number_text(ratio)
