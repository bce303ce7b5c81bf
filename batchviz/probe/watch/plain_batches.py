"""Recognising the batches of hand-written trainers: dicts, separate arrays, and lists."""

from __future__ import annotations

import collections
import re
import types
from typing import Any

from ..shape_spec import size_in_bytes
from ..snapshots import class_names, snapshot

_ARRAY_NAME = re.compile(
    r"(obs|observation|action|act|reward|rew|done|terminated|truncated|value|logprob|advantage"
    r"|return|seq_len|(completion|response)_(id|mask)|response|old_log_prob|loss_mask)s?"
)
# Among lists and the fields of a transition, `state` is an observation, not a network's state.
_OBSERVATIONS = frozenset({"obs", "observation", "observations", "state", "states"})
_REWARDS = frozenset({"rew", "reward", "rewards"})
_LIST_NAME = re.compile(
    rf"{_ARRAY_NAME.pattern}|(state|next_state|next_obs|next_observation|log_prob)s?"
)
_TRANSITIONS_NAME = re.compile(r"memory|buffer|replay|transition|trajector|experience|rollout")
# A dict with more keys is a table of something else, and slow to look through.
_MAX_KEYS = 100
# (s, a, r), up to (s, a, r, s2, terminated, truncated) with a log-probability and a value.
_TUPLE_LENGTHS = range(3, 9)
_CLASSIC_FIELDS = {
    5: ("state", "action", "reward", "next_state", "done"),
    6: ("state", "action", "reward", "next_state", "terminated", "truncated"),
}
# Of a longer list the newest are saved: these many take seconds to write, and as long to check.
MAX_TRANSITIONS = 100_000
MAX_TRANSITION_BYTES = 256 * 2**20
# A fault may be in any one transition, so the list is judged by most of a few.
_SAMPLES = 5


def has_columns(value: Any) -> bool:
    """Return whether this is a dict or named tuple with arrays under two of the usual names."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        value = dict(zip(value._fields, value))
    # A module's variables are a dict too, which `python -m` holds for the whole job.
    if not isinstance(value, dict) or dict.__contains__(value, "__builtins__"):
        return False
    return len(value) < _MAX_KEYS and len(_named_arrays(value)) >= 2


def array_rollout(variables: dict[str, Any]) -> dict[str, Any] | None:
    """Return the columns of a rollout that is kept in separate arrays, as CleanRL keeps it."""
    columns = _named_arrays(variables)
    rewards = columns.get("rewards")
    if rewards is None or len(rewards) <= 1:
        return None
    steps = tuple(rewards.shape)
    aligned = {name: c for name, c in columns.items() if tuple(c.shape[: len(steps)]) == steps}
    return aligned if "actions" in aligned and aligned.keys() & {"obs", "observations"} else None


def list_rollout(variables: dict[str, Any]) -> dict[str, Any] | None:
    """Return the columns of a rollout that is kept in separate lists, one item a step.

    A crash may fall between the appends of one step, so lists that are one item longer than
    the shortest lose that item. Lists of a quite different length are something else.
    """
    lists = {
        name: value
        for name, value in variables.items()
        if type(value) is list and isinstance(name, str) and _LIST_NAME.fullmatch(name)
    }
    steps = len(lists.get("rewards", ()))
    aligned = {name: items for name, items in lists.items() if abs(len(items) - steps) <= 1}
    if steps <= 1 or not aligned.keys() & _OBSERVATIONS:
        return None
    shortest = min(map(len, aligned.values()))
    return {name: items[:shortest] for name, items in aligned.items()}


def transitions(name: str, value: Any) -> list[Any] | None:
    """Return the newest items of a list or deque of transitions, or None for any other value.

    A transition is a dict, named tuple or object with usual field names; or a plain tuple that
    looks like (s, a, r, s2, done), which is given those names; or any short tuple, if `name` is
    that of a replay buffer.
    """
    if not issubclass(type(value), (list, collections.deque)) or len(value) < 2:
        return None
    samples = [value[(len(value) - 1) * n // (_SAMPLES - 1)] for n in range(_SAMPLES)]
    is_classic = _most(map(_is_classic_tuple, samples))
    is_buffer = _TRANSITIONS_NAME.search(name.lower()) and _most(map(_is_short_tuple, samples))
    if not (is_classic or is_buffer or _most(map(_has_step_fields, samples))):
        return None
    affordable = MAX_TRANSITION_BYTES // size_in_bytes(snapshot(samples[-1], copy=False))
    rows = list(value)[-max(2, min(MAX_TRANSITIONS, affordable)) :]
    rows = [row for row in rows if row is not None]  # The free slots of a ring.
    if not is_classic:
        return rows
    fields = _CLASSIC_FIELDS[len(next(filter(_is_classic_tuple, samples)))]
    return [_named(row, fields) for row in rows]


def attributes(value: Any) -> dict[str, Any]:
    """Return a copy of an object's `__dict__`, running none of its code. Empty if it has none."""
    cls: type = type(value)
    if not cls.__dictoffset__ or issubclass(cls, (type, types.ModuleType, types.FunctionType)):
        return {}
    return dict(object.__getattribute__(value, "__dict__"))


def _named_arrays(values: dict[Any, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in dict.items(values)
        if isinstance(name, str) and _ARRAY_NAME.fullmatch(name)
        if hasattr(type(value), "ndim") and value.ndim
    }


def _named(row: Any, fields: tuple[str, ...]) -> Any:
    """Return a tuple as a dict. Items past the last field keep their position as their key."""
    if not _is_short_tuple(row):
        return row
    return dict(zip((*fields, *range(len(fields), len(row))), row))


def _most(answers: Any) -> bool:
    return bool(2 * sum(answers) > _SAMPLES)


def _is_short_tuple(item: Any) -> bool:
    return type(item) in (tuple, list) and len(item) in _TUPLE_LENGTHS


def _is_classic_tuple(item: Any) -> bool:
    """Return whether an item is (s, a, r, s2, done), or the same with two flags."""
    if not _is_short_tuple(item) or len(item) not in _CLASSIC_FIELDS:
        return False
    state, _, reward, next_state, *flags = item
    are_flags = all(class_names(type(flag)) & {"bool", "bool_"} for flag in flags)
    is_reward = bool(class_names(type(reward)) & {"int", "float", "number"})
    return are_flags and is_reward and type(state) is type(next_state)


def _has_step_fields(item: Any) -> bool:
    """Return whether an item has fields for an observation and a reward, unlike a log's entry."""
    if isinstance(item, tuple):
        names = getattr(item, "_fields", ())
    else:
        names = item if type(item) is dict else attributes(item)
    return not _OBSERVATIONS.isdisjoint(names) and not _REWARDS.isdisjoint(names)
