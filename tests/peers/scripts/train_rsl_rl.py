"""Trains rsl_rl's PPO and prints a digest of the weights: mlp|lstm ENVS MINIBATCHES [TARGET]."""

import hashlib
import sys

import torch
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict


class Drift:
    """Points on a line, rewarded for staying near 0. Env i's episodes take 5 + 2 i steps."""

    num_actions, max_episode_length, device, cfg = 1, 99, "cpu", None

    def __init__(self, envs):
        self.num_envs = envs
        self.position = torch.randn(envs, 2)
        self.episode_length_buf = torch.zeros(envs, dtype=torch.long)

    def get_observations(self):
        return TensorDict({"policy": self.position.clone()}, batch_size=[self.num_envs])

    def step(self, actions):
        self.position = self.position + 0.1 * actions
        rewards = -self.position.abs().sum(dim=1)
        lengths = self.episode_length_buf + 1
        dones = lengths >= 5 + 2 * torch.arange(self.num_envs)
        self.episode_length_buf = lengths * ~dones
        self.position = torch.where(dones[:, None], torch.randn(self.num_envs, 2), self.position)
        return self.get_observations(), rewards, dones.long(), {}


def main(kind, envs, minibatches, target=None):
    torch.manual_seed(0)
    model = {"class_name": "MLPModel", "hidden_dims": [8]}
    if kind == "lstm":
        model |= {"class_name": "RNNModel", "rnn_hidden_dim": 4}
    config = {
        "num_steps_per_env": 24,
        "save_interval": 100,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "algorithm": {"class_name": "PPO", "num_mini_batches": int(minibatches)},
        "actor": {**model, "distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": dict(model),
    }
    runner = OnPolicyRunner(Drift(int(envs)), config)
    if target:
        from batchviz.capture.rsl_rl import record_rollouts

        record_rollouts(runner, target)
    runner.learn(2)
    weights = b"".join(each.detach().numpy().tobytes() for each in runner.alg.actor.parameters())
    print("weights", hashlib.sha256(weights).hexdigest())


if __name__ == "__main__":
    main(*sys.argv[1:])
