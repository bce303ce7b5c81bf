"""Passing origins on from the inputs of each operation to its results."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Any

from ..arrays import as_array
from ..places import Place, caller
from . import operations as ops
from . import policy_events, value_events
from .marks import WITHIN_LAYER, WITHIN_LAYER_KINDS, Mark, Operation, Origin

# Numbers in one tensor of data, and in all of them, beyond which no copy is kept.
_MAX_TENSOR_SIZE = 2**19
_MAX_TOTAL_SIZE = 2**22
# A loop over time would make the origins grow with each step. Past this many, they are not data.
_MAX_ORIGINS = 300

_RULES: dict[str, list[Callable[[Operation], Iterable[Origin]]]] = {}
for _names, _rule in (*value_events.RULES, *policy_events.RULES):
    for _name in _names:
        _RULES.setdefault(_name, []).append(_rule)


class Trace:
    """Is shown each operation after it has run, and changes none.

    Attributes:
        operations: How many it has been shown.
        optimized_in: Gives, by their ids, the optimizers' weights that a tensor's gradient reaches.
        has_seen_half: Whether a layer ran in half precision, as under `autocast`.
        has_padding: Whether any data had a row of zeros.
        is_in_distribution: Whether a method of a distribution is running.
    """

    def __init__(
        self, torch: Any, image_sizes: Collection[int], optimized_in: Callable[[Any], Any]
    ) -> None:
        self.operations = 0
        self.optimized_in = optimized_in
        self.has_seen_half = self.has_padding = self.is_in_distribution = False
        self._torch = torch
        self._image_sizes = image_sizes
        self._marks: dict[int, Mark] = {}
        self._events: set[tuple[str, Place]] = set()
        self._size = 0

    def origins(self, tensor: Any) -> frozenset[Origin]:
        """Return what a tensor was computed from."""
        mark = self._mark(tensor)
        return mark.origins if mark else frozenset()

    def is_computed(self, tensor: Any) -> bool:
        """Return whether a tensor came of a traced operation, and was not just picked."""
        mark = self._mark(tensor)
        return bool(mark and mark.made_by)

    def forget_data(self) -> None:
        """Forget the data that has been used so far, which was only used to act."""
        if self._size:
            self._size = 0
            self._marks = {
                key: mark
                for key, mark in self._marks.items()
                if getattr(mark.tensor(), "requires_grad", False)
                or (mark.tensor() is not None and any(each.facts for each in _events(mark.origins)))
            }

    def is_first(self, kind: str) -> bool:
        """Return True once for each kind of event and line, which a loop may pass many times."""
        before = len(self._events)
        self._events.add((kind, caller()))
        return len(self._events) > before

    def is_weight(self, tensor: Any) -> bool:
        """Return whether a tensor is a module's parameter."""
        return isinstance(tensor, self._torch.nn.Parameter)

    def copy(self, tensor: Any) -> Any:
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

    def observe(self, name: str, args: Any, result: Any) -> None:
        """Give the result of an operation its origins. `name` has no underscores around it."""
        if name == "setitem":
            self._write(args[0], args[2])
            return
        outputs = self._tensors_in((result,))
        if not outputs:
            return
        if name in ops.RESHAPES or (name == "getitem" and ops.adds_axis(args[1])):
            if args and isinstance(args[0], self._torch.Tensor):
                self._reshape(args[0], outputs[0])
            else:
                self._pick([], outputs)
            return
        inputs = self._tensors_in(args)
        if ops.picks_rows(name, inputs) and not outputs[0].requires_grad:
            self._pick(inputs, outputs)
        else:
            self._compute(name, args, inputs, outputs)

    def _tensors_in(self, values: Any) -> list[Any]:
        tensors, tensor_type = [], self._torch.Tensor
        for value in values:
            if isinstance(value, (tuple, list)):
                tensors += self._tensors_in(value)
            elif issubclass(type(value), tensor_type):
                tensors.append(value)
        return tensors

    def _mark(self, tensor: Any) -> Mark | None:
        mark = self._marks.get(id(tensor))
        return mark if mark and mark.tensor() is tensor else None

    def _write(self, target: Any, value: Any) -> None:
        events = _events(self.origins(value)) | _events(self.origins(target))
        self._marks[id(target)] = Mark(target, events, is_data=True)

    def _reshape(self, source: Any, output: Any) -> None:
        if output is source:
            return
        before = self._mark(source) or Mark(source, frozenset(), is_data=True)
        mark = self._marks[id(output)] = Mark(output, before.origins, before.is_data)
        mark.place, mark.made_by = before.place, before.made_by
        mark.difference, mark.sign = before.difference, before.sign
        if mark.is_data and mark.place is None:
            mark.place = caller()
        if source.ndim == 1 and output.ndim == 2:
            mark.widened = caller()

    def _pick(self, inputs: list[Any], outputs: list[Any]) -> None:
        """Mark rows that were taken from larger tensors, or put together, as new data."""
        events = _events(frozenset().union(*map(self.origins, inputs)))
        place = caller()
        for output in outputs:
            mark = self._marks[id(output)] = Mark(output, events, is_data=True)
            mark.place = place

    def _compute(self, name: str, args: Any, inputs: list[Any], outputs: list[Any]) -> None:
        marks = [self._use(tensor) for tensor in inputs]
        origins: frozenset[Origin] = frozenset()
        for mark in marks:
            origins = origins | mark.origins if origins else mark.origins
        if len(origins) > _MAX_ORIGINS:
            origins = _events(origins)
        if name == "linear":
            self.has_seen_half |= outputs[0].element_size() < 4
            origins = frozenset(
                o for o in origins - WITHIN_LAYER if o.kind not in WITHIN_LAYER_KINDS
            )
        made = Mark(outputs[0], origins)
        made.made_by = name
        if name in _RULES:
            operation = Operation(name, args, inputs, marks, outputs[0], made, self)
            events = [origin for rule in _RULES[name] for origin in rule(operation)]
            if events:
                made.origins = origins.union(events)
        self._marks[id(outputs[0])] = made
        for output in outputs[1:]:
            self._marks[id(output)] = Mark(output, made.origins)

    def _use(self, tensor: Any) -> Mark:
        """Return the mark of an input. Data becomes an origin when it is first used."""
        mark = self._mark(tensor)
        if mark is None:
            mark = self._marks[id(tensor)] = Mark(tensor, frozenset(), is_data=True)
        if not mark.is_data or tensor.requires_grad or not tensor.ndim or self.is_weight(tensor):
            return mark
        mark.is_data = False
        values = self.copy(tensor)
        if values is not None:
            mark.origins |= {Origin("data", mark.place or caller(), values=values)}
            if values.ndim > 1 and values.shape[-1] > 1 and not self.has_padding:
                self.has_padding = not values.any(axis=-1).all()
        return mark


def _events(origins: frozenset[Origin]) -> frozenset[Origin]:
    """Return the origins that are neither data nor noise."""
    return frozenset(origin for origin in origins if origin.kind not in ("data", "noise"))
