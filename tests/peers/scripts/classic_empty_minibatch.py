"""Ray 1.8: recurrent PPO pads every column of its train batch but the Tuple observation."""

import gym
import numpy as np
import ray
import torch
from ray.rllib.agents.ppo import PPOTrainer
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2


class TwoSensors(gym.Env):
    observation_space = gym.spaces.Tuple([gym.spaces.Box(0, 1, (3,)), gym.spaces.Box(0, 1, (2,))])
    action_space = gym.spaces.Discrete(2)

    def __init__(self, config=None):
        self.left = 0

    def reset(self):
        self.left = 25
        return self.observation_space.sample()

    def step(self, action):
        self.left -= 1
        return self.observation_space.sample(), float(np.random.rand()), self.left == 0, {}


class Recurrent(TorchModelV2, torch.nn.Module):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name):
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        torch.nn.Module.__init__(self)
        self.gru = torch.nn.GRU(5, 4, batch_first=True)
        self.logits, self.value = torch.nn.Linear(4, num_outputs), torch.nn.Linear(4, 1)

    def get_initial_state(self):
        return [torch.zeros(4)]

    def forward(self, input_dict, state, seq_lens):
        # Before training starts, each of the two is wrong once.
        sequences = min(len(seq_lens), len(state[0]))
        inputs = torch.cat([part.float() for part in input_dict["obs"]], -1)
        outputs, last = self.gru(inputs.reshape(sequences, -1, 5), state[0][None, :sequences])
        self.features = outputs.reshape(-1, 4)
        return self.logits(self.features), [last[0]]

    def value_function(self):
        return self.value(self.features)[:, 0]


ModelCatalog.register_custom_model("recurrent", Recurrent)
ray.init(
    num_cpus=1, include_dashboard=False, object_store_memory=10**8, _node_ip_address="127.0.0.1"
)
config = {
    "framework": "torch",
    "seed": 0,
    "num_workers": 0,
    "train_batch_size": 1000,
    "sgd_minibatch_size": 128,
    "num_sgd_iter": 1,
    "_disable_preprocessor_api": True,
    "model": {"custom_model": "recurrent", "max_seq_len": 20},
}
PPOTrainer(config, TwoSensors).train()
