"""Comparing the units that headers give."""

import re


def plain_unit(unit: str) -> str:
    """One spelling for °C, degC and [Deg C]. Case counts only in an M before a symbol, since mW is not MW."""
    bare = re.sub(r"(?i)deg(rees?)?|[°º\s_()\[\]]", "", unit)
    return re.sub(r"^M(?=[A-Z][a-z]?$)", "mega", bare).casefold()
