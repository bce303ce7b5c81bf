"""Single dimensions of a column, their statistics, and how numbers are spelled."""

import numpy as np
import pytest

import batchviz
from batchviz.model.column_stats import column_stats
from batchviz.model.digits import spelled_apart
from batchviz.model.dimensions import Dimension


def batch_of(**columns):
    return batchviz.load(columns)[0]


def test_statistics_are_by_dimension_and_skip_what_is_not_finite():
    obs = np.array([[1, 5, 0.5], [2, 5, np.nan], [3, 5, np.inf], [6, 5, 1.5]])
    stats = column_stats(batch_of(obs=obs, rewards=np.zeros(4)).columns["obs"])
    assert (stats.least.tolist(), stats.most.tolist()) == ([1, 5, 0.5], [6, 5, 1.5])
    assert stats.mean.tolist() == [3, 5, 1]
    assert stats.deviation == pytest.approx([3.5**0.5, 0, 0.5])
    assert stats.non_finite.tolist() == [0, 0, 2]
    assert stats.histogram.sum(axis=1).tolist() == [4, 4, 2]
    assert np.flatnonzero(stats.histogram[0]).tolist() == [0, 4, 9, 23]
    assert stats.counts == {0: {1: 1, 2: 1, 3: 1, 6: 1}, 1: {5: 4}}
    assert not stats.is_sample


def test_padding_is_left_out():
    rewards = np.array([1.0, 2, 3, 4, 5, -99])
    batch = batch_of(rewards=rewards, obs=np.ones((6, 2)), seq_lens=np.array([3, 2]))
    stats = column_stats(batch.columns["rewards"])
    assert (stats.rows, stats.least[0], stats.mean[0]) == (5, 1, 3)


def test_a_large_column_is_sampled_from_end_to_end():
    stats = column_stats(batch_of(rewards=np.linspace(0, 1, 300_000)).columns["rewards"])
    assert (stats.is_sample, stats.rows) == (True, 65_536)
    assert (stats.least[0], stats.mean[0], stats.most[0]) == pytest.approx((0, 0.5, 1), abs=0.02)


def test_an_image_is_one_dimension():
    obs = np.arange(3, dtype=np.uint8).repeat(400).reshape(3, 20, 20)
    batch = batch_of(obs=obs, rewards=np.zeros(3))
    assert column_stats(batch.columns["obs"]).counts == {0: {0: 400, 1: 400, 2: 400}}
    assert Dimension.named(batch, "obs").at(np.array([2, 0])).tolist() == [2, 0]


def test_a_dimension_is_found_by_its_name():
    batch = batch_of(obs=np.arange(30.0).reshape(5, 2, 3), rewards=np.zeros(5))
    dimension = Dimension.named(batch, "obs[1,2]")
    assert dimension.name == "obs[1, 2]"
    assert dimension.at(np.array([0, 4])).tolist() == [5, 29]
    assert np.isnan(dimension.at(np.array([-1]))).all()
    for wrong in ("obs[2, 0]", "obs[1]", "rewards[3]", "other"):
        assert Dimension.named(batch, wrong) is None


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([100000, 100004], ["100000", "100004"]),
        ([100000.25, 100000.5], ["100000.2", "100000.5"]),
        ([0.123456, -0.0, np.nan], ["0.1235", "0", "nan"]),
        ([0.99991, 0.99992], ["0.99991", "0.99992"]),
        ([1e30, 1e30], ["1e+30", "1e+30"]),
    ],
)
def test_neighbours_read_differently(values, texts):
    assert spelled_apart(values) == texts
