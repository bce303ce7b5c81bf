"""What the timeline shows, and what a click on it selects."""

import json
from pathlib import Path

import numpy as np
import plotly.graph_objects as go
import pytest

import batchviz
from batchviz.figures import Focus, NoteMarker, focus_on, opening, picked, style, timeline
from batchviz.figures.column_lanes import column_lanes
from batchviz.figures.positions import positions_of

CLASSICS = Path(__file__).parents[1] / "data" / "classics"
MILLION = 1_000_000


def result_of(source, **settings):
    return batchviz.check(source, **settings).worst


def boxes(figure):
    """The rows of each labelled box, by its text."""
    bars = (trace for trace in figure["data"] if "base" in trace)
    return {
        text: (base, base + width)
        for bar in bars
        for text, base, width in zip(bar["text"], bar["base"], bar["x"], strict=True)
    }


def marked(figure, name="error", axis="x"):
    traces = (t for t in figure["data"] if t.get("name") == name and t.get("xaxis") == axis)
    return sorted(row for trace in traces for row in trace["x"])


def words(figure):
    return [annotation["text"] for annotation in figure["layout"]["annotations"]]


@pytest.fixture(scope="module")
def classic():
    return result_of(CLASSICS / "empty_minibatch.pkl", rule="rllib.loaded_batch", size=128)


@pytest.fixture(scope="module")
def million():
    rewards = np.ones(MILLION, np.float32)
    rewards[654_321] = np.nan
    bounds = [(start, start + 100) for start in range(0, MILLION, 100)]
    bounds.insert(2000, (200_000, 200_000))
    batch = {"obs": np.arange(MILLION), "rewards": rewards, "dones": np.arange(MILLION) % 7 == 6}
    return result_of(
        batch | {"seq_lens": np.append(np.tile([3, 4], MILLION // 7), 1)}, bounds=bounds
    )


def test_the_first_classic_opens_on_slices_past_the_end_of_obs(classic):
    figure = timeline(classic)
    assert opening(classic).slice == 35
    assert figure["layout"]["xaxis"]["range"][1] == 5700
    assert boxes(figure)["32 ≠"] == (4700, 4820)
    assert boxes(figure)["38 · empty"] == (5520, 5660)
    assert {"obs ends", "700 rows missing"} <= set(words(figure))


def test_figures_are_valid_plotly(classic):
    for figure in (
        timeline(classic, notes=[NoteMarker("see")]),
        column_lanes(classic, Focus(step=3)),
    ):
        assert len(go.Figure(figure).data) == len(figure["data"])


def test_a_rule_that_pads_on_loading_is_drawn_on_the_padded_rows(classic):
    unpadded = CLASSICS / "empty_minibatch_before_padding.pkl"
    loaded = result_of(unpadded, rule="rllib.loaded_batch", size=128, rllib_version="1.7.0")
    view = Focus((4400, 5700))
    assert boxes(timeline(loaded, view)) == boxes(timeline(classic, view))
    assert "700 rows missing" in words(timeline(loaded, view))


def test_an_endless_rule_is_seen_with_its_culprit():
    figure = timeline(
        result_of(CLASSICS / "endless_loop.pkl", rule="rllib.legacy_timeslices", size=1)
    )
    assert boxes(figure) == {"✖ never ends": (0, 8)}
    assert "✖ sequence 0" in words(figure)


def test_a_row_of_a_plan_is_a_whole_sequence_in_a_batch_with_a_time_axis():
    batch = {"obs": np.ones((4, 10, 2)), "seq_lens": np.full(4, 10), "state_in_0": np.ones((4, 3))}
    figure = timeline(result_of(batch, rule="whole_sequences", size=20))
    assert boxes(figure) == {"0": (0, 20), "1": (20, 40)}


def test_one_empty_slice_and_one_outlier_are_seen_in_a_million_steps(million):
    assert marked(timeline(million, Focus())) == [200_000, 654_321.5]
    assert marked(timeline(million, Focus((0, 50))), axis="x2") == [200_000, 654_321.5]


@pytest.mark.parametrize("rows", [1, 30, 800, 1600, 6000, 24_000, MILLION])
def test_a_view_is_small(million, rows):
    focus = Focus((0, rows), step=0)
    for figure in (timeline(million, focus), column_lanes(million, focus)):
        assert len(json.dumps(figure, allow_nan=False)) < 100_000


def test_a_fault_on_every_other_step_is_one_marker_with_a_line():
    result = result_of({"obs": np.arange(100_000), "rewards": np.tile([1, np.nan], 50_000)})
    figure = timeline(result, Focus())
    assert len(marked(figure)) == 1
    lines = [trace for trace in figure["data"] if trace.get("fillcolor") == style.RED]
    assert [trace["x"][1:3] for trace in lines] == [[0, 100_000]] * 2  # In the strip too.


def test_a_click_near_a_marker_lands_on_its_place(million):
    assert picked(million, Focus(), "findings", 650_000).step == 654_321
    assert picked(million, Focus(), "findings", 203_000).slice == 2000
    assert picked(million, Focus(), "episodes", 650_000.7).step == 650_000


def test_a_click_selects_a_slice_or_the_step_before_the_padding(classic):
    assert picked(classic, Focus(), "slices", 4750.2).slice == 32
    batch = {"obs": np.ones((2, 5, 1)), "seq_lens": np.array([2, 5])}
    assert picked(result_of(batch), Focus(), "sequences", 4.5).step == 1


def test_a_focus_from_a_stale_link_is_fitted(classic):
    assert Focus((9000, 9100), 10**9, 39).fitted(classic) == Focus((5600, 5700), 4999, None)


def test_names_and_notes_are_not_markup():
    name = '<a href="x">%{y}'
    result = result_of({"obs": np.arange(9), "rewards": np.ones(9), name: np.ones(5)})
    text = json.dumps([timeline(result, notes=[NoteMarker(name)]), column_lanes(result, Focus())])
    assert "&lt;a href" in text
    assert "<a " not in text and "%{" not in text


def test_a_short_episode_is_drawn_where_it_is_short():
    episodes = [{"obs": np.arange(n + 1.0), "actions": np.ones(n)} for n in (20, 31, 18, 25)]
    for episode, lost in zip(episodes, (0, 0, 3, 0), strict=True):
        episode["rewards"] = episode["actions"][lost:]
        episode["terminations"] = np.zeros(len(episode["actions"]), bool)
    result = batchviz.check(episodes).worst
    gaps = positions_of(result).rows.gaps["rewards"].all
    assert (gaps.start.tolist(), gaps.stop.tolist()) == ([66], [69])
    assert opening(result).step == 68


def test_a_mask_in_the_padding_is_shown_there_and_an_empty_response_selects_no_other():
    attention = np.arange(8) < np.array([[6], [5], [7]])
    loss = attention & (np.arange(8) >= 2)
    loss[1, 5:], loss[2] = True, False
    tokens = np.arange(24).reshape(3, 8)
    table = {"input_ids": tokens, "attention_mask": attention, "loss_mask": loss}
    result = batchviz.check(table | {"rewards": np.ones(3)}).worst
    steps = {finding.code: focus_on(result, finding).step for finding in result.findings}
    assert steps == {"mask-mismatch": 4 + 3, "empty-sequence": None}


def test_a_long_run_of_faulty_slices_has_one_marker():
    table = {"obs": np.arange(100), "actions": np.ones(100), "rewards": np.ones(100)}
    bounds = [(0, 10), (10, 10), (10, 100), *((row, row + 10) for row in range(100, 160, 10))]
    assert marked(timeline(result_of(table, bounds=bounds), Focus())) == [10, 105]
