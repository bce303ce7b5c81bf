"""Rules that gather rows: their example shuffle, their facts, and the batches that choose them."""

import numpy as np
import pytest

import batchviz
from batchviz.diagnosis import Settings
from batchviz.diagnosis.from_lengths import diagnose_lengths
from batchviz.figures.maps import slices as colourings
from batchviz.planning import usual_bounds, usual_slicing
from batchviz.present.slice_facts import slice_facts, slice_sequences
from batchviz.slicing import RULES, Geometry, SlicingError, audit, nearest_working, plan, survey
from batchviz.slicing.gathering.shuffle import shuffled
from batchviz.slicing.rules.sb3_padding import padding_by_draw
from tests.conftest import DATA

LENGTHS = np.array([5, 3, 8, 2, 6, 4, 7, 5])


def rollout(steps=6, envs=2, ends=((2, 0),)):
    dones = np.zeros((steps, envs), bool)
    for end in ends:
        dones[end] = True
    obs = np.arange(steps * envs * 2.0).reshape(steps, envs, 2)
    return {"obs": obs, "rewards": np.ones((steps, envs)), "dones": dones}


def result_of(batch, rule, **params):
    assume = {"axes": "time,env", "flags": "last"}
    return batchviz.check(batch, rule=rule, params=params, assume=assume).worst


def recurrent(has_time_axis):
    shape = (len(LENGTHS), 8) if has_time_axis else (LENGTHS.sum(),)
    state = np.zeros((len(LENGTHS), 3))
    return {
        "obs": np.random.default_rng(0).random((*shape, 2)),
        "rewards": np.zeros(shape),
        "seq_lens": LENGTHS,
        "state_in_0": state,
    }


def faults(result):
    return [finding.code for finding in result.findings if finding.severity.is_fault]


@pytest.mark.parametrize("total", [1, 2, 3, 17, 64, 1000])
def test_the_example_shuffle_is_a_permutation_with_an_inverse(total):
    rows = shuffled(np.arange(total), total)
    assert sorted(rows.tolist()) == list(range(total))
    assert shuffled(rows, total, inverse=True).tolist() == list(range(total))
    assert total < 1000 or abs(np.corrcoef(rows, np.arange(total))[0, 1]) < 0.1


def test_a_shuffle_of_more_rows_than_memory_holds_is_planned_and_looked_into():
    made = plan(Geometry.of_rollout(10**6, 10**4), "sb3.rollout", batch_size=10**5)
    assert (len(made), audit(made).outcome, made.is_example) == (10**5, "clean", True)
    assert set(made.cuts.first_slices(made.rows_of(77)).tolist()) == {77}


@pytest.mark.parametrize("size", [1, 4, 7, 23, 24, 30])
def test_the_padding_of_every_draw_is_that_of_cutting_at_each(size):
    geometry = Geometry.of_rollout(12, 2, [(0, 0), (1, 0), (3, 0), (4, 0), (8, 0), (9, 1)])
    each = [plan(geometry, "sb3.recurrent", batch_size=size, draw=draw) for draw in range(24)]
    counted = [sum(part["rows"].count(-1) for part in made.to_rows()["slices"]) for made in each]
    assert padding_by_draw(geometry.rollout.sequence_starts, 24, size).tolist() == counted


def test_recurrent_ppo_with_17_steps_gets_a_size_without_a_lone_row():
    made = plan(Geometry.of_rollout(17), "sb3.recurrent", batch_size=8)
    assert (audit(made).single_row.tolist(), nearest_working(made)) == (
        [False, False, True],
        [7, 9],
    )
    assert survey(made, [1]) == [(1, "lossy")]
    assert audit(plan(Geometry.of_rollout(17), "sb3.rollout", batch_size=8)).outcome == "clean"


@pytest.mark.parametrize(
    ("version", "code"), [("5.5.1", "empty-slice"), ("5.5.2", "slicing-error")]
)
def test_rsl_rl_with_more_minibatches_than_envs_gets_a_number_that_works(version, code):
    cause = result_of(rollout(), "rsl_rl.recurrent", num_mini_batches=4, version=version).findings[
        0
    ]
    assert (cause.code, cause.hint) == (code, "`num_mini_batches` 2 works.")


