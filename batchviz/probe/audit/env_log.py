"""The ground truth: what each environment was given and what it returned, for its latest calls."""

from __future__ import annotations

import collections
import sys
from typing import Any

from ..shape_spec import size_in_bytes
from ..snapshots import number_types, snapshot
from .arrays import as_array, columns_of, is_array

# Several of the longest usual rollouts of one env, or a replay buffer's warm-up.
MAX_CALLS = 20_000
# One rollout of 4,096 envs with 60 numbers an observation.
MAX_BYTES = 32 * 2**20
# However large the observations, it takes a few calls to tell a late one from a timely one.
MIN_CALLS = 16
# An observation with more numbers is kept as their sum: see `arrays.as_array`.
IMAGE_SIZE = 2048
# Python's own cost for a call's tuple and its five arrays.
_CALL_BYTES = 700


class Source:
    """An environment, a wrapper or one agent, as the log knows it. It holds no live object.

    Attributes:
        envs: How many envs it steps at once.
        wrapper: The source from whose `step` it is called; None if the trainer calls it.
        place: For a wrapper of the script's own, the file and line of its class's code.
        has_images: Whether its observations hold an image; None until one has been seen.
        has_one_flag: Whether `step` returns `done`, in place of `terminated` and `truncated`.
        resets_in_next_step: Whether the step after an episode's end only resets, as in a vector
            env of Gymnasium 1.x.
    """

    def __init__(self, name: str, envs: int, place: tuple[str, int] | None = None) -> None:
        self.name = name
        self.envs = envs
        self.place = place
        self.wrapper: Source | None = None
        self.has_images: bool | None = None
        self.has_one_flag = False
        self.resets_in_next_step = False


