"""Ray 1.3: the DQN replay buffer cuts sequences of 2 steps into slices of 1."""

import numpy as np
from ray.rllib.execution.replay_buffer import LocalReplayBuffer
from ray.rllib.policy.sample_batch import SampleBatch

columns = {
    "obs": np.arange(16.0).reshape(8, 2),
    "actions": np.zeros(8, int),
    "rewards": np.ones(8),
    "state_in_0": np.zeros((4, 3)),
}
LocalReplayBuffer().add_batch(SampleBatch(columns, _seq_lens=[2, 2, 2, 2], _dont_check_lens=True))
