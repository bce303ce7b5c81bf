"""A still image draws all that a timeline has, or raises."""

import base64
from xml.etree import ElementTree

import pytest

from batchviz.figures import Focus, NoteMarker, timeline
from batchviz.figures.column_lanes import column_lanes
from batchviz.report.still_image import still_image
from tests.report.reading import classic


def test_a_note_is_drawn_as_a_star():
    image = still_image(timeline(classic().worst, notes=[NoteMarker("See this")]))
    texts = list(ElementTree.fromstring(base64.b64decode(image.partition(",")[2])).itertext())
    assert texts.count("★") == 2  # On its lane, and in the legend.


def test_a_curve_is_refused():
    with pytest.raises(ValueError, match=r"cannot draw a trace .*'lines'"):
        still_image(column_lanes(classic().worst, Focus()))


def test_an_unknown_marker_is_refused():
    figure = timeline(classic().worst)
    next(t for t in figure["data"] if t.get("mode") == "markers")["marker"]["symbol"] = "hexagon"
    with pytest.raises(ValueError, match="hexagon"):
        still_image(figure)
