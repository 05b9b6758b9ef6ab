"""What a fit found, as text and as an HTML page."""

from xpcluster.report.page import write_report

__all__ = ["write_report"]
