"""Finding every array and list of steps that the code on a stack can reach, and every network."""

from __future__ import annotations

import contextlib
import itertools
import re
import sys
import types
from collections.abc import Collection, Iterator
from numbers import Integral
from types import FrameType
from typing import Any, NamedTuple

from ..snapshots import class_names
from ..trainers import sb3_rollout
from ..variables import may_hold_locals, read_variables
from .arrays import MAX_FIELDS, as_array, columns_of, fields_of, is_array, is_list, step_to
from .places import is_library

# The search runs inside the script, so it must end soon however many objects there are.
_MAX_OBJECTS = 3000
# Far enough for `trainer.agents["red"].memory.storage["obs"]["camera"]`.
_MAX_DEPTH = 6
_MAX_KEYS = 300
# What is copied for one audit: about twice the env's log, as a buffer holds `obs` and `next_obs`.
MAX_BYTES = 64 * 2**20
# A shorter array is one step's, or a setting.
_MIN_ROWS = 4
# An attribute of this name says where a ring will write next.
_CURSOR = re.compile(
    r"(^|_)(ptr|pointer|pos|position|idx|index|cursor|cntr|head|top|write)$|^_?(i|n|count(er)?)$"
)
# A setting of this name lets an update stop before its first pass is over.
_KL_LIMIT = re.compile(r"(target|max)_?kl|kl_?(target|limit|stop|thresh|max)", re.IGNORECASE)
_CODE = (type, types.ModuleType, types.FunctionType, types.MethodType, types.BuiltinFunctionType)
# These hold no batch, or hold what an env has just returned.
_SKIPPED = frozenset(
    {"Env", "VectorEnv", "VecEnv", "ParallelEnv", "AECEnv", "Space", "Optimizer", "Distribution"}
    | {"Parameter", "Logger", "Thread", "SummaryWriter", "MetricsLogger", "AlgorithmConfig"}
)
_MODULE_INTERNALS = re.compile(r"_(parameters|modules|.*hooks.*)$")


class _Namespace(NamedTuple):
    """The variables of a frame, or the parts of an object, with the path that leads to them."""

    path: str
    values: dict[Any, Any]
    files: tuple[str, ...]  # Where the code that fills them is likely to be.
    depth: int


