"""The map: its cells, what is marked on them, and what a click selects."""

import json

import numpy as np
import pytest

import batchviz
from batchviz.figures import NoteMarker
from batchviz.figures.maps import Area, Colouring, batch_map, picked_step, usual_dimension
from batchviz.figures.style import unpacked
from batchviz.model.dimensions import Dimension
from batchviz.model.tracks import tracks_of


def result_of(**columns):
    return batchviz.check(columns, time_axis=0).results[0]


def by(result, name):
    return Colouring.of_dimension(Dimension.named(result.batch, name))


def cells(figure):
    return unpacked(figure["data"][0]["z"])


def named(figure, name):
    (trace,) = (trace for trace in figure["data"] if trace.get("name") == name)
    return trace


def notes(figure):
    return " ".join(each["text"] for each in figure["layout"]["annotations"])


def test_each_env_is_a_row_with_its_ends_and_findings():
    rewards = np.array([[0, 10], [1, 11], [2, np.nan], [3, 13]])
    terminated, truncated = np.zeros((2, 4, 2), bool)
    terminated[1, 0] = truncated[3, 1] = True
    result = result_of(rewards=rewards, terminated=terminated, truncated=truncated)
    figure = batch_map(result, by(result, "rewards"), step=5)
    np.testing.assert_array_equal(cells(figure), rewards.T)
    assert figure["layout"]["yaxis"]["labelalias"] == {"0": "env 0", "1": "env 1"}
    assert named(figure, "terminated")["x"] == [1.5, 1.5, None]
    assert named(figure, "truncated")["y"] == [0.5, 1.5, None]
    assert (named(figure, "error")["x"], named(figure, "error")["y"]) == ([2], [1])
    np.testing.assert_array_equal(unpacked(figure["data"][-1]["y"]), rewards[:, 1])
    assert "rewards · env 1" in notes(figure)
    assert "Zoom in" not in notes(figure)


def test_a_note_on_steps_is_a_star():
    notes = [NoteMarker("<b>see", "step", 5, 7), NoteMarker("on the whole batch")]
    star = named(batch_map(result_of(rewards=np.zeros((4, 2))), notes=notes), "note")
    assert (star["x"], star["y"], star["hovertext"]) == ([1], [1], ["&lt;b&gt;see"])


def test_padding_is_hatched_and_never_coloured():
    (result,) = batchviz.check({"rewards": np.arange(6.0), "seq_lens": np.array([1, 3])}).results
    figure = batch_map(result, by(result, "rewards"))
    np.testing.assert_array_equal(cells(figure), [[0, np.nan, np.nan], [3, 4, 5]])
    assert named(figure, "padding")["x"] == [0.5, 0.5, 2.5, 2.5, 0.5, None]


def test_a_long_env_is_binned_into_means():
    result = result_of(rewards=np.arange(2048.0).reshape(2, -1).T)
    figure = batch_map(result, by(result, "rewards"))
    assert cells(figure)[:, :2].tolist() == [[0.5, 2.5], [1024.5, 1026.5]]
    assert "a cell is the mean of 2 steps" in notes(figure)
    zoomed = batch_map(result, by(result, "rewards"), area=Area((700, 703), (0, 2)))
    assert cells(zoomed).tolist() == [[700, 701, 702], [1724, 1725, 1726]]


def test_one_rare_reward_shows_however_unequal_the_episodes_are():
    rewards, dones = np.zeros(60_000), np.zeros(60_000, bool)
    rewards[12_345], dones[50_000::200] = 1, True
    (result,) = batchviz.check({"rewards": rewards, "dones": dones}).results
    figure = batch_map(result, by(result, "rewards"))
    assert np.nansum(cells(figure)) * figure["data"][0]["dx"] == pytest.approx(1)


def test_many_envs_are_sampled_but_one_with_a_finding_is_shown():
    rewards = np.random.default_rng(0).random((100, 4096), np.float32)
    rewards[17, 1234] = np.inf
    result = result_of(rewards=rewards)
    asked = []
    colouring = Colouring("step", lambda steps: asked.append(len(steps)) or steps)
    figure = batch_map(result, colouring)
    shown = figure["layout"]["meta"]["map"]["shown"]
    assert (len(shown), asked) == (64, [6400, 100])
    assert named(figure, "error")["y"] == [shown.index(1234)]
    assert "a sample of 64 of 4,096 envs" in notes(figure)
    assert len(json.dumps(figure)) < 60_000


def test_categories_are_not_averaged():
    result = result_of(rewards=np.zeros((1024, 2)))
    numbers = np.append(np.arange(2044) % 3, [np.nan] * 4)
    figure = batch_map(result, Colouring("part", numbers.__getitem__, ["a", "<b>", "c"]))
    assert cells(figure)[0, :3].tolist() == [0, 2, 1]
    assert figure["data"][0]["text"][0][:3] == ["a", "c", "&lt;b&gt;"]
    assert np.isnan(cells(figure)[1, -2:]).all()


def test_close_values_stay_apart():
    result = result_of(values=1e9 + np.arange(10.0).reshape(5, 2), rewards=np.zeros((5, 2)))
    figure = batch_map(result, by(result, "values"))
    assert (cells(figure)[0] - 1e9).tolist() == [0, 2, 4, 6, 8]
    assert len(set(figure["data"][0]["colorbar"]["ticktext"])) == 2


@pytest.mark.parametrize(("track", "time", "step"), [(0, 3.9, 3), (1, 502, 1500), (1, 520, 1520)])
def test_a_click_selects_its_step_or_a_finding_close_by(track, time, step):
    rewards = np.zeros((1000, 2))
    rewards[500, 1] = np.nan
    result = result_of(rewards=rewards)
    assert picked_step(result, tracks_of(result.batch), None, track, time) == step


def test_it_opens_on_the_number_at_fault_or_else_on_one_that_varies():
    obs = np.random.default_rng(0).random((20, 2, 3))
    assert usual_dimension(result_of(obs=obs, rewards=np.ones((20, 2)))).name == "obs[0]"
    obs[4, 1, 2] = np.nan
    assert usual_dimension(result_of(obs=obs, rewards=obs[..., 0])).name == "obs[2]"
