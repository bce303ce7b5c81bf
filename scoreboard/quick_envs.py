"""Two Gymnasium envs that a stock trainer learns in seconds: one of pixels, one continuous."""

from typing import Any

import gymnasium
import numpy as np

Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]
CELLS, PIXELS = 6, 6


class Catch(gymnasium.Env):
    """Move a paddle under a falling ball. Every episode is five steps long."""

    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, as_floats: bool = False) -> None:
        self.white = np.float32(1) if as_floats else np.uint8(255)
        shape = (CELLS * PIXELS, CELLS * PIXELS, 1)
        self.observation_space = gymnasium.spaces.Box(0, self.white, shape, type(self.white))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.height, (self.ball, self.paddle) = 0, self.np_random.integers(CELLS, size=2)
        return self._picture(), {}

    def step(self, action: int) -> Step:
        self.paddle = np.clip(self.paddle + action - 1, 0, CELLS - 1)
        self.height += 1
        has_landed = self.height == CELLS - 1
        reward = float(has_landed and self.ball == self.paddle)
        return self._picture(), reward, has_landed, False, {}

    def _picture(self) -> np.ndarray:
        cells = np.zeros((CELLS, CELLS, 1), self.white.dtype)
        cells[self.height, self.ball] = cells[-1, self.paddle] = self.white
        return cells.repeat(PIXELS, axis=0).repeat(PIXELS, axis=1)


class Reach(gymnasium.Env):
    """Steer a point to the middle of a square, and keep it there until the time limit."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,), np.float32)
    action_space = gymnasium.spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.point = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.point, {}

    def step(self, action: np.ndarray) -> Step:
        self.point = np.clip(self.point + 0.2 * action, -1, 1).astype(np.float32)
        return self.point, -float(np.linalg.norm(self.point)), False, False, {}


def register() -> None:
    """Makes them known as `Catch-v0` and `Reach-v0`."""
    if "Catch-v0" not in gymnasium.registry:
        gymnasium.register("Catch-v0", Catch)
        gymnasium.register("Reach-v0", Reach, max_episode_steps=25)
