"""Where rows live. Algorithms see rows only through `Rows`, so they cannot tell memory from a stream or a cluster."""

from xpcluster.rows.base import Rows
from xpcluster.rows.block import Block, Column
from xpcluster.rows.opening import open_rows
from xpcluster.rows.placement import retrying
from xpcluster.rows.sources import as_rows, as_whole

__all__ = ["Block", "Column", "Rows", "as_rows", "as_whole", "open_rows", "retrying"]
