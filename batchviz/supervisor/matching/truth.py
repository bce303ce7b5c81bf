"""The env's log as a table with one row for each step of each env."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

SourceColumns = Mapping[str, Any]
"""One source's calls, as `EnvLog.to_columns` gives them."""

NONE = -1
"""The position of a step that the log does not have."""


@dataclass(frozen=True, eq=False)
class EnvSteps:
    """Steps in the order in which they were taken. A step's *position* is its row here.

    Observations, actions and rewards are (steps, numbers).

    Attributes:
        obs: What the action was chosen on. Of a dict, only its most varied part, `obs_path`.
        next_obs: What `step` returned. At an end, a vector env may have put the next start there.
        is_cut: Whether the trainer reset the env after this step although it had not ended.
        is_reset: Whether it is no step, but a vector env's reset after the step before.
        env: Which env took the step, numbered over all sources.
        tick: Which call it was, numbered over all sources.
    """

    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    is_cut: np.ndarray
    is_reset: np.ndarray
    env: np.ndarray
    tick: np.ndarray
    name: str = ""
    obs_path: str = ""
    has_images: bool = False

    def __len__(self) -> int:
        return len(self.env)

    @cached_property
    def done(self) -> np.ndarray:
        """(steps,) whether the env ended the episode."""
        return self.terminated | self.truncated

    @cached_property
    def is_end(self) -> np.ndarray:
        """(steps,) whether the episode terminated, and not at a time limit."""
        return self.terminated & ~self.truncated

    @cached_property
    def is_limit(self) -> np.ndarray:
        """(steps,) whether a time limit, the env's or the trainer's, ended the episode."""
        return self.truncated | self.is_cut

    @cached_property
    def is_last(self) -> np.ndarray:
        """(steps,) whether the env or the trainer ended the episode."""
        return self.done | self.is_cut

    @cached_property
    def by_env(self) -> np.ndarray:
        """The positions env by env, each env's oldest first."""
        return np.argsort(self.env, kind="stable")

    @cached_property
    def before(self) -> np.ndarray:
        """(steps,) the position of the same env's step before, also across episodes."""
        return self._neighbours(self.by_env[1:], self.by_env[:-1])

    @cached_property
    def after(self) -> np.ndarray:
        """(steps,) the position of the same env's next step."""
        return self._neighbours(self.by_env[:-1], self.by_env[1:])

    @cached_property
    def episode_start(self) -> np.ndarray:
        """(steps,) the position of the first step of each step's episode."""
        order = self.by_env
        is_first = (self.before[order] == NONE) | self.is_last[self.before[order]]
        starts = np.empty_like(order)
        starts[order] = order[np.maximum.accumulate(np.arange(len(order)) * is_first)]
        return starts

    def _neighbours(self, these: np.ndarray, those: np.ndarray) -> np.ndarray:
        neighbours = np.full(len(self), NONE)
        neighbours[these] = np.where(self.env[these] == self.env[those], those, NONE)
        return neighbours


def truths(sources: Sequence[SourceColumns]) -> list[EnvSteps]:
    """Return a table for each kind of env that the trainer stepped, the longest first."""
    kinds: dict[tuple[Any, ...], list[EnvSteps]] = {}
    paths: dict[tuple[str, ...], str] = {}
    for source in sources:
        if source["wrapper"] is None and has_steps(source):
            keys = tuple(source["observations"])
            if keys not in paths:
                paths[keys] = most_varied(source["observations"])
            table = table_of(source, paths[keys])
            kind = (table.name, table.obs.shape[1], table.action.shape[1])
            kinds.setdefault(kind, []).append(table)
    return sorted(map(_merged, kinds.values()), key=len, reverse=True)


