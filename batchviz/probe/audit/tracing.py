"""Following an update's PyTorch operations, to learn what each loss was made of.

Every traced tensor has *origins*: the tensors of data that it was computed from, and the *events*
on the way, such as a broadcast or a ratio. An operation's result has the origins of its inputs. So
those of a loss are its minibatch, and whatever happened to it, with or without a gradient.
"""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import Callable, Collection
from typing import Any

from . import operations as ops
from .arrays import as_array
from .places import Place, caller

# Numbers in one tensor of data, and in all of them, beyond which no copy is kept.
_MAX_TENSOR_SIZE = 2**19
_MAX_TOTAL_SIZE = 2**22
# A loop over time would make the origins grow with each step. Past this many, they are not data.
_MAX_ORIGINS = 300
KINDS = ("data", "broadcast", "ratio", "target", "pick", "action", "value")
"""The kinds of `Origin`."""


class Origin:
    """Something that a loss may be made of. `facts` is all that an audit says of it."""

    _numbers = itertools.count()

    def __init__(self, kind: str, place: Place, **facts: Any) -> None:
        self.kind = kind
        self.number = next(self._numbers)
        self.facts = {"place": place, "number": self.number, **facts}


class _Mark:
    """What is known of one live tensor.

    Attributes:
        is_data: Whether it was only picked and reshaped, and has yet to be used.
        place: Where it was picked.
        made_by: The last operation on it that was more than a reshape.
        difference: If it is new log-probabilities less old ones or the reverse, those two, and
            whether it is the reverse.
        widened: If it was just given a second axis, where that was.
    """

    __slots__ = ("difference", "is_data", "made_by", "origins", "place", "tensor", "widened")

    def __init__(self, tensor: Any, origins: frozenset[Origin], is_data: bool = False) -> None:
        self.tensor = weakref.ref(tensor)
        self.origins = origins
        self.is_data = is_data
        self.place: Place | None = None
        self.made_by = ""
        self.difference: tuple[Any, Any, bool] | None = None
        self.widened: Place | None = None


