"""A batch on each side of every threshold that decides a verdict on episodes, GAE or groups."""

import numpy as np
import pytest

import batchviz
from batchviz.checks.estimates.sums.gae import Estimate
from tests import synthetic

IN_TIME = {"order": "time", "flags": "last"}
DISCOUNTS = {"gamma": synthetic.GAMMA, "lambda_": synthetic.LAMBDA}


def findings(code, table, assume=IN_TIME, **settings):
    diagnosis = batchviz.check(table, assume=assume, **settings)
    return [finding for finding in diagnosis.findings if finding.code == code]


def sides(inside, outside):
    """Runs a test with an `amount` that gives a finding, and with the nearest that gives none."""
    return pytest.mark.parametrize(("amount", "fires"), [(inside, True), (outside, False)])


def episodes(*lengths):
    """Healthy episodes with no ids or step numbers. No two observations are equal."""
    episode = np.arange(len(lengths)).repeat(lengths)
    position = np.arange(len(episode)) + 1000.0 * episode
    return {
        "obs": np.stack([position, -position], axis=1),
        "next_obs": np.stack([position + 1, -position - 1], axis=1),
        "actions": np.zeros(len(episode), int),
        "rewards": np.ones(len(episode)),
        "dones": np.diff(episode, append=-1) != 0,
    }


def ids(*lengths):
    return np.arange(len(lengths)).repeat(lengths)


def numbers(*lengths):
    return np.concatenate([np.arange(length) for length in lengths])


def without_next(table):
    return {key: column for key, column in table.items() if key != "next_obs"}


def boundary(table):
    return findings("episode-boundary", table)


@sides(30, 31)
def test_jumps_are_faults_in_up_to_three_tenths_of_the_steps(amount, fires):
    table = episodes(101) | {"eps_id": ids(101), "t": numbers(101)}
    table["next_obs"][: 3 * amount : 3] = 0.5
    assert bool(boundary(table)) == fires


@sides(1, 2)
def test_one_jump_is_a_fault_however_short_the_batch(amount, fires):
    table = episodes(4) | {"eps_id": ids(4), "t": numbers(4)}
    table["next_obs"][:amount] = 0.5
    assert bool(boundary(table)) == fires


@sides(1, 2)
def test_a_changing_id_is_a_fault_if_over_99_in_100_observations_are_distinct(amount, fires):
    table = episodes(200) | {"eps_id": ids(100, 100), "t": numbers(200)}
    table["obs"][1 : 1 + amount] = table["next_obs"][:amount] = table["obs"][0]
    assert [(each.expected, each.actual) for each in boundary(table)] == [("0", "1")] * fires


@sides(25, 26)
def test_step_numbers_count_if_three_quarters_rise_by_one(amount, fires):
    rises = np.where(np.arange(50) < amount, 2, 1)
    table = without_next(episodes(51, 51))
    table["t"] = np.concatenate([[0], rises.cumsum(), np.arange(51)])
    table["dones"][75] = True
    assert bool(boundary(table)) == fires


@sides(39, 40)
def test_step_numbers_count_if_under_two_fifths_restart(amount, fires):
    lengths = [2] * amount + [101 - 2 * amount]
    table = without_next(episodes(*lengths)) | {"t": numbers(*lengths)}
    table["dones"][90] = True
    assert bool(boundary(table)) == fires


@sides(50, 51)
def test_ids_count_if_half_of_the_steps_are_followed_by_their_own(amount, fires):
    lengths = [1] * (amount - 1) + [101 - amount]
    table = without_next(episodes(*lengths)) | {"eps_id": ids(*lengths)}
    table["dones"][90] = True
    assert bool(boundary(table)) == fires


@sides(9, 10)
def test_reset_rows_are_excused_if_half_of_the_flags_have_one(amount, fires):
    lengths = [5] * 20
    table = without_next(episodes(*lengths)) | {"eps_id": ids(*lengths), "t": numbers(*lengths)}
    reset_rows = 5 * np.arange(amount) + 4
    table["dones"][reset_rows - 1], table["dones"][reset_rows] = True, False
    table["rewards"][reset_rows] = 0
    assert bool(boundary(table)) == fires


