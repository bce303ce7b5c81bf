"""The one-line hooks, on real trainers."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from ray.rllib.policy.sample_batch import SampleBatch
from stable_baselines3 import DQN
from tensordict import TensorDict

import batchviz
from batchviz.capture.gymnasium import WatchSteps
from batchviz.capture.sb3 import BatchCallback
from batchviz.probe import snapshot
from tests.browser import chromium
from tests.peers.launching import SCRIPTS, diagnoses, faults, train, weights


@pytest.mark.parametrize(
    ("features", "rule"),
    [
        ("lstm", "rllib.cyclic"),
        ("old,lstm", "rllib.loaded_batch"),
    ],
)
def test_rllib_streams_healthy_batches_and_learns_the_same(tmp_path, features, rule):
    captured = train(tmp_path, "train_rllib.py", features, "default")
    assert weights(captured) == weights(train(tmp_path, "train_rllib.py", features))
    found = diagnoses(tmp_path / "workspace" / "inbox")
    assert [each.timesteps for each in found] == [200, 200]
    assert not faults(*found)
    for each in found:
        assert (each.worst.plan.rule.name, each.worst.plan.size) == (rule, 50)
        assert (each.worst.plan.origin, each.worst.plan.epochs) == ("observed", 2)
        assert each.worst.batch.claims.settings["gamma"] == 0.99
        assert "out-of-space" in each.worst.passed


@pytest.mark.parametrize(
    ("features", "rule"),
    [("learner,runner", "rllib.cyclic"), ("old,simple", "rllib.sgd_minibatches")],
)
def test_rllib_records_whole_batches_wherever_it_learns(tmp_path, features, rule):
    weights(train(tmp_path, "train_rllib.py", features, tmp_path / "out"))
    found = diagnoses(tmp_path / "out")
    assert {(each.timesteps, each.worst.plan.rule.name) for each in found} == {(200, rule)}
    assert not faults(*found)


@pytest.mark.parametrize(
    ("script", "scenario"), [("train_rllib.py", "lstm"), ("train_sb3.py", "ppo")]
)
def test_a_trainer_streams_to_the_live_page(tmp_path, script, scenario):
    result = train(tmp_path, "stream_to_live.py", chromium.require(), SCRIPTS / script, scenario)
    assert "2 batches · none faulty" in result.stdout, result.stderr
    assert "Healthy" in result.stdout


@pytest.mark.parametrize(("scenario", "batches"), [("ppo", 2), ("normalised", 2), ("sac", 2)])
def test_sb3_streams_every_step_and_learns_the_same(tmp_path, scenario, batches):
    captured = train(tmp_path, "train_sb3.py", scenario, tmp_path / "out")
    assert weights(captured) == weights(train(tmp_path, "train_sb3.py", scenario))
    found = diagnoses(tmp_path / "out")
    assert (len(found), sum(each.timesteps for each in found)) == (batches, 512)
    assert not faults(*found)


@pytest.mark.parametrize("frugal", [False, True])
def test_sb3_off_policy_records_each_row_once_across_the_seam(tmp_path, frugal):
    seen = []

    class Noted(gymnasium.Wrapper):
        def step(self, action):
            seen.append(self.unwrapped.state.astype(np.float32))
            return self.env.step(action)

    callback = BatchCallback(tmp_path, min_steps=30)
    model = DQN(
        "MlpPolicy",
        Noted(gymnasium.make("CartPole-v1")),
        buffer_size=70,
        learning_starts=1000,
        optimize_memory_usage=frugal,
        replay_buffer_kwargs={"handle_timeout_termination": not frugal},
        seed=0,
    )
    model.learn(200, callback)
    assert callback.recorder.flush()
    found = diagnoses(tmp_path)
    recorded = np.concatenate([each.batches[0]["observations"] for each in found])
    np.testing.assert_array_equal(recorded, seen)
    assert not faults(*found)


@pytest.mark.parametrize(
    ("script", "scenario", "policy"),
    [
        ("train_sb3.py", "wrapper", "default_policy"),
        ("train_rllib.py", "market", "default_policy"),
        ("train_rllib.py", "traders", "seller"),
    ],
)
def test_the_wrapper_names_step_96_before_the_trainer_dies(tmp_path, script, scenario, policy):
    assert train(tmp_path, script, scenario, tmp_path / "out").returncode != 0
    (found,) = diagnoses(tmp_path / "out")
    (fault,) = faults(found)
    assert (fault.code, fault.where.tolist()) == ("shape-outlier", [96])
    assert found.worst.batch.policy == policy
    assert "(198,)" in fault.message
    assert "(177,)" in fault.message


class Sampled(gymnasium.Env):
    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        {
            "arm": spaces.Tuple([spaces.Box(0, 1, (3,)), spaces.Discrete(4)]),
            "keys": spaces.MultiBinary(2),
            "words": spaces.Text(9),
            "trail": spaces.Sequence(spaces.Box(0, 1, (2,))),
        }
    )

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        obs = self.observation_space.sample()
        if action:
            obs["arm"] = (np.zeros(4, np.float32), 0)
        return obs, 0.0, False, False, {}


def test_the_wrapper_follows_nested_and_variable_spaces(tmp_path):
    env = pickle.loads(pickle.dumps(copy.deepcopy(WatchSteps(Sampled(), tmp_path))))
    env.observation_space.seed(0)
    env.reset()
    for _ in range(20):
        env.step(0)
    assert not diagnoses(tmp_path)
    env.step(1)
    (fault,) = faults(*diagnoses(tmp_path))
    assert (fault.code, fault.column, fault.where.tolist()) == ("shape-outlier", "obs/arm/0", [21])


def test_a_snapshot_leaves_a_sample_batch_untouched():
    batch = SampleBatch({"obs": np.zeros((4, 2)), "rewards": np.ones(4)})
    batch.set_get_interceptor(lambda value: 1 / 0)
    batch.accessed_keys.clear()
    assert snapshot(batch)["items"]["rewards"].tolist() == [1, 1, 1, 1]
    assert not batch.accessed_keys


def test_tensors_are_recorded_as_their_view(tmp_path):
    storage = torch.arange(4_000_000, dtype=torch.float32).reshape(-1, 4).requires_grad_()
    rewards = torch.tensor([0.5, 1.5, -2.0], dtype=torch.bfloat16)
    recorder = batchviz.Recorder(tmp_path)
    recorder.record(TensorDict({"obs": storage[1:7:2], "reward": rewards}, batch_size=[3]))
    assert recorder.flush()
    (path,) = tmp_path.rglob("*.bvz")
    (batch,) = batchviz.load(path)
    assert path.stat().st_size < 2000
    assert (batch["obs"][:, 0].tolist(), batch.reward_sum) == ([4, 12, 20], 0.0)


def test_the_recipe_for_jax_under_jit(tmp_path):
    import jax

    recorder = batchviz.Recorder(tmp_path)

    @jax.jit
    def update(rewards):
        jax.debug.callback(recorder.record, {"obs": rewards[:, None], "reward": rewards})
        return rewards.sum()

    update(jax.numpy.arange(5, dtype=jax.numpy.bfloat16))
    jax.effects_barrier()
    assert recorder.flush()
    assert [each.reward_sum for each in diagnoses(tmp_path)] == [10.0]