def has_steps(source: SourceColumns) -> bool:
    """Return whether a source has a step after its first call, and numbers for all its parts."""
    parts = ("observations", "actions", "rewards", "terminated")
    if not source["is_step"][1:].any() or not all(source.get(part) for part in parts):
        return False
    calls, steps = len(source["is_step"]), source["is_step"].sum()
    lengths = {len(column) for part in parts[1:] for column in source[part].values()}
    return lengths == {steps} and {*map(len, source["observations"].values())} == {calls}


def most_varied(columns: Mapping[str, np.ndarray]) -> str:
    """Return the path of the column that changes most often, and of those the widest."""

    def variety(path: str) -> tuple[int, int]:
        rows = columns[path].reshape(len(columns[path]), -1)
        return int((rows[1:] != rows[:-1]).any(axis=1).sum()), rows.shape[1]

    return max(columns, key=variety)


def table_of(source: SourceColumns, obs_path: str) -> EnvSteps:
    """Return one source's steps, less any whose observation came before the log began."""
    is_step = source["is_step"]
    calls = np.flatnonzero(is_step)
    observations = source["observations"][obs_path].reshape(len(is_step), -1)
    actions, flags = _side_by_side(source["actions"]), _side_by_side(source["terminated"])
    envs = flags.shape[1]
    if observations.shape[1] % envs or actions.shape[1] % envs:
        envs = 1

    def by_step(values: np.ndarray) -> np.ndarray:
        return values[calls > 0].reshape((calls > 0).sum() * envs, -1).astype(float)

    is_done = np.asarray(by_step(flags).any(axis=1))
    truncated = np.zeros_like(is_done)
    if source["truncated"] and (limits := _side_by_side(source["truncated"])).size == flags.size:
        truncated[:] = by_step(limits).any(axis=1)
    rewards = _side_by_side(source["rewards"])
    if rewards.shape[1] % envs:  # One reward for a team of agents.
        rewards = np.repeat(rewards.sum(axis=1, keepdims=True), envs, axis=1)
    following = np.minimum(calls + 1, len(is_step) - 1)
    is_then_reset = by_step(np.repeat(~is_step[following, None], envs, axis=1))[:, 0] > 0
    next_obs = by_step(observations[calls])
    is_replaced = (by_step(observations[following]) != next_obs).any(axis=1)
    follows_end = np.roll((is_done | truncated) & ~is_then_reset, envs)
    follows_end[:envs] = False
    return EnvSteps(
        obs=by_step(observations[calls - 1]),
        action=by_step(actions),
        reward=by_step(rewards).sum(axis=1, keepdims=True),
        next_obs=next_obs,
        terminated=is_done & ~truncated if source["has_one_flag"] else is_done,
        truncated=truncated,
        is_cut=is_then_reset & is_replaced & ~is_done & ~truncated,
        is_reset=follows_end & source["resets_in_next_step"],
        env=np.arange(len(is_done)) % envs,
        tick=np.repeat(source["ticks"][calls[calls > 0]], envs),
        name=source["name"],
        obs_path=obs_path,
        has_images=bool(source["has_images"]),
    )


def _side_by_side(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return (steps, numbers) of all parts. Parts of one shape take turns, to stay with an env."""
    parts = [column.reshape(len(column), -1) for column in columns.values()]
    if len({part.shape for part in parts}) == 1 and not next(iter(columns)).startswith("["):
        return np.stack(parts, axis=-1).reshape(len(parts[0]), -1)
    return np.concatenate(parts, axis=1)


def _merged(tables: Sequence[EnvSteps]) -> EnvSteps:
    """Return the steps of several sources as one table."""
    firsts = np.cumsum([0, *(table.env.max() + 1 for table in tables[:-1])])
    tables = [
        replace(each, env=each.env + first) for each, first in zip(tables, firsts, strict=True)
    ]
    order = np.argsort(np.concatenate([table.tick for table in tables]), kind="stable")
    names = [field.name for field in fields(EnvSteps) if field.type is np.ndarray]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(table, name) for table in tables])[order] for name in names
    }
    return replace(tables[0], **arrays)
