"""Each library's own cutter, on a rollout whose observations are the numbers of its rows.

Row `env * steps + t` observes that number plus 1, so that a 0 is padding. `cut` gives the library's
minibatches, `read` one of them as `Plan.to_rows` spells it, and `draw` the random choice that some
minibatches show. The speed benchmark uses these too.
"""

from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from rsl_rl.storage import RolloutStorage
from sb3_contrib.common.recurrent.buffers import RecurrentRolloutBuffer
from skrl.memories.torch import RandomMemory
from stable_baselines3.common.buffers import RolloutBuffer
from tensordict import TensorDict
from tianshou.data import Batch
from torchrl.data import LazyTensorStorage, SliceSampler, TensorDictReplayBuffer

BOX = spaces.Box(-np.inf, np.inf, (1,))


class Case(NamedTuple):
    steps: int
    envs: int
    ends: list

    @property
    def rows(self):
        return self.steps * self.envs

    @property
    def numbers(self):
        """(steps, envs, 1)"""
        return (
            np.arange(1, self.rows + 1, dtype=np.float32)
            .reshape(self.envs, -1, 1)
            .swapaxes(0, 1)
            .copy()
        )

    @property
    def dones(self):
        """(steps, envs, 1)"""
        dones = np.zeros((self.steps, self.envs, 1), bool)
        dones[tuple(np.array(self.ends, int).reshape(-1, 2).T)] = True
        return dones


def spelled(numbers, seq_lens=None):
    rows = [int(number) - 1 for number in np.asarray(numbers).ravel()]
    return {
        "rows": rows,
        "seq_lens": None if seq_lens is None else np.asarray(seq_lens, int).tolist(),
    }


class Cutter:
    def __init__(self, case):
        self.case = case

    def draw(self, slices):
        return [row for part in slices for row in part["rows"]]

    def draw_in_time_order(self, slices):
        rows = np.array(Cutter.draw(self, slices), int)[: self.case.rows]
        return rows % self.case.steps * self.case.envs + rows // self.case.steps


class SB3(Cutter):
    def __init__(self, case):
        super().__init__(case)
        self.buffer = self.empty_buffer()
        self.buffer.observations[:] = case.numbers
        self.buffer.episode_starts[1:] = case.dones[:-1, :, 0]
        self.buffer.full = True

    def empty_buffer(self):
        return RolloutBuffer(self.case.steps, BOX, BOX, "cpu", n_envs=self.case.envs)

    def cut(self, batch_size):
        return self.buffer.get(batch_size)

    def read(self, minibatch):
        return spelled(minibatch.observations)


class RecurrentSB3(SB3):
    def empty_buffer(self):
        steps, envs, _ = self.case
        return RecurrentRolloutBuffer(steps, BOX, BOX, (steps, 1, envs, 1), "cpu", n_envs=envs)

    def read(self, minibatch):
        sequences = minibatch.lstm_states.pi[0].shape[1]
        return spelled(minibatch.observations, minibatch.mask.reshape(sequences, -1).sum(1))

    def draw(self, slices):
        return slices[0]["rows"][0]


class RslRl(Cutter):
    draw = Cutter.draw_in_time_order

    def __init__(self, case):
        super().__init__(case)
        obs = TensorDict({"policy": torch.zeros(case.envs, 1)}, batch_size=[case.envs])
        self.storage = RolloutStorage("rl", case.envs, case.steps, obs, [1])
        self.storage.observations["policy"][:] = torch.tensor(case.numbers)
        self.storage.dones[:] = torch.tensor(case.dones)
        self.storage.distribution_params = ()

    def cut(self, **params):
        return self.storage.mini_batch_generator(**params)

    def read(self, minibatch):
        return spelled(minibatch.observations["policy"])


class RecurrentRslRl(RslRl):
    def cut(self, **params):
        return self.storage.recurrent_mini_batch_generator(**params)

    def read(self, minibatch):
        return spelled(minibatch.observations["policy"].transpose(0, 1), minibatch.masks.sum(0))

    def draw(self, slices):
        return None


class Tianshou(Cutter):
    def __init__(self, case):
        super().__init__(case)
        self.batch = Batch(obs=np.arange(1, case.rows + 1))

    def cut(self, **params):
        return self.batch.split(**params)

    def read(self, minibatch):
        return spelled(minibatch.obs)


class TorchRL(Cutter):
    def __init__(self, case):
        super().__init__(case)
        numbers, dones = (torch.tensor(each).transpose(0, 1) for each in (case.numbers, case.dones))
        following = {"done": dones, "reward": torch.zeros_like(numbers)}
        self.steps = TensorDict(
            {"observation": numbers, "next": following}, [case.envs, case.steps]
        )
        self.buffers = {}

    def buffer(self, batch_size, ndim, **params):
        # A slot to spare in each env, so that the buffer has not wrapped round.
        storage = LazyTensorStorage(self.case.rows + self.case.envs, ndim=ndim)
        sampler = SliceSampler(end_key=("next", "done"), **params)
        buffer = TensorDictReplayBuffer(storage=storage, sampler=sampler, batch_size=batch_size)
        buffer.extend(self.steps)
        return buffer

    def cut(self, **params):
        key = tuple(params.items())
        if key not in self.buffers:
            self.buffers[key] = self.buffer(**params)
        return [self.buffers[key].sample()]

    def read(self, minibatch):
        stops = minibatch["next", "truncated"].ravel().nonzero().ravel() + 1
        return spelled(minibatch["observation"], np.diff(stops, prepend=0))

    def draw(self, slices):
        (sample,) = slices
        return np.array(sample["rows"])[np.cumsum([0, *sample["seq_lens"][:-1]])]


class Skrl(Cutter):
    # What its PPO asks the memory for.
    NAMES = ("observations", "actions", "log_prob", "values", "returns", "advantages")

    def __init__(self, case):
        super().__init__(case)
        self.memory = RandomMemory(memory_size=case.steps, num_envs=case.envs, device="cpu")
        for name in self.NAMES:
            self.memory.create_tensor(name=name, size=1, dtype=torch.float32)
        self.memory.tensors["observations"][:] = torch.tensor(case.numbers)
        self.memory.filled = True

    def cut(self, **params):
        return self.memory.sample_all(self.NAMES, **params)

    def read(self, minibatch):
        return spelled(minibatch[0])

    def draw(self, slices):
        return None


class ShuffledSkrl(Skrl):
    draw = Cutter.draw_in_time_order

    def cut(self, **params):
        return self.memory.sample(self.NAMES, batch_size=self.case.rows, **params)


CUTTERS = {
    "sb3.rollout": SB3,
    "sb3.recurrent": RecurrentSB3,
    "rsl_rl.minibatches": RslRl,
    "rsl_rl.recurrent": RecurrentRslRl,
    "tianshou.split": Tianshou,
    "torchrl.slices": TorchRL,
    "skrl.minibatches": Skrl,
    "skrl.shuffled": ShuffledSkrl,
}
