"""Figures as SVG images, for places that run no script: a notebook, or a report with none."""

from batchviz.report.stills.maps import still_map
from batchviz.report.stills.timeline import still_timeline

__all__ = ["still_map", "still_timeline"]