class EnvLog:
    """The latest resets and steps of all environments of a process, in the order of their return.

    Attributes:
        is_on: Whether calls are to be added. It is off during most of a long job.
        image_sizes: How many numbers each kind of image in the observations has.
    """

    def __init__(self) -> None:
        self.is_on = True
        self.image_sizes: set[int] = set()
        # A reset is (source, observation). A step goes on with the action, reward and flags.
        self._calls: collections.deque[tuple[Any, ...]] = collections.deque(maxlen=MAX_CALLS)
        self._ndarray: Any = None
        self._numbers = number_types()
        self._before_updates: collections.deque[Any] = collections.deque([None], maxlen=2)

    def note_update(self) -> None:
        """Note that an update begins after the latest call."""
        self._before_updates.append(self._calls[-1] if self._calls else None)

    def fresh_from(self) -> int:
        """Return the tick of the first call after the update before the latest."""
        last = self._before_updates[0]
        return next((tick for tick, call in enumerate(list(self._calls), 1) if call is last), 0)

    def switch(self, is_on: bool) -> None:
        """Turn the log on or off. Off, it forgets everything, so that it never has a gap."""
        self.is_on = is_on
        if not is_on:
            self._calls.clear()

    def copy(self, value: Any) -> Any:
        """Return a copy of a value, since environments and trainers reuse their arrays."""
        kind = type(value)
        if kind is self._ndarray:
            return value.copy()
        return value if kind in self._numbers else snapshot(value)

    def add_reset(self, source: Source, observation: Any) -> None:
        """Add the first observation of an episode."""
        observation = self._observation(source, observation)
        self._calls.append((source, observation))

    def add_step(self, source: Source, action: Any, result: Any) -> None:
        """Add what `step` returned, with a copy of the action from before the call."""
        copy = self.copy
        if source.has_images is False:
            observation = copy(result[0])
        else:
            observation = self._observation(source, result[0])
        if len(result) == 5:
            truncated = copy(result[3])
        else:
            source.has_one_flag, truncated = True, _time_limits(result[3])
        self._calls.append(
            (source, observation, action, copy(result[1]), copy(result[2]), truncated)
        )

    def _observation(self, source: Source, observation: Any) -> Any:
        """Return a copy of an observation, with each image as its sum."""
        if source.has_images is None:
            self._measure(source, snapshot(observation, copy=False))
        if not source.has_images:
            return self.copy(observation)
        return self._summed(snapshot(observation, copy=False))

    def _measure(self, source: Source, observation: Any) -> None:
        """Note a new source's images, and shorten the log if its calls are large."""
        self._ndarray = getattr(sys.modules.get("numpy"), "ndarray", None)
        self._numbers = number_types()
        sizes = {leaf.size // source.envs for leaf in _leaves(observation)}
        images = {size for size in sizes if size > IMAGE_SIZE}
        self.image_sizes |= images
        source.has_images = bool(images)
        size = _CALL_BYTES + size_in_bytes(self._summed(observation))
        # Fewer images, too, since the trainer's copies of them must all be summed for an audit.
        size += size_in_bytes(observation) // 8 if images else 0
        affordable = max(MIN_CALLS, MAX_BYTES // size)
        if affordable < (self._calls.maxlen or 0):
            self._calls = collections.deque(self._calls, affordable)

    def _summed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._summed(part) for key, part in value.items()}
        if isinstance(value, tuple):
            return tuple(map(self._summed, value))
        if is_array(value) and value.dtype.kind in "biuf":
            return as_array(value, self.image_sizes).copy()
        return value

    def steps(self) -> int:
        """Return how many steps of single envs the log holds of what the trainer calls."""
        sources = (call[0] for call in list(self._calls) if len(call) > 2)
        return sum(source.envs for source in sources if source.wrapper is None)

    def to_columns(self) -> list[dict[str, Any]]:
        """Return each source's calls as arrays.

        `ticks` numbers the calls of all sources together. `observations` has a row for each call,
        and the other columns a row for each call that `is_step`. Columns are by path, as
        `arrays.columns_of` gives them.
        """
        calls = list(self._calls)
        ticks: dict[Source, list[int]] = {}
        for tick, call in enumerate(calls):
            ticks.setdefault(call[0], []).append(tick)
        numbers = {source: number for number, source in enumerate(ticks)}
        numpy = sys.modules["numpy"]
        sources = []
        for source, own in ticks.items():
            steps = [calls[tick] for tick in own if len(calls[tick]) > 2]
            names = ("actions", "rewards", "terminated", "truncated")
            sources.append(
                {
                    "name": source.name,
                    "place": source.place,
                    "wrapper": source.wrapper and numbers.get(source.wrapper, -1),
                    "has_images": source.has_images,
                    "has_one_flag": source.has_one_flag,
                    "resets_in_next_step": source.resets_in_next_step,
                    "ticks": numpy.array(own),
                    "is_step": numpy.array([len(calls[tick]) > 2 for tick in own]),
                    "observations": _columns([calls[tick][1] for tick in own]),
                    **{name: _columns(cells) for name, cells in zip(names, list(zip(*steps))[2:])},
                }
            )
        return sources


def _columns(cells: Any) -> dict[str, Any]:
    """Return `columns_of(cells)`, at once if they are plain arrays of one shape."""
    numpy = sys.modules["numpy"]
    if set(map(type, cells)) == {numpy.ndarray} and len({cell.shape for cell in cells}) == 1:
        column = numpy.array(cells)
        return {"": column} if column.dtype.kind in "biuf" else {}
    return columns_of(cells)


def _leaves(value: Any) -> list[Any]:
    """Return the arrays in a snapshot."""
    if isinstance(value, (dict, tuple)):
        parts = value.values() if isinstance(value, dict) else value
        return [leaf for part in parts for leaf in _leaves(part)]
    return [value] if is_array(value) else []


def _time_limits(info: Any) -> Any:
    """Return which `done` is a truncation, as old gym and Stable-Baselines3 say it in `info`."""
    if isinstance(info, dict):
        return snapshot(info.get("TimeLimit.truncated", False))
    if isinstance(info, (list, tuple)):
        return [bool(each and each.get("TimeLimit.truncated")) for each in info]
    return False
