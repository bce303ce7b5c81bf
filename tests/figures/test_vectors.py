"""Vectors at neighbouring steps."""

import numpy as np

from batchviz.diagnosis.alignment import Alignment
from batchviz.figures.style import unpacked
from batchviz.figures.vectors import MOST_ENTRIES, Strip, vector_strips


def strip(*values, outside=()):
    return Strip("step", np.array(values, float), np.isin(np.arange(len(values)), outside))


def test_usual_vectors_get_a_gap_where_the_odd_one_has_more():
    figure = vector_strips([strip(1, 2, 3), strip(1, 9, 9, 2, 3)], 1, Alignment(1, 2, True, True))
    expected = [[1, np.nan, np.nan, 2, 3], [1, 9, 9, 2, 3]]
    np.testing.assert_array_equal(unpacked(figure["data"][0]["z"]), expected)
    assert figure["layout"]["annotations"][0]["text"] == "2 extra"


def test_bad_entries_are_marked_and_in_view():
    values = np.zeros(5000)
    values[4000] = np.nan
    heatmap, *marks = vector_strips([strip(*values, outside=[4001])], 0, None)["data"]
    assert len(unpacked(heatmap["z"])[0]) == MOST_ENTRIES
    assert {mark["name"]: mark["x"] for mark in marks} == {
        "NaN or inf": [4000],
        "outside the space": [4001],
    }