@sides(25, 26)
def test_flags_are_missed_resets_if_up_to_a_quarter_miss(amount, fires):
    table = episodes(*[10] * (101 - amount))
    table["dones"][10 * np.arange(amount) + 4] = True
    assert bool(boundary(table)) == fires


@sides(21, 20)
def test_flags_are_shifted_if_over_half_of_them_miss(amount, fires):
    """Of 40 late flags, those before an episode of one step lie on its end by chance."""
    lengths = [10, 1] * (40 - amount) + [10] * (2 * amount - 40) + [10]
    table = episodes(*lengths)
    table["dones"] = np.append(False, table["dones"][:-1])
    assert bool(boundary(table)) == fires


@sides(4, 5)
def test_a_shift_must_fit_nine_flags_in_ten(amount, fires):
    table = episodes(*[20] * 41)
    flags = 20 * np.arange(1, 41) + np.where(np.arange(40) < amount, 8, 0)
    table["dones"] = np.isin(np.arange(820), flags)
    assert bool(boundary(table)) == fires


@pytest.mark.parametrize(
    ("shift", "words"),
    [
        (1, "1 row late"),
        (-1, "1 row early"),
        (2, "2 rows late"),
        (-2, "2 rows early"),
        (3, ""),
        (-3, ""),
    ],
)
def test_flags_up_to_two_rows_off_are_called_shifted(shift, words):
    table = episodes(*[20] * 6)
    table["dones"] = np.isin(np.arange(120), 20 * np.arange(1, 6) - 1 + shift)
    assert [words in each.detail for each in boundary(table)] == [True] * bool(words)


def aliased(steps, changes):
    """One episode whose `next_obs` is its `obs`, which changes after the first `changes` steps."""
    table = episodes(steps)
    table["obs"][changes:] = table["obs"][changes]
    return table | {"next_obs": table["obs"].copy()}


@sides(95, 94)
def test_aliased_observations_are_equal_on_95_steps_in_100(amount, fires):
    table = aliased(100, changes=99)
    table["next_obs"][amount:] += 1
    assert bool(findings("aliased-observations", table)) == fires


@sides(10, 9)
def test_aliased_observations_change_on_a_tenth_of_the_steps(amount, fires):
    assert bool(findings("aliased-observations", aliased(101, amount))) == fires


@sides(2, 1)
def test_aliased_observations_change_at_least_twice(amount, fires):
    assert bool(findings("aliased-observations", aliased(8, amount))) == fires


def flat_groups(rewards):
    """The findings on rewards of (groups, responses)."""
    uids = np.array([f"p{group}" for group in range(len(rewards))]).repeat(len(rewards[0]))
    table = {"uid": uids, "responses": np.ones((len(uids), 3), int), "rewards": np.ravel(rewards)}
    return findings("flat-groups", table, assume={})


@pytest.mark.parametrize(("flat", "severity"), [(90, "warning"), (89, "note")])
def test_flat_groups_are_a_warning_from_nine_in_ten(flat, severity):
    (finding,) = flat_groups([[1.0, 1.0]] * flat + [[0.0, 1.0]] * (100 - flat))
    assert finding.severity == severity


@sides(0.9e-6, 1.1e-6)
def test_rewards_are_equal_to_within_a_millionth(amount, fires):
    assert bool(flat_groups([[100.0, 100 * (1 + amount)]] * 4)) == fires


@sides(0.9e-8, 1.1e-8)
def test_rewards_near_zero_are_equal_to_within_1e_8(amount, fires):
    assert bool(flat_groups([[0.0, amount]] * 4)) == fires


@sides(2, 1)
def test_a_prompt_has_at_least_two_tokens(amount, fires):
    table = {
        "input_ids": np.ones((4, amount + 5), int),
        "attention_mask": np.ones((4, amount + 5), int),
        "responses": np.ones((4, 5), int),
        "response_mask": np.ones((4, 5), int),
        "token_level_rewards": np.ones((4, 5)),
    }
    assert bool(findings("flat-groups", table, assume={})) == fires


