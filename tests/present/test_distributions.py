"""The table of what each column holds."""

import numpy as np
import pytest

import batchviz
from batchviz.present.distributions import ALL_COLUMNS, distributions
from batchviz.present.steps_table import steps_table

RNG = np.random.default_rng(0)


def remarks(unfolded="", **columns):
    table = distributions(batchviz.check(columns).results[0], unfolded)
    lines = [line for group in table.groups for line in group.lines]
    return {line.dimension.name: line.remark.text for line in lines}


def test_the_odd_dimensions_come_first():
    obs = RNG.choice([-1.0, 1.0], (400, 64)) * 0.5
    obs[:, 40] = 0
    obs[:, 7] *= 1000
    obs[3, 20] = np.nan
    obs[9, 63] = 50
    assert list(remarks(rewards=RNG.random(400), obs=obs).items()) == [
        ("obs[20]", "1 NaN or infinite"),
        ("obs[40]", "always 0"),
        ("obs[7]", "1,000 times as wide as most others"),
        ("obs[63]", "an outlier, 20 deviations out"),
        ("rewards", ""),
    ]
    assert len(remarks("obs", obs=obs)) == 64


@pytest.mark.parametrize(
    ("actions", "text"),
    [
        ([0, 2, 2, 2] * 5, "actions 0, 1, 2 taken 5 / 0 / 15 times"),
        ([0, 1, 2, 4, 5, 6, 8, 8], "7 actions used, most often 8 (25%); never 3 and 7"),
        (np.linspace(-2, 2, 100).clip(-1, 1), "50% at the least or the most"),
    ],
)
def test_actions_are_counted(actions, text):
    assert remarks(actions=np.array(actions)) == {"actions": text}


def test_of_many_columns_those_with_a_role_are_shown_and_the_rest_on_request():
    columns = {f"x{number}": RNG.random(8) for number in range(50)} | {"rewards": RNG.random(8)}
    shown = remarks(**columns)
    assert (len(shown), "rewards" in shown) == (40, True)
    assert len(remarks(ALL_COLUMNS, **columns)) == 51


def test_what_rests_on_a_sample_says_so():
    found = remarks(values=np.zeros(100_000), dones=np.ones(100_000, bool))
    assert found == {
        "values": "in the sample, always 0",
        "dones": "on in 65,536 rows of the sample",
    }


def test_neighbouring_steps_read_differently():
    columns = {"rewards": 100000 + np.arange(5, dtype=np.float32), "values": 1 + np.arange(5) / 1e6}
    table = steps_table(batchviz.check(columns).results[0], 2)
    rewards, values = ([cell.first_numbers[0][0] for cell in row] for row in table.rows.values())
    assert rewards == ["100000", "100001", "100002", "100003", "100004"]
    assert values == ["1", "1.000001", "1.000002", "1.000003", "1.000004"]
