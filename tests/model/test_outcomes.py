"""Episodes' lengths, returns and endings, and the table of them."""

import numpy as np

import batchviz
from batchviz.model.outcomes import outcomes_of
from batchviz.present.episode_table import episode_page, summary


def two_envs():
    """Env 0 has episodes of 2 and 3 steps, and env 1 of 4 and 1."""
    rewards = np.array([[1, 10], [2, 20], [3, 30], [4, 40], [5, np.nan]])
    terminated, truncated = np.zeros((2, 5, 2), bool)
    terminated[1, 0] = truncated[3, 1] = True
    columns = {"rewards": rewards, "terminated": terminated, "truncated": truncated}
    return batchviz.check(columns, time_axis=0).results[0]


def test_each_episode_has_its_row():
    rows = episode_page(two_envs(), "", 0).rows
    assert [(row.start, row.length, row.return_text, row.ending) for row in rows] == [
        ("env 0, t = 0 or earlier", 2, "3", "terminated"),
        ("env 0, t = 2", 3, "12", "unfinished"),
        ("env 1, t = 0 or earlier", 4, "100", "truncated"),
        ("env 1, t = 4", 1, "nan", "unfinished"),
    ]
    assert [row.finding and row.finding.code for row in rows] == [None, None, None, "non-finite"]


def test_they_sort_by_each_measure():
    outcomes = outcomes_of(two_envs().batch)
    sorts = ("-return", "length", "ending", "-episode", "nonsense")
    assert [outcomes.ordered(sort).tolist() for sort in sorts] == [
        [2, 1, 0, 3],
        [3, 0, 1, 2],
        [0, 2, 1, 3],
        [3, 2, 1, 0],
        [0, 1, 2, 3],
    ]


def test_the_summary_leaves_out_parts_of_episodes():
    """Episodes last 200 steps, and the batch begins 20 steps before an end."""
    columns = {"rewards": np.ones(500), "dones": np.arange(500) % 200 == 19}
    totals = summary(batchviz.load(columns)[0])
    assert (totals.endings, totals.counted) == (
        {"ended": 3, "unfinished": 1},
        "of the 2 that are whole",
    )
    assert totals.spreads["Return"].numbers == ["200", "200", "200"]


def test_with_no_whole_episode_it_says_that_it_counts_parts():
    totals = summary(two_envs().batch)
    assert totals.counted == "of the parts in this batch"
    assert totals.spreads["Length"].numbers == ["1", "2.5", "4"]


def test_a_return_adds_all_reward_columns():
    rewards = {"a": np.ones(4), "b": np.arange(4.0)}
    (batch,) = batchviz.load({"rewards": rewards, "dones": np.array([0, 1, 0, 1], bool)})
    assert outcomes_of(batch).returns.tolist() == [3, 7]


def test_the_page_is_the_one_with_the_selected_episode():
    columns = {"rewards": np.arange(80.0), "dones": np.arange(80) % 2 == 1}
    page = episode_page(batchviz.check(columns).results[0], "-return", 20)
    assert [row.number for row in page.rows] == list(range(24, 9, -1))
    assert (page.first, page.total, page.step_before, page.step_after) == (15, 40, 78, 18)
