"""Draws healthy experience: an env, a flag convention, the stored quantities and their names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scoreboard.draw import Draw
from scoreboard.envs import ALL_ENVS, Env, Pendulum, Shape
from scoreboard.names import NAMED, UNNAMED, draw_names
from scoreboard.rollout import collect, gae
from scoreboard.table import Table, joined

# What a trainer stores, in the orders that are habits. "flags" stands for the convention's columns.
OFF_POLICY = (
    "obs action reward next_obs flags",
    "obs action reward next_obs flags",
    "obs action reward flags next_obs",
)
ON_POLICY = (
    "obs action reward flags log_prob value",
    "obs action reward flags value log_prob advantage return",
    "obs action reward flags log_prob value advantage return",
    "obs action reward next_obs flags log_prob value advantage",
)
DEMONSTRATION = ("obs action reward flags",)
ANY_TRAINER = (*OFF_POLICY, *ON_POLICY, *DEMONSTRATION)

# The quantities that each convention stores.
CONVENTIONS = {
    "last step": ("done",),
    "first step": ("start",),
    "first step, called done": ("previous_done",),
    "1 - done": ("not_done",),
    "discount": ("discount",),
    "terminated and truncated": ("terminated", "truncated"),
    "time limits unflagged": ("done",),
}
# Only these have a time limit. Under the others it would pass for a termination, which is a fault.
TIMED = ("terminated and truncated", "time limits unflagged")
BOTH_FLAGS = ("terminated and truncated",)
END_FLAGS = ("last step", *TIMED)
# Enough steps for the envs' episodes to fall out of step with each other.
WARM_UP_STEPS = 25


@dataclass(frozen=True)
class Trainer:
    """The options that a family leaves open. One of each is drawn for a case."""

    stores: Sequence[str] = ANY_TRAINER
    styles: Sequence[str] = (*NAMED, *UNNAMED)
    conventions: Sequence[str] = ("last step", *CONVENTIONS)
    envs: Sequence[type[Env]] = ALL_ENVS
    flag_dtypes: Sequence[Any] = (np.bool_, np.bool_, np.float32, np.uint8)

    def grid(self, draw: Draw, steps: int, *shape: int) -> Table:
        """A rollout of shape (steps, envs) or (steps, envs, agents)."""
        skip = draw.choice("steps before", (0, WARM_UP_STEPS))
        return self._table(draw, shape, steps, skip)

    def stream(self, draw: Draw, rows: int) -> Table:
        """Consecutive steps of one env."""
        return self._table(draw, (1,), rows, skip=0)[:, 0]

    def episodes(self, draw: Draw, count: int) -> Table:
        """Whole episodes, one after another, in a flat table."""
        grid = self._table(draw, (count,), steps=None, skip=0)
        lengths = grid.columns["end"].argmax(axis=0) + 1
        table = joined([grid[:length, env] for env, length in enumerate(lengths)], np.concatenate)
        previous_done = np.concatenate([[0], table.columns["end"][:-1]])
        dtype = table.columns["previous_done"].dtype
        return table.with_columns({"previous_done": previous_done.astype(dtype)})

    def _table(self, draw: Draw, shape: Shape, steps: int | None, skip: int) -> Table:
        stored, convention, env = self._setup(draw)
        columns = collect(env(draw.rng), shape, steps, convention in TIMED, skip)
        gamma = draw.choice("gamma", (0.99, 0.99, 0.9, 0.997))
        lam = draw.choice("lambda", (0.95, 0.95, 0.8, 1.0))
        advantage = gae(columns, gamma, lam)
        columns["return"] = advantage + columns["value"]
        columns["priority"] = abs(advantage) + np.float32(1e-3)
        if draw.chance("normalised advantages", 0.3) and advantage.std() > 0:
            advantage = (advantage - advantage.mean()) / advantage.std()
        columns["advantage"] = advantage
        columns |= self._flags(draw, columns, gamma)
        quantities = stored.replace("flags", " ".join(CONVENTIONS[convention])).split()
        names = draw_names(draw, draw.choice("names", self.styles), quantities)
        return Table(columns, names, gamma, lam)

    def _setup(self, draw: Draw) -> tuple[str, str, type[Env]]:
        """What is stored, the flag convention and the env, such that they go together."""
        stored = draw.choice("stores", self.stores)
        convention = draw.choice(
            "flags", [each for each in self.conventions if _fits(each, stored)]
        )
        envs = [env for env in self.envs if convention in TIMED or env is not Pendulum]
        return stored, convention, draw.choice("env", envs)

    def _flags(self, draw: Draw, columns: dict[str, Any], gamma: float) -> dict[str, np.ndarray]:
        """The flag columns of every convention."""
        dtype = draw.choice("flag dtype", self.flag_dtypes)
        goes_on = (~columns["terminated"]).astype(np.float32)
        flags = ("terminated", "truncated", "start", "previous_done")
        return {flag: columns[flag].astype(dtype) for flag in flags} | {
            "done": columns["terminated"].astype(dtype),
            "not_done": goes_on,
            "discount": goes_on * draw.choice("discount", (1.0, gamma)),
        }


def _fits(convention: str, stored: str) -> bool:
    """Whether a correct trainer that stores these quantities may flag ends in this way."""
    if convention.startswith("first step"):
        # Beside `next_obs`, this is the fault "flags one row late".
        return "next_obs" not in stored
    if convention == "time limits unflagged":
        # Only `next_obs` shows such a reset, and advantages would run on across it.
        return "next_obs" in stored and "value" not in stored
    return True