def test_a_rule_gets_the_envs_and_ends_of_a_batch_however_it_is_stored():
    grid = result_of(rollout(), "rsl_rl.recurrent", num_mini_batches=2)
    assert [grid.plan.cuts.seq_lens(index) for index in range(2)] == [[3, 3], [6]]
    flat = {name: column.reshape(12, *column.shape[2:]) for name, column in rollout().items()}
    assume = {"envs": 2, "flags": "last"}
    made = batchviz.check(flat, rule="rsl_rl.recurrent", size=2, assume=assume).worst.plan
    assert made.rows_of(0).tolist() == [0, 2, 4, -1, -1, -1, 6, 8, 10, -1, -1, -1]


@pytest.mark.parametrize(
    ("rule", "params", "message"),
    [
        ("sb3.rollout", {"draw": [0, 0, 1, 2]}, "a permutation of the 4"),
        ("sb3.rollout", {"draw": [0.5]}, "whole numbers"),
        ("sb3.rollout", {"envs": 3}, "3 envs cannot share"),
        ("sb3.recurrent", {"draw": 4}, "one of the 4 rows"),
        ("torchrl.slices", {"batch_size": 2, "slice_len": 2, "draw": [9]}, "first rows of 1"),
        ("rsl_rl.recurrent", {"num_mini_batches": 1, "version": "x"}, "not a rsl_rl version"),
    ],
)
def test_wrong_calls(rule, params, message):
    with pytest.raises(SlicingError, match=message):
        plan(Geometry.of_rollout(4), rule, **params)


def test_the_facts_of_a_random_rule_hold_for_every_draw():
    facts = slice_facts(result_of(rollout(), "sb3.recurrent", batch_size=12))
    # From row 0, the sequences are 3, 3 and 6; from row 1 they are 2, 3, 6 and 1.
    assert facts == (
        "In every draw",
        [
            "1 minibatch of 12 steps.",
            "Every step is trained on once in each epoch.",
            "Padding adds 0 to 12 rows to an epoch's 12 real ones.",
        ],
    )


def test_a_minibatch_is_shown_as_sequences_and_padding():
    found = slice_sequences(result_of(rollout(), "rsl_rl.recurrent", num_mini_batches=1), 0, 2)
    assert (found.lengths.tolist(), found.width, found.padding) == ([3, 3, 6], 6, 6)
    assert found.places == ["env 0, t = 0", "env 0, t = 3"]


def test_the_map_is_coloured_by_minibatch_and_by_use():
    result = result_of(rollout(2, 3, ()), "rsl_rl.recurrent", num_mini_batches=2, version="5.5.1")
    cuts, steps = result.plan.cuts, np.arange(6)
    by_slice = colourings.by_slice(result, cuts).at(steps)
    np.testing.assert_array_equal(by_slice, [0, 0, 1, 1, np.nan, np.nan])
    uses = colourings.by_uses(result, cuts)
    assert [uses.categories[int(n)] for n in uses.at(steps)] == ["once"] * 4 + ["never"] * 2


@pytest.mark.parametrize("rule", [name for name, rule in RULES.items() if not rule.reads_seq_lens])
def test_typed_lengths_are_episodes_for_a_rule_that_knows_no_sequences(rule):
    size = 1 if RULES[rule].size_counts_slices else 4
    settings = Settings(rule=rule, size=size, params=RULES[rule].usual_params(size))
    result = diagnose_lengths("8, 4", settings).worst
    assert (result.batch.steps, result.batch.episodes.count, faults(result)) == (12, 2, [])


