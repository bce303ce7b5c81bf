"""Trains RLlib's PPO briefly in several set-ups, and saves its batches every way that it can."""

import pickle
from pathlib import Path

import ray
import worlds
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.offline import JsonWriter
from ray.rllib.offline.offline_env_runner import OfflineSingleAgentEnvRunner

from batchviz.capture.rllib import BatchCallback


def configured(env, old, lstm):
    model = {"fcnet_hiddens": [8], "use_lstm": lstm, "lstm_cell_size": 4, "max_seq_len": 5}
    config = (
        PPOConfig()
        .environment(env)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=1 if env == "two" else 2)
        .training(train_batch_size=120, minibatch_size=40, num_epochs=1, gamma=0.9, lambda_=0.8)
        .debugging(seed=3)
    )
    if env == "two":
        config.multi_agent(policies={"a", "b"}, policy_mapping_fn=lambda agent, *a, **kw: agent)
    if not old:
        return config.rl_module(model_config=model)
    config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    return config.training(model=model)


ray.init(num_cpus=2, include_dashboard=False, object_store_memory=10**8)
tune.register_env("one", worlds.World)
tune.register_env("two", worlds.two_worlds)
for name in (
    "new-one-mlp",
    "new-one-lstm",
    "new-two-mlp",
    "new-two-lstm",
    "old-one-lstm",
    "old-two-mlp",
):
    stack, env, network = name.split("-")
    config = configured(env, stack == "old", network == "lstm")
    algorithm = config.callbacks(BatchCallback(f"trained/{name}")).build_algo()
    for _ in range(3):
        algorithm.train()
    sample = algorithm.env_runner.sample()
    Path(f"{name}.pkl").write_bytes(ray.cloudpickle.dumps(sample))
    if stack == "old":
        writer = JsonWriter(f"{name}-json", compress_columns=["obs"] * (env == "one"))
        writer.write(sample)
    algorithm.stop()

for as_episodes in (True, False):
    folder = Path(f"offline-{as_episodes}").absolute()
    config = configured("one", old=False, lstm=False).env_runners(num_envs_per_env_runner=1)
    config.offline_data(
        output=str(folder),
        output_write_episodes=as_episodes,
        output_write_method_kwargs={"min_rows_per_file": 10**6},
    )
    sample = OfflineSingleAgentEnvRunner(config=config).sample()
    Path(f"offline-{as_episodes}.pkl").write_bytes(pickle.dumps(sample))
