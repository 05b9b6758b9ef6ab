"""Where rows live. Algorithms see rows only through `Rows`, so they cannot tell one block from many."""

from xpcluster.rows.blocks import Block, Column, Rows
from xpcluster.rows.opening import open_rows

__all__ = ["Block", "Column", "Rows", "open_rows"]
