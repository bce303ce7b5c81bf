"""Trains RLlib's PPO or APPO and prints a digest of the weights: FEATURE,FEATURE... [TARGET]."""

import hashlib
import os
import sys

import envs
import numpy as np
import ray
import tree
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner


class CrashingLearner(PPOTorchLearner):
    def compute_loss_for_module(self, **kwargs):
        raise FloatingPointError("the loss blew up")


def environment(features, target):
    if not features & {"market", "traders"}:
        return "CartPole-v1"
    base = envs.two_traders() if "traders" in features else envs.Market
    if target:
        from batchviz.capture.gymnasium import WatchSteps

        tune.register_env("watched", lambda config: WatchSteps(base(), target))
        return "watched"

    # Defined here, so that it reaches the workers by value, as a script's own class does.
    class OwnMarket(base):
        def step(self, action):
            return super().step(action)

    return OwnMarket


def configured(features, target):
    model = {"fcnet_hiddens": [8], "lstm_cell_size": 4, "max_seq_len": 20}
    model["use_lstm"] = "lstm" in features
    config = (
        (APPOConfig if "async" in features else PPOConfig)()
        .environment(environment(features, target))
        .env_runners(num_env_runners=int("runner" in features), sample_timeout_s=5)
        .training(train_batch_size=200, minibatch_size=50, num_epochs=2)
        .reporting(min_time_s_per_iteration=2 * ("async" in features))
        .debugging(seed=0)
    )
    if "old" in features:
        config.api_stack(
            enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
        )
        config.training(model=model).simple_optimizer = "simple" in features
    else:
        config.rl_module(model_config=model).learners(num_learners=int("learner" in features))
    if "traders" in features:
        config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *args, **kw: "shared")
    if "crash" in features:
        config.learners(learner_class=CrashingLearner)
    if target:
        from batchviz.capture.rllib import BatchCallback

        config.callbacks(BatchCallback if target == "default" else BatchCallback(target))
    return config


def main(features, target=None):
    features = set(features.split(","))
    if "cluster" in features:
        own_path = {"env_vars": {"PYTHONPATH": os.path.dirname(envs.__file__)}}  # noqa: PTH120
        ray.init(address="auto", runtime_env=own_path)
    else:
        ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=10**8)
    config = configured(features, target)
    if "tune" in features:
        run = tune.RunConfig(stop={"training_iteration": 1}, storage_path=os.getcwd())  # noqa: PTH109
        tune.Tuner("PPO", param_space=config, run_config=run).fit()
        return
    algorithm = config.build_algo()
    for _ in range(1 if "runner" in features else 2):
        algorithm.train()
    weights = b"".join(np.asarray(each).tobytes() for each in tree.flatten(algorithm.get_weights()))
    print("weights", hashlib.sha256(weights).hexdigest())


if __name__ == "__main__":
    main(*sys.argv[1:])