class Trace:
    """Is shown each operation after it has run, and changes none.

    Attributes:
        operations: How many it has been shown.
        wants_ratio: Whether ratios of probabilities are still of interest.
    """

    def __init__(
        self, torch: Any, image_sizes: Collection[int], reaches_optimized: Callable[[Any], bool]
    ) -> None:
        self._reaches_optimized = reaches_optimized
        self.operations = 0
        self.wants_ratio = True
        self._torch = torch
        self._image_sizes = image_sizes
        self._marks: dict[int, _Mark] = {}
        self._size = 0
        self._has_seen_half = False

    def origins(self, tensor: Any) -> frozenset[Origin]:
        """Return what a tensor was computed from."""
        mark = self._mark(tensor)
        return mark.origins if mark else frozenset()

    def forget_data(self) -> None:
        """Forget the data that has been used so far, which was only used to act."""
        if self._size:
            self._size = 0
            self._marks = {key: mark for key, mark in self._marks.items() if _events(mark.origins)}

    def observe(self, function: Any, args: Any, result: Any) -> None:
        """Give the result of an operation its origins."""
        self.operations += 1
        tensor_type = self._torch.Tensor
        name = getattr(function, "__name__", "").strip("_")
        if name == "setitem":
            self._write(args[0], args[2])
            return
        outputs = self._tensors_in((result,))
        if not outputs:
            return
        inputs = self._tensors_in(args)
        if name in ops.RESHAPES or (name == "getitem" and ops.adds_axis(args[1])):
            if args and isinstance(args[0], tensor_type):
                self._reshape(args[0], outputs[0])
            else:
                self._pick([], outputs)
        elif not outputs[0].requires_grad and ops.picks_rows(name, inputs):
            self._pick(inputs, outputs)
        else:
            self._compute(name, args, inputs, outputs)

    def _tensors_in(self, values: Any) -> list[Any]:
        tensors = []
        for value in values:
            if isinstance(value, self._torch.Tensor):
                tensors.append(value)
            elif isinstance(value, (tuple, list)):
                tensors += self._tensors_in(value)
        return tensors

    def _mark(self, tensor: Any) -> _Mark | None:
        mark = self._marks.get(id(tensor))
        return mark if mark and mark.tensor() is tensor else None

    def _write(self, target: Any, value: Any) -> None:
        events = _events(self.origins(value)) | _events(self.origins(target))
        self._marks[id(target)] = _Mark(target, events, is_data=True)

    def _reshape(self, source: Any, output: Any) -> None:
        if output is source:
            return
        before = self._mark(source) or _Mark(source, frozenset(), is_data=True)
        mark = self._marks[id(output)] = _Mark(output, before.origins, before.is_data)
        mark.place, mark.made_by, mark.difference = before.place, before.made_by, before.difference
        if mark.is_data and mark.place is None:
            mark.place = caller()
        if source.ndim == 1 and output.ndim == 2:
            mark.widened = caller()

    def _pick(self, inputs: list[Any], outputs: list[Any]) -> None:
        """Mark rows that were taken from larger tensors, or put together, as new data."""
        events = _events(frozenset().union(*map(self.origins, inputs)))
        place = caller()
        for output in outputs:
            mark = self._marks[id(output)] = _Mark(output, events, is_data=True)
            mark.place = place

    def _compute(self, name: str, args: Any, inputs: list[Any], outputs: list[Any]) -> None:
        origins: frozenset[Origin] = frozenset()
        for tensor in inputs:
            more = self._use(tensor)
            origins = origins | more if origins else more
        if len(origins) > _MAX_ORIGINS:
            origins = _events(origins)
        if name in ops.ELEMENTWISE and len(inputs) > 1:
            origins = origins.union(self._broadcasts(inputs))
        if name == "broadcast_tensors" and ops.is_column_of_choices(inputs):
            facts = {"rows": len(inputs[0]), "is_parameter": False, "is_widened_here": False}
            origins |= {Origin("broadcast", caller(), column=None, vector=None, **facts)}
        if name == "linear" and outputs[0].element_size() < 4:  # As under `autocast`.
            self._has_seen_half = True
        if outputs[0].requires_grad:
            origins = origins.union(self._loss_events(name, args, inputs, outputs[0], origins))
        difference = None
        if self.wants_ratio and inputs and outputs[0].requires_grad:
            origins = origins.union(self._ratios(name, inputs))
            difference = self._difference(name, inputs)
        for output in outputs:
            mark = self._marks[id(output)] = _Mark(output, origins)
            mark.made_by, mark.difference = name, difference

    def _use(self, tensor: Any) -> frozenset[Origin]:
        """Return the origins of an input. Data becomes an origin when it is first used."""
        mark = self._mark(tensor)
        if mark and not mark.is_data:
            return mark.origins
        if tensor.requires_grad or not tensor.ndim or isinstance(tensor, self._torch.nn.Parameter):
            return mark.origins if mark else frozenset()
        if mark is None:
            mark = self._marks[id(tensor)] = _Mark(tensor, frozenset())
        mark.is_data = False
        values = self._copy(tensor)
        if values is not None:
            mark.origins |= {Origin("data", mark.place or caller(), values=values)}
        return mark.origins

    def _copy(self, tensor: Any) -> Any:
        """Return a tensor's values, or None if they are too many or cannot be read."""
        is_large = tensor.numel() > _MAX_TENSOR_SIZE
        if self._size > _MAX_TOTAL_SIZE or (is_large and not self._image_sizes):
            return None
        try:
            values = as_array(tensor, self._image_sizes)
        except (TypeError, RuntimeError):  # As inside `vmap`.
            return None
        if values.size > _MAX_TENSOR_SIZE:
            return None
        self._size += values.size
        return values.copy()

    def _broadcasts(self, inputs: list[Any]) -> list[Origin]:
        """Return an origin if one input is (N, 1) and another (N,)."""
        vectors = [tensor for tensor in inputs if tensor.ndim == 1 and len(tensor) > 1]
        for vector in vectors:
            for column in inputs:
                if column.shape == (len(vector), 1):
                    place, mark = caller(), self._mark(column)
                    facts = {
                        "rows": len(vector),
                        "column": self._copy(column),
                        "vector": self._copy(vector),
                        "is_parameter": isinstance(vector, self._torch.nn.Parameter),
                        "is_widened_here": bool(mark and mark.widened == place),
                    }
                    return [Origin("broadcast", place, **facts)]
        return []

    def _loss_events(
        self, name: str, args: Any, inputs: list[Any], output: Any, origins: frozenset[Origin]
    ) -> list[Origin]:
        """Return the event of an operation that has a gradient, if it is one of interest."""
        if name in ops.ERRORS and len(inputs) == 2:
            return [event for side in inputs for event in self._targets(side)]
        if name in ("gather", "getitem") and ops.indexes_rows_by_column(name, args):
            return [Origin("pick", caller())]
        if name in ops.JOINS and len({each.requires_grad for each in inputs}) == 2:
            return [Origin("action", caller())]  # A critic's input: data, and an actor's output.
        is_value = name == "linear" and output.shape[-1] == 1
        if is_value and any(origin.kind == "action" for origin in origins):
            return [_with_gradient(Origin("value", caller()), output)]
        return []

    def _targets(self, side: Any) -> list[Origin]:
        """Return an origin if one side of an error has a number a row, computed from much data."""
        inputs = [origin.number for origin in self.origins(side) if origin.kind == "data"]
        is_column = side.ndim and 1 < len(side) == side.numel()
        values = self._copy(side) if is_column and len(inputs) > 1 else None
        if values is None:
            return []
        is_trained = side.requires_grad and self._reaches_optimized(side)
        return [Origin("target", caller(), values=values, inputs=inputs, is_trained=is_trained)]

    def _difference(self, name: str, inputs: list[Any]) -> tuple[Any, Any, bool] | None:
        """Return the two sides, if the result is a difference of which just one has a gradient."""
        if name in ops.SUBTRACTIONS and ops.is_new_and_old(inputs):
            return inputs[0].detach(), inputs[1], False
        if name in ops.SUBTRACTIONS and ops.is_new_and_old(inputs[::-1]):
            return inputs[1].detach(), inputs[0], True
        mark = self._mark(inputs[0])
        return mark.difference if mark and name in ops.KEEP_DIFFERENCE else None

    def _ratios(self, name: str, inputs: list[Any]) -> list[Origin]:
        """Return an origin if the result is `exp(new - old)`, or `new / old` of probabilities."""
        mark = self._mark(inputs[0])
        if mark is None or not inputs[0].requires_grad:
            return []
        if name == "exp" and mark.difference:
            new, old, is_reversed = mark.difference
        elif (
            name in ops.DIVISIONS
            and mark.made_by in ops.PROBABILITIES
            and ops.is_new_and_old(inputs)
        ):
            new, old, is_reversed = inputs[0].detach().log(), inputs[1].log(), False
        else:
            return []
        is_exact = new.device.type == "cpu" and min(new.element_size(), old.element_size()) >= 4
        is_exact = is_exact and not self._has_seen_half
        facts = {"new": self._copy(new), "old": self._copy(old), "is_full_precision": is_exact}
        return [
            _with_gradient(Origin("ratio", caller(), is_reversed=is_reversed, **facts), inputs[0])
        ]


def _with_gradient(origin: Origin, tensor: Any) -> Origin:
    """Have `backward` add the tensor's `gradient` to an origin's facts, and change nothing."""

    def keep(gradient: Any) -> None:
        with contextlib.suppress(Exception):
            origin.facts["gradient"] = as_array(gradient).copy()

    tensor.register_hook(keep)
    return origin


def _events(origins: frozenset[Origin]) -> frozenset[Origin]:
    """Return the origins that are not data."""
    return frozenset(origin for origin in origins if origin.kind != "data")
