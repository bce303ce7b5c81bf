"""The rules agree with the installed SB3, rsl_rl, Tianshou, TorchRL and skrl on fresh cases."""

import pickle
import random

import numpy as np
import pytest
import torch
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.minibatch_utils import MiniBatchCyclicIterator
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env

import batchviz
from batchviz.capture.rllib_rows import RowTracker
from batchviz.capture.sb3 import BatchCallback
from batchviz.slicing import Geometry, audit, plan
from tests.peers import cutters
from tests.peers.launching import diagnoses, faults, supervise, train, weights

CASES = 150


def fresh_case(rng):
    steps, envs = rng.randint(2, 40), rng.randint(1, 9)  # TorchRL cannot store envs of one step.
    share = rng.choice([0, 0.05, 0.3])
    ends = [(t, env) for t in range(steps) for env in range(envs) if rng.random() < share]
    return cutters.Case(steps, envs, ends)


def fresh_params(rng, rule, rows):
    size, parts = (
        rng.randint(1, rows + 3),
        rng.choice([rng.randint(0, 12), rng.randint(1, 4), rows + 1]),
    )
    if rule.startswith("sb3"):
        return {"batch_size": rng.choice([size, size, None])}
    if rule.startswith("rsl_rl"):
        return {"num_mini_batches": parts, "num_epochs": rng.randint(1, 3)}
    if rule == "tianshou.split":
        switches = {name: rng.random() < 0.6 for name in ("shuffle", "merge_last")}
        return {"size": rng.choice([size, size, size, -1, 0]), **switches}
    if rule == "torchrl.slices":
        length, is_strict = rng.randint(1, 12), rng.random() < 0.5
        size = length * rng.randint(1, 6) + (rng.random() < 0.1)
        return {"batch_size": size, "slice_len": length, "strict_length": is_strict, "ndim": 2}
    if rule == "skrl.minibatches":
        return {"mini_batches": parts, "sequence_length": rng.choice([1, 1, 4])}
    return {"mini_batches": parts}


@pytest.mark.parametrize("rule", cutters.CUTTERS)
def test_plans_agree_with_the_library(rule):
    finished = 0
    for seed in range(CASES):
        rng = random.Random(f"{rule} {seed}")
        np.random.seed(seed)
        torch.manual_seed(seed)
        case = fresh_case(rng)
        params = fresh_params(rng, rule, case.rows)
        cutter, geometry = cutters.CUTTERS[rule](case), Geometry.of_rollout(*case)
        try:
            slices = [cutter.read(minibatch) for minibatch in cutter.cut(**params)]
        except Exception as error:
            assert plan(geometry, rule, **params).error == type(error).__name__, (seed, error)
            continue
        made = plan(geometry, rule, draw=cutter.draw(slices), **params)
        assert made.to_rows()["slices"] == slices, (seed, params)
        drawn = {row for part in slices for row in part["rows"]}
        assert not any(drawn & set(range(*each)) for each in audit(made).dropped_ranges)
        finished += 1
    assert finished > CASES / 4


def test_a_buffer_with_a_slice_sampler_brings_its_rule():
    buffer = cutters.TorchRL(cutters.Case(10, 2, [(1, 0)])).buffer(8, slice_len=4, ndim=2)
    result = batchviz.check(buffer).worst
    assert (result.plan.rule.name, result.plan.size) == ("torchrl.slices", 8)
    assert result.audit.dropped_ranges.tolist() == [[0, 2]]


@pytest.mark.parametrize("is_supervised", [False, True])
def test_recurrent_ppo_with_a_lone_row_gets_the_cause_and_a_size(tmp_path, is_supervised):
    if is_supervised:
        result = supervise(tmp_path, "train_sb3.py", "lone-row")
    else:
        result = train(tmp_path, "train_sb3.py", "lone-row", tmp_path / "out")
    assert "nan" in result.stderr
    found = {(fault.code, fault.hint) for fault in faults(*diagnoses(tmp_path))}
    assert ("single-row-slice", "`batch_size` 7 or 9 works.") in found


@pytest.mark.parametrize("is_supervised", [False, True])
def test_rsl_rl_with_more_minibatches_than_envs_gets_the_cause_and_a_size(tmp_path, is_supervised):
    if is_supervised:
        supervise(tmp_path, "train_rsl_rl.py", "lstm", 2, 4)
    else:
        train(tmp_path, "train_rsl_rl.py", "lstm", 2, 4, tmp_path / "out")
    found = {(fault.code, fault.hint) for fault in faults(*diagnoses(tmp_path))}
    assert found == {("slicing-error", "`num_mini_batches` 2 works.")}


@pytest.mark.parametrize(("kind", "rule"), [("mlp", "minibatches"), ("lstm", "recurrent")])
def test_rsl_rl_streams_healthy_rollouts_and_learns_the_same(tmp_path, kind, rule):
    captured = train(tmp_path, "train_rsl_rl.py", kind, 4, 2, tmp_path / "out")
    assert weights(captured) == weights(train(tmp_path, "train_rsl_rl.py", kind, 4, 2))
    found = diagnoses(tmp_path / "out")
    assert [(each.timesteps, each.worst.plan.rule.name) for each in found] == [
        (96, f"rsl_rl.{rule}")
    ] * 2
    assert not faults(*found)


def test_the_sb3_callback_notes_the_rows_that_the_policy_was_given(tmp_path):
    model = PPO("MlpPolicy", make_vec_env("CartPole-v1", 3), n_steps=10, batch_size=8, n_epochs=2)
    seen, evaluate = [], model.policy.evaluate_actions
    model.policy.evaluate_actions = lambda obs, actions: seen.append(obs) or evaluate(obs, actions)
    model.learn(30, BatchCallback(tmp_path))
    pickle.dumps(model.rollout_buffer)
    (found,) = diagnoses(tmp_path)
    made, batch = found.worst.plan, found.worst.batch
    assert (made.origin, len(made), made.epochs, faults(found)) == ("observed", 8, 2, [])
    assert batch.context["step"] == 30 and "train/loss" in batch.context["scalars"]
    for index, obs in enumerate(seen):
        np.testing.assert_array_equal(batch["observations"][made.rows_of(index)], obs)


def test_each_capture_of_an_off_policy_model_has_the_latest_loss(tmp_path):
    model = DQN("MlpPolicy", "CartPole-v1", learning_starts=0, seed=0)
    model.learn(400, BatchCallback(tmp_path, min_steps=8), log_interval=1)
    assert all(
        "train/loss" in b.context["scalars"]
        for p in tmp_path.rglob("*.bvz")
        for b in batchviz.load(p)
    )


@pytest.mark.parametrize("shape", [(12,), (6, 2)])
def test_the_tracker_follows_rllibs_rows_through_its_shuffles(shape):
    columns = {"obs": np.arange(12).reshape(shape)}
    if len(shape) == 2:
        columns["seq_lens"] = np.full(6, 2)
    batch = SampleBatch(columns, _zero_padded=len(shape) == 2)
    if len(shape) == 2:
        batch.enable_slicing_by_batch_id()
    tracker = RowTracker(batch, by_sequence=True)
    for minibatch in MiniBatchCyclicIterator(
        batch.as_multi_agent(), num_epochs=3, minibatch_size=8
    ):
        part = minibatch["default_policy"]
        assert part.keys() == batch.keys() == columns.keys()
        rows = tracker.pop_minibatch()["rows"]
        np.testing.assert_array_equal(np.arange(12).reshape(shape)[rows], part["obs"])
    tracker.close()
    pickle.dumps(batch)
