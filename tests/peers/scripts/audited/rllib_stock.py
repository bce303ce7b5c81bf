"""`rllib_stock.py ALGORITHM RUNNERS`: RLlib as it comes, for two iterations."""

import sys

import ray
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig

algorithm, runners = sys.argv[1], int(sys.argv[2])
ray.init("local", num_cpus=2, include_dashboard=False, logging_level="error")
if algorithm == "dqn":
    config = DQNConfig().training(num_steps_sampled_before_learning_starts=200)
    config.reporting(min_sample_timesteps_per_iteration=220)
else:
    config = PPOConfig().training(train_batch_size=256, minibatch_size=64, num_epochs=2)
    config.rl_module(model_config={"use_lstm": algorithm == "lstm", "max_seq_len": 10})
config.environment("CartPole-v1").env_runners(num_env_runners=runners).debugging(seed=0)
trainer = config.build_algo()
for _ in range(2):
    trainer.train()
