"""The short set that CI runs: the hooks and `batchviz run` really record on real trainers.

Both use private names of Ray and SB3, and turn their own errors into dropped captures so that
training goes on. So every test asks for the captures themselves, and for no drop. Nothing here is
skipped: without torch, Gymnasium, SB3 or RLlib, the training scripts fail.
"""

import sys

import pytest

from tests.manual import snippets
from tests.peers.launching import (
    diagnoses,
    faults,
    launch,
    loopback_only,
    supervise,
    train,
    weights,
)

# How the recorder, and the probe of `batchviz run`, tell of an error that they kept from training.
SWALLOWED = (
    "batchviz: dropped a capture",
    "batchviz: cannot",
    "The probe failed",
    "Could not reach",
)


@pytest.fixture(autouse=True)
def no_network():
    assert loopback_only(), "Ray is to run in a network namespace: this needs `unshare` and `ip`."


def captures(result, folder):
    """The diagnosis of each capture, once it is sure that the run lost none."""
    lines = result.stderr.splitlines()
    assert [line for line in lines if any(words in line for words in SWALLOWED)] == []
    found = diagnoses(folder)
    assert found, result.stderr
    assert {each.worst.batch.context["dropped"] for each in found} == {0}
    return found


def slicing(diagnosis):
    plan = diagnosis.worst.plan
    return diagnosis.timesteps, plan.rule.name, plan.size


def crashes(found):
    return [each for each in found if each.worst.batch.context["event"] == "crash"]


def test_the_sb3_callback_records_each_rollout(tmp_path):
    result = train(tmp_path, "train_sb3.py", "ppo", tmp_path / "out")
    assert weights(result)
    found = captures(result, tmp_path)
    assert [slicing(each) for each in found] == [(256, "sb3.rollout", 64)] * 2
    assert not faults(*found)


def test_the_sb3_callback_records_each_step_of_a_replay_buffer(tmp_path):
    result = train(tmp_path, "train_sb3.py", "sac", tmp_path / "out")
    assert weights(result)
    found = captures(result, tmp_path)
    assert [each.timesteps for each in found] == [500, 12]
    assert not faults(*found)


@pytest.mark.parametrize(
    ("features", "rule"),
    [
        ("lstm", "rllib.cyclic"),
        ("old,lstm", "rllib.loaded_batch"),
        ("old,simple", "rllib.sgd_minibatches"),
    ],
)
def test_the_rllib_callback_records_each_train_batch(tmp_path, features, rule):
    result = train(tmp_path, "train_rllib.py", features, tmp_path / "out")
    assert weights(result)
    found = captures(result, tmp_path)
    assert [slicing(each) for each in found] == [(200, rule, 50)] * 2
    assert not faults(*found)


def test_the_gymnasium_wrapper_records_a_bad_observation(tmp_path):
    result = train(tmp_path, "train_sb3.py", "wrapper", tmp_path / "out")
    (fault,) = faults(*captures(result, tmp_path))
    assert (fault.code, fault.where.tolist()) == ("shape-outlier", [96])


def test_run_saves_the_rollout_of_a_crash_in_sb3(tmp_path):
    result = supervise(tmp_path, "train_sb3.py", "crash")
    assert result.returncode == 1
    assert [slicing(each) for each in crashes(captures(result, tmp_path))] == [
        (256, "sb3.rollout", 64)
    ]


def test_run_saves_the_batch_of_a_crash_in_a_remote_learner(tmp_path):
    result = supervise(tmp_path, "train_rllib.py", "lstm,learner,crash")
    assert result.returncode != 0
    (crash,) = crashes(captures(result, tmp_path))
    assert slicing(crash) == (200, "rllib.cyclic", 50)
    assert crash.worst.batch.context["process"]["kind"] == "Ray worker"


def test_run_records_a_bad_observation_in_a_remote_env_runner(tmp_path):
    result = supervise(tmp_path, "train_rllib.py", "market,runner")
    assert result.returncode == 1
    found = faults(*captures(result, tmp_path))
    assert ("shape-outlier", [96]) in [(fault.code, fault.where.tolist()) for fault in found]


def run_example(folder, library, then=""):
    """Runs the manual's example for a library, and `then` after it. The release showed the same."""
    (code,) = snippets("docs/capture.md", f"needs: {library}")
    assert snippets("tests/data/released_examples.md", f"needs: {library}") == [code]
    (folder / "example.py").write_text(code + then)
    result = launch([sys.executable, "example.py"], folder)
    assert result.returncode == 0, result.stderr
    return captures(result, folder)


def test_the_manuals_example_for_rllib_records_a_train_batch(tmp_path):
    train_briefly = """
config = config.env_runners(num_env_runners=0)
config.training(train_batch_size_per_learner=200, minibatch_size=50, num_epochs=1)
config.build_algo().train()
"""
    found = run_example(tmp_path, "ray", train_briefly)
    assert [slicing(each) for each in found] == [(200, "rllib.cyclic", 50)]
    assert len(diagnoses(tmp_path / "captures")) == 1


def test_the_manuals_example_for_sb3_records_each_rollout(tmp_path):
    found = run_example(tmp_path, "stable_baselines3")
    assert [slicing(each) for each in found] == [(2048, "sb3.rollout", 64)] * 2


def test_the_manuals_example_for_gymnasium_records_a_bad_step(tmp_path):
    step_badly = """
env.reset(seed=0)
env.unwrapped.state[0] = float("nan")
env.step(0)
"""
    found = run_example(tmp_path, "gymnasium", step_badly)
    assert "non-finite" in [fault.code for fault in faults(*found)]