@pytest.mark.parametrize("has_time_axis", [False, True])
@pytest.mark.parametrize("state", ["state_in_0", "hidden_state"])
def test_a_healthy_batch_is_sound_under_its_assumed_rule_and_its_first_bounds(has_time_axis, state):
    batch = recurrent(has_time_axis)
    batch[state] = batch.pop("state_in_0")
    diagnosis = batchviz.check(batch, roles={"state_in": state})
    read, given = diagnosis.worst.batch, diagnosis.settings
    for settings in (usual_slicing(read, given), Settings(bounds=usual_bounds(read)).over(given)):
        result = diagnosis.with_settings(settings).worst
        assert (len(result.plan) > 1, faults(result)) == (True, [])


def test_an_assumed_size_leaves_no_lone_row():
    (batch,) = batchviz.load({"obs": np.zeros((129, 2)), "rewards": np.zeros(129)})
    assert usual_slicing(batch, Settings()).size == 31


@pytest.mark.parametrize("rule", ["fixed", "shuffled"])
def test_cutting_through_sequences_that_have_one_state_each_is_misaligned(rule):
    batch = recurrent(has_time_axis=False)
    assert faults(batchviz.check(batch, rule=rule, size=7).worst) == ["misaligned-slice"]
    del batch["state_in_0"]
    assert faults(batchviz.check(batch, rule=rule, size=7).worst) == []


@pytest.mark.parametrize("size", [7, 16])
def test_the_hint_names_the_nearest_size_and_what_it_leaves_out(size):
    settings = Settings(rule="rllib.legacy_timeslices", size=size)
    (finding,) = diagnose_lengths("20, 20, 7, 20", settings).findings
    assert finding.hint == "Size 61 works. It leaves out 6 steps, and 67 leaves out none."


@pytest.mark.parametrize(
    ("version", "name"),
    [("2.37.0", "sgd_minibatch_size"), ("2.38.0", "minibatch_size"), (None, "minibatch_size")],
)
def test_rllibs_size_has_the_name_of_its_release(version, name):
    made = plan(Geometry.of_lengths([4, 4]), "rllib.cyclic", version=version, size=4)
    assert (made.setting, made.resized(8).setting) == (name, name)


def test_an_older_learner_is_said_to_hand_out_empty_minibatches_for_ever():
    settings = Settings(rule="rllib.cyclic", size=8, rllib_version="2.35")
    (finding,) = diagnose_lengths("20, 20, 7, 20", settings).findings
    assert finding.detail.endswith("Every minibatch is then empty, so RLlib loops forever.")
    assert finding.hint == "`sgd_minibatch_size` 17 works."


def test_a_sampler_without_a_length_is_told_which_parameter_to_give():
    (finding,) = diagnose_lengths("20, 3", Settings(rule="torchrl.slices", size=16)).findings
    assert finding.hint == "Give one of them, as in `--param slice_len=8`."


@pytest.mark.parametrize("rule", ["sb3.recurrent", "whole_sequences"])
def test_typed_lengths_claim_nothing_of_values(rule):
    result = diagnose_lengths("20, 20, 7, 20", Settings(rule=rule, size=40)).worst
    assert "non-finite" not in result.checks
    assert (result.verdict, "empty-slice" in result.passed) == ("healthy", True)


def test_an_unknown_version_of_ray_is_not_told_to_upgrade():
    found = batchviz.check(
        DATA / "classics/empty_minibatch.pkl", rule="rllib.loaded_batch", size=128
    )
    assert found.findings
    assert not any("upgrade" in finding.hint.lower() for finding in found.findings)


def test_a_storage_of_rsl_rl_chooses_its_rule():
    columns = {name: column.reshape(6, 2, -1) for name, column in rollout().items()}
    columns["observations"] = columns.pop("obs")
    sizes = {"num_transitions_per_env": 6, "num_envs": 2, "step": 0}
    for states, rule in ((None, "minibatches"), ([np.zeros((6, 1, 2, 4))], "recurrent")):
        storage = {**columns, **sizes, "saved_hidden_state_a": states}
        result = batchviz.check(storage, num_shards=2).worst
        assert (result.plan.rule.name, result.plan.count.tolist()) == (f"rsl_rl.{rule}", [6, 6])