class Search:
    """One look at a stack.

    Attributes:
        columns: Copies of the arrays and lists. Each has its `name`, such as "agent.memory.state",
            the `owner` (a number) that it shares with its siblings, `files` and `values`.
            One that `is_live` has a gradient, and so is being computed now.
        networks: The outermost PyTorch modules, by name.
        weights: The tensors that can be trained and are kept outside modules, by name.
        may_stop_early: Whether there is a limit on the policy's divergence.
        settings: What an on-policy model of Stable-Baselines3 says of its batches.
    """

    def __init__(self, frame: FrameType | None, rows: int, image_sizes: Collection[int]) -> None:
        """Search a frame and its callers. Of a longer buffer, only the newest `rows` are taken."""
        self.columns: list[dict[str, Any]] = []
        self.networks: dict[str, Any] = {}
        self.weights: dict[str, Any] = {}
        self.settings: dict[str, Any] = {}
        self.may_stop_early = False
        self._rows = rows
        self._image_sizes = image_sizes
        self._bytes = 0
        self._seen: dict[int, Any] = {}
        self._namespaces = list(_namespaces_of(frame))
        # The list grows as objects are found, so each thing gets its shortest name.
        for owner, namespace in enumerate(self._namespaces):
            for key, value in namespace.values.items():
                name = namespace.path + step_to(key) if namespace.path else str(key)
                with contextlib.suppress(Exception):  # A value may be half built, or a proxy.
                    self._look_at(value, name, namespace, owner)
        self._seen.clear()
        self._namespaces.clear()

    def _look_at(self, value: Any, name: str, namespace: _Namespace, owner: int) -> None:
        names = class_names(type(value))
        if type(value) is float and _KL_LIMIT.search(name):
            self.may_stop_early = True
        if "Tensor" in names and value.requires_grad and value.is_leaf:
            self.weights[name] = value
        if "Module" in names and id(value) in self._seen and self._is_kept_twice(value, namespace):
            self.networks[name] = value
        if id(value) in self._seen or issubclass(type(value), _CODE) or names & _SKIPPED:
            return
        if "OnPolicyAlgorithm" in names:
            self.settings = sb3_rollout(value)[1]
        if "ndarray" in names and value.dtype.kind in "OV" and value.ndim == 1:
            self._seen[id(value)] = value
            self._add(name, self._record_columns(value, namespace), namespace, owner)
        elif is_array(value):
            self._seen[id(value)] = value
            is_live = getattr(value, "requires_grad", False)
            if value.ndim and not (is_live and (value.is_leaf or value.numel() > self._rows)):
                columns = self._array_columns(value.detach() if is_live else value, namespace)
                self._add(name, columns, namespace, owner, is_live)
        elif is_list(value) and len(value) >= _MIN_ROWS and self._holds_steps(value):
            self._seen[id(value)] = value
            self._add(name, self._list_columns(value, namespace), namespace, owner)
        if not is_array(value) and namespace.depth < _MAX_DEPTH:
            self._look_into(value, name, namespace)

    @staticmethod
    def _is_kept_twice(network: Any, namespace: _Namespace) -> bool:
        """Return whether one frame or object has two names for a network."""
        return sum(value is network for value in namespace.values.values()) > 1

    @staticmethod
    def _holds_steps(items: Any) -> bool:
        first = items[0]
        return class_names(type(first)).isdisjoint({"Module", *_SKIPPED}) and not callable(first)

    def _look_into(self, value: Any, name: str, outer: _Namespace) -> None:
        """Queue the parts of an object, a dict or a short list."""
        files = outer.files
        if is_list(value):
            parts = dict(enumerate(value)) if len(value) <= MAX_FIELDS else {}
        else:
            parts = fields_of(value)
            if not isinstance(value, (dict, tuple)):
                module = sys.modules.get(type(value).__module__)
                files = (getattr(module, "__file__", None) or "", *files)
        if "Module" in class_names(type(value)) and "_modules" in parts:
            self.networks[name] = value
            parts = {k: part for k, part in parts.items() if not _MODULE_INTERNALS.match(str(k))}
        if 0 < len(parts) <= _MAX_KEYS and len(self._namespaces) < _MAX_OBJECTS:
            self._seen[id(value)] = value
            self._namespaces.append(_Namespace(name, parts, files, outer.depth + 1))

    def _array_columns(self, array: Any, namespace: _Namespace) -> dict[str, Any]:
        spans = self._spans(len(array), namespace, default_end=self._rows)
        pieces = [array[start:stop] for start, stop in spans]
        if not self._image_sizes and sum(piece.nbytes for piece in pieces) > MAX_BYTES / 2:
            return {}
        arrays = [as_array(piece, self._image_sizes) for piece in pieces]
        column = sys.modules["numpy"].concatenate(arrays)
        return {"": column} if column.size >= _MIN_ROWS else {}

    def _record_columns(self, array: Any, namespace: _Namespace) -> dict[str, Any]:
        """Return the columns of a structured array, or of one of objects, as a sum tree keeps."""
        if array.dtype.names:
            fields = (
                (name, self._array_columns(array[name], namespace)) for name in array.dtype.names
            )
            return {step_to(name): column[""] for name, column in fields if column}
        spans = self._spans(len(array), namespace, default_end=self._rows)
        items = (item for start, stop in spans for item in array[start:stop])
        return columns_of(
            [None if type(item) is int else item for item in items], self._image_sizes
        )

    def _list_columns(self, items: Any, namespace: _Namespace) -> dict[str, Any]:
        items = list(items)
        while items and items[-1] is None:  # The free slots of a ring.
            items.pop()
        spans = self._spans(len(items), namespace, default_end=len(items))
        newest = [item for start, stop in spans for item in items[start:stop]]
        if is_list(newest[-1]) and len(newest[-1]) > MAX_FIELDS:  # Episodes.
            totals = itertools.accumulate(map(len, reversed(newest)))
            newest = newest[-1 - sum(total < self._rows for total in totals) :]
        return columns_of(newest, self._image_sizes)

    def _spans(self, length: int, namespace: _Namespace, default_end: int) -> list[tuple[int, int]]:
        """Return the (start, stop) of the newest rows of what may be a ring, oldest first."""
        if length <= self._rows:
            return [(0, length)]
        cursors = [
            int(value) % length
            for key, value in namespace.values.items()
            if namespace.path and isinstance(value, Integral) and not isinstance(value, bool)
            if _CURSOR.search(str(key))
        ]
        # Of several counters, a ring's own is the one that has come furthest.
        end = max(cursors, default=0) or default_end
        if end >= self._rows:
            return [(end - self._rows, end)]
        return [(length - self._rows + end, length), (0, end)]

    def _add(
        self,
        name: str,
        columns: dict[str, Any],
        namespace: _Namespace,
        owner: int,
        is_live: bool = False,
    ) -> None:
        for path, values in columns.items():
            if self._bytes + values.nbytes <= MAX_BYTES:
                self._bytes += values.nbytes
                column = {
                    "name": name + path,
                    "variable": name,
                    "values": values,
                    "is_live": is_live,
                }
                self.columns.append({**column, "owner": owner, "files": namespace.files})


def _namespaces_of(frame: FrameType | None) -> Iterator[_Namespace]:
    """Yield the variables of a frame's callers and of itself, and the script's global ones."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    main = sys.modules["__main__"]
    yield _Namespace("", dict(vars(main)), (getattr(main, "__file__", None) or "",), 0)
    for each in reversed(frames):
        file, module = each.f_code.co_filename, str(each.f_globals.get("__name__"))
        if module.startswith((__name__.partition(".")[0] + ".", "torch.", "runpy")):
            continue
        if not is_library(file) and each.f_globals is not vars(main):
            yield _Namespace("", dict(each.f_globals), (file,), 0)
        if each.f_code.co_name != "<module>" and not may_hold_locals(each):
            yield _Namespace("", read_variables(each), (file,), 0)
