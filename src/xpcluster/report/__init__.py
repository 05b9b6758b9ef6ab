"""What a fit found, in words and as a page."""

from xpcluster.report.page import write_report

__all__ = ["write_report"]