def rollout(steps=200, length=1, rewards=None, values=None):
    """Correct GAE. In episodes of one step, a wrong advantage is wrong at no other step."""
    rng = np.random.default_rng(0)
    rewards = rng.normal(size=steps) if rewards is None else rewards
    values = rng.normal(size=steps) if values is None else values
    table = without_next(episodes(*[length] * (steps // length)))
    exact = rewards - values if length == 1 else synthetic.gae(rewards, values, table["dones"])
    return table | {"rewards": rewards, "values": values, "advantages": exact.astype(float)}


def mismatches(table):
    return findings("advantage-mismatch", table, **DISCOUNTS)


@sides(0.0105, 0.0095)
def test_an_advantage_may_be_off_by_a_hundredth_of_the_spread(amount, fires):
    table = rollout()
    table["advantages"][7] += amount * table["advantages"].std()
    assert bool(mismatches(table)) == fires


@sides(2.1e-5, 1.9e-5)
def test_equal_advantages_may_be_off_by_1e_5_of_a_reward_plus_a_value(amount, fires):
    table = rollout(rewards=np.ones(200), values=np.ones(200))
    table["advantages"][7] += amount
    assert bool(mismatches(table)) == fires


@sides(24, 25)
def test_a_scale_is_fitted_once_a_quarter_of_the_steps_are_off(amount, fires):
    """The other advantages are zero, which any scale leaves as they are."""
    rewards = np.where(np.arange(100) < amount, np.arange(1.0, 101), 0)
    table = rollout(100, rewards=rewards, values=np.zeros(100))
    table["advantages"] *= 2
    assert bool(mismatches(table)) == fires


@sides(0.9e-5, 1.1e-5)
def test_a_step_is_off_from_1e_5_of_the_largest_td_error(amount, fires):
    """The scale of ten large advantages is fitted only if the small ones count as off too."""
    rewards = np.where(np.arange(100) < 10, 1.0, amount)
    table = rollout(100, rewards=rewards, values=np.zeros(100))
    table["advantages"] *= 2
    assert bool(mismatches(table)) == fires


def test_a_few_wrong_advantages_do_not_pull_the_scale_off_the_others():
    table = rollout()
    table["advantages"] = 3 * table["advantages"] + 1
    table["advantages"][:12] += np.geomspace(0.1, 30, 12)
    (finding,) = mismatches(table)
    assert finding.where.tolist() == list(range(12))


@sides(9, 8)
def test_a_square_of_advantages_is_a_broadcast_from_nine_steps(amount, fires):
    table = rollout(amount)
    table["advantages"] = table["rewards"][:, None] - table["values"]
    assert bool(mismatches(table)) == fires


@sides(3, 2)
def test_gae_is_tested_on_three_steps_or_more(amount, fires):
    table = rollout(amount)
    table["advantages"] *= -1
    assert bool(mismatches(table)) == fires


def truncated(value, bootstrap):
    """Advantages of ±1, and a last step that is truncated where it has this value."""
    values = np.append(np.zeros(199), value)
    table = rollout(rewards=values + np.resize([1.0, -1.0], 200), values=values)
    table["truncateds"] = np.arange(200) == 199
    table["terminateds"] = table.pop("dones") & ~table["truncateds"]
    table["advantages"][-1] += synthetic.GAMMA * bootstrap
    return table


@sides(0.0101, 0.0099)
def test_a_missing_bootstrap_matters_from_a_hundredth_of_the_spread(amount, fires):
    """The spread is 1, so the value must be over 0.01."""
    assert bool(mismatches(truncated(amount, bootstrap=0))) == fires


@sides(0.9e-3, 1.1e-3)
def test_a_bootstrap_is_missing_if_under_a_thousandth_of_the_value(amount, fires):
    assert bool(mismatches(truncated(1.0, bootstrap=amount))) == fires


@pytest.mark.parametrize(("error", "is_left_out"), [(5.1, True), (4.9, False)])
def test_an_error_of_over_five_times_the_median_is_left_out_of_the_fit(error, is_left_out):
    """The other errors are 1 and -1 in pairs, and stay so unless the last one pulls the fit."""
    stored = np.append(np.arange(1000.0).repeat(2), 500)
    errors = np.append(np.resize([1.0, -1.0], 2000), error)
    ended = np.ones(len(stored), bool)
    estimate = Estimate.without_ends(0.9, 0.9, 2 * stored + errors, stored, 0 * stored, None)
    estimate = estimate.with_ends(estimate.successor, terminal=ended, unknown=~ended)
    assert np.allclose(estimate.one_step_errors(), errors) == is_left_out
