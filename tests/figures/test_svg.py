"""A finding's evidence as a picture."""

from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest

from batchviz.checks.evidence import Curve, Evidence
from batchviz.figures.svg.evidence import evidence_sketch, legible
from batchviz.figures.svg.histogram import histogram_image


def paths(address):
    root = ElementTree.fromstring(unquote(address.removeprefix("data:image/svg+xml,")))
    return [each.get("d") for each in root.iter() if each.get("d")]


def test_lines_break_at_gaps_and_an_end_lies_after_its_step():
    evidence = Evidence.of("", "t", [0, 1, 2, 4], {"stored": [0, 10, np.nan, 5]}, ends=[1])
    sketch = evidence_sketch(evidence)
    *_, end, line = paths(sketch.image)
    assert line == "M4.0 4.0h0L27.0 96.0M96.0 50.0h0"
    assert end == "M38.5 0V100"
    assert sketch.y_ticks == [(4, "0"), (50, "5"), (96, "10")]
    assert [tick.text for tick in sketch.x_ticks] == ["0", "1", "2", "3", "4"]


@pytest.mark.parametrize("style", ["lines", "points", "bars"])
@pytest.mark.parametrize(
    "values", [[], [3], [0, 0], [np.nan, np.inf], [-1.7e308, 1.7e308], [5e-324, 0], [1e9, 1e9 + 1]]
)
def test_any_numbers_can_be_drawn(style, values):
    sketch = evidence_sketch(Evidence.of("", "", values, {"a": values}, style, values, values))
    assert not {"nan", "inf"} & {word for path in paths(sketch.image) for word in path.split()}
    texts = [tick.text for tick in sketch.y_ticks]
    assert 0 < len(set(texts)) == len(texts) <= 5


def test_a_gap_that_is_too_small_to_see_is_drawn_by_itself():
    curves = {"stored": [0, 50, 100], "recomputed": [0, 50.5, 100]}
    near = Evidence.of("Both", "t", range(3), curves, faults=[1])
    assert legible(near).curves == (Curve("stored minus recomputed", (0, -0.5, 0)),)
    far = Evidence.of("Both", "t", range(3), curves | {"recomputed": [0, 0, 100]}, faults=[1])
    twins = Evidence.of("Both", "t", range(3), curves)
    assert (legible(far), legible(twins)) == (far, twins)


def test_a_rare_value_still_has_a_bar():
    assert paths(histogram_image([1_000_000, 0, 1])) == ["M12 20v-20M20 20v-1"]
