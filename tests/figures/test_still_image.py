"""A still image draws all that a timeline or a map has, or raises."""

import base64
import io
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import batchviz
from batchviz.figures import Focus, NoteMarker, timeline
from batchviz.figures.column_lanes import column_lanes
from batchviz.figures.maps import batch_map, colouring_named
from batchviz.report.stills import still_map, still_timeline
from tests.report.reading import classic


def test_a_note_is_drawn_as_a_star():
    image = still_timeline(timeline(classic().worst, notes=[NoteMarker("See this")]))
    texts = list(ElementTree.fromstring(base64.b64decode(image.partition(",")[2])).itertext())
    assert texts.count("★") == 2  # On its lane, and in the legend.


def test_a_curve_is_refused():
    with pytest.raises(ValueError, match=r"cannot draw a trace .*'lines'"):
        still_timeline(column_lanes(classic().worst, Focus()))


def test_an_unknown_marker_is_refused():
    figure = timeline(classic().worst)
    next(t for t in figure["data"] if t.get("mode") == "markers")["marker"]["symbol"] = "hexagon"
    with pytest.raises(ValueError, match="hexagon"):
        still_timeline(figure)


def test_a_map_has_its_colours_names_and_marks():
    rewards = np.array([[0, 1], [1, np.nan], [0, 0]])
    (result,) = batchviz.check({"rewards": rewards}, time_axis=0).results
    image = still_map(batch_map(result, colouring_named(result)))
    root = ElementTree.fromstring(base64.b64decode(image.partition(",")[2]))
    assert {"env 1", "▼", "Coloured by rewards"} <= set(root.itertext())
    cells = root.find(".//{*}image").get("href").partition(",")[2]
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(cells))))
    pale, blue, blank = [0xE3, 0xED, 0xF9, 255], [0x3A, 0x6F, 0xB7, 255], [0, 0, 0, 0]
    assert pixels.tolist() == [[pale, blue, pale], [blue, blank, pale]]
