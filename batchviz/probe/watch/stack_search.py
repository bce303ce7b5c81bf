"""Finding the train batch among the variables of a stack that has crashed or is stuck."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ..labels import Part
from ..snapshots import class_names
from ..trainers import cyclic_rule, rllib_rule
from ..variables import argument_names, may_hold_locals, read_variables
from .found import FoundBatch, Rank
from .known_calls import batch_of_known_call
from .plain_batches import array_rollout, attributes, has_columns, list_rollout, transitions

_BATCH_CLASSES = frozenset({"SampleBatch", "MultiAgentBatch", "TensorDictBase", "DataProto"})
_EPISODE_CLASSES = frozenset({"SingleAgentEpisode", "MultiAgentEpisode"})
_MINIBATCH_NAME = re.compile(r"mini_?batch|micro_?batch|^mb(_|$)|rollout_data|replay_data")
_LIBRARIES = frozenset({"ray", "torch", "stable_baselines3", "logging"})
# Far enough to reach `trainer.agent.memory.items` from the variable `trainer`.
_ATTRIBUTE_DEPTH = 3
# A search runs inside the script, so it must end soon however many objects there are.
_MAX_OBJECTS = 2000


def find_batch(
    frames: list[FrameType], running: bool = False, stuck: FrameType | None = None
) -> tuple[FoundBatch, FrameType] | None:
    """Return the best batch on a stack and the frame that holds it, or None if there is none.

    The best is that of the best `Rank`, then the largest, and then the outermost, because inner
    frames hold half-built pieces.

    Args:
        frames: The stack, outermost first.
        running: Whether the stack is still at work. Then a batch that is being filled is of no
            use, and outside the known calls only a call's arguments are looked at.
        stuck: A running frame that has long been innermost. All its variables are looked at.
    """
    finds = []
    seen: set[int] = set()
    for frame in frames:
        only_arguments = running and frame is not stuck
        if (only_arguments and not argument_names(frame)) or (running and may_hold_locals(frame)):
            continue
        variables = read_variables(frame)
        batches = list(_batches_in(frame, variables, only_arguments))
        if running:
            batches = [found for found in batches if found.part != Part.UNFINISHED]
        else:
            batches += _lists_under(variables, seen)
        finds += [(found, frame) for found in batches]
    return min(finds, key=lambda find: (find[0].rank, -_size(find[0])), default=None)


def _batches_in(
    frame: FrameType, variables: dict[str, Any], only_arguments: bool
) -> Iterator[FoundBatch]:
    """Yield every batch that is one of a frame's variables, or is made of several."""
    known = batch_of_known_call(frame, variables)
    if known:
        yield known
    if only_arguments:
        variables = {name: variables.get(name) for name in argument_names(frame)}
    else:
        with contextlib.suppress(Exception):
            rollout = array_rollout(variables)
            if rollout:
                yield FoundBatch(Rank.PIECE, rollout, Part.UNFINISHED, {})
    for name, value in variables.items():
        with contextlib.suppress(Exception):  # A value may be half built, or only look alike.
            found = _as_batch(name, value, frame)
            if found:
                yield found


def _as_batch(name: str, value: Any, frame: FrameType) -> FoundBatch | None:
    """Return the batch that a variable holds, or None if it holds none."""
    names = class_names(type(value))
    if "MiniBatchCyclicIterator" in names:
        size, batch = value._minibatch_size, value._batch
        rules = {key: cyclic_rule(each, size) for key, each in batch.policy_batches.items()}
        return FoundBatch(Rank.VARIABLE, batch, Part.BATCH, {"policies": rules})
    if "ShardBatchIterator" in names:
        rule = rllib_rule("shard", None, num_shards=value._num_shards)
        return FoundBatch(Rank.SLICER, value._batch, Part.BATCH, rule)
    if "RolloutBuffer" in names:
        return FoundBatch(Rank.VARIABLE, value, Part.BATCH if value.full else Part.UNFINISHED, {})
    if type(value) is list and value and class_names(type(value[0])) & _EPISODE_CLASSES:
        return FoundBatch(Rank.PIECE, value, Part.UNFINISHED, {})
    if not (names & _BATCH_CLASSES or has_columns(value)):
        return None
    if _MINIBATCH_NAME.search(name):
        return FoundBatch(Rank.PIECE, value, Part.MINIBATCH, {})
    if _is_inside(frame, "sample"):
        if name == "kwargs":  # RLlib's connectors are handed one step's results, among much else.
            return None
        return FoundBatch(Rank.PIECE, value, Part.UNFINISHED, {})
    return FoundBatch(Rank.VARIABLE, value, Part.BATCH, {})


def _lists_under(variables: dict[str, Any], seen: set[int]) -> Iterator[FoundBatch]:
    """Yield the steps that are kept in lists, in variables or in their objects' attributes.

    `seen` has the ids of the objects that have been looked into, and is added to.
    """
    namespaces = [(variables, 0)]
    for namespace, depth in namespaces:  # It grows as objects are found, nearest first.
        with contextlib.suppress(Exception):
            rollout = list_rollout(namespace)
            if rollout:
                yield FoundBatch(Rank.PIECE, rollout, Part.UNFINISHED, {})
        for name, value in namespace.items():
            with contextlib.suppress(Exception):
                rows = transitions(name, value)
                if rows:
                    yield FoundBatch(Rank.TRANSITIONS, rows, Part.TRANSITIONS, {})
                elif depth < _ATTRIBUTE_DEPTH and id(value) not in seen:
                    inner = {} if _is_library_object(value) else attributes(value)
                    if inner and len(seen) < _MAX_OBJECTS:
                        seen.add(id(value))
                        namespaces.append((inner, depth + 1))


def _is_library_object(value: Any) -> bool:
    """Return whether a value's class is of a library that keeps no steps in plain lists."""
    return str(type(value).__module__).partition(".")[0] in _LIBRARIES


def _size(found: FoundBatch) -> int:
    """Return a find's rows, or 0 for a known call's, among which size does not decide."""
    if found.rank is Rank.TRANSITIONS:
        return len(found.batch)
    if found.rank >= Rank.VARIABLE:
        with contextlib.suppress(Exception):
            return _most_rows(found.batch)
    return 0


def _most_rows(batch: Any) -> int:
    """Return the most rows in any column. `len()` of a half-built batch raises, or is wrong."""
    if hasattr(type(batch), "shape"):
        return int(batch.shape[0]) if batch.shape else 0
    batch = getattr(batch, "__dict__", {}).get("policy_batches") or batch
    if not isinstance(batch, dict):
        return 0
    rows = (len(part) if type(part) is list else _most_rows(part) for part in dict.values(batch))
    return max(rows, default=0)


def _is_inside(frame: FrameType | None, function: str) -> bool:
    """Return whether the frame, or one of its callers, is that of a function of this name."""
    while frame is not None and frame.f_code.co_name != function:
        frame = frame.f_back
    return frame is not None
