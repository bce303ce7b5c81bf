"""What a trace knows of a tensor, and an operation as the rules on events see it.

Every traced tensor has *origins*: the tensors of data that it was computed from, and the *events*
on the way, such as a broadcast or a ratio. An operation's result has the origins of its inputs. So
those of a loss are its minibatch, and whatever happened to it, with or without a gradient.
"""

from __future__ import annotations

import contextlib
import itertools
import weakref
from typing import Any, NamedTuple

from ..arrays import as_array
from ..places import Place, caller


class Origin:
    """Something that a loss may be made of.

    Attributes:
        facts: All that an audit says of it. A *tag* has none, and only serves the rules.
        weights: Those that get a gradient through it, if they are not meant to.
    """

    _numbers = itertools.count()

    def __init__(self, kind: str, place: Place | None = None, **facts: Any) -> None:
        self.kind = kind
        self.number = next(self._numbers)
        self.facts = {"place": place, "number": self.number, **facts} if place else {}
        self.weights: list[Any] = []

    def with_gradient(self, tensor: Any) -> Origin:
        """Have `backward` add the tensor's `gradient` to the facts, and change nothing."""

        def keep(gradient: Any) -> None:
            with contextlib.suppress(Exception):
                facts["gradient"] = as_array(gradient).copy()

        facts = self.facts
        tensor.register_hook(keep)
        return self


def event(kind: str, **facts: Any) -> Origin:
    """Return an event at the line that is running."""
    return Origin(kind, caller(), **facts)


LOG_PROB = Origin("log-probability with a gradient")
RATIO = Origin("ratio")
ACTION = Origin("an actor's output joined to data")
# These tags, and the events of `WITHIN_LAYER_KINDS`, end at the next layer of a network.
SOFTMAX = Origin("softmax")
SQUASHED = Origin("tanh of a draw")
ADDED = Origin("data added to what has a gradient")
SUBTRACTED = Origin("difference with a gradient")
WITHIN_LAYER = frozenset({SOFTMAX, SQUASHED, ADDED, SUBTRACTED})
WITHIN_LAYER_KINDS = ("noise", "head")


class Mark:
    """What is known of one live tensor.

    Attributes:
        is_data: Whether it was only picked and reshaped, and has yet to be used.
        place: Where it was picked.
        made_by: The last operation on it that was more than a reshape.
        difference: If it is new log-probabilities less old ones or the reverse, those two, and
            whether it is the reverse.
        sign: 1 if it is a log-density times a positive number, -1 if a negative one; else 0.
        widened: If it was just given a second axis, where that was.
    """

    __slots__ = (
        "difference",
        "is_data",
        "made_by",
        "origins",
        "place",
        "sign",
        "tensor",
        "widened",
    )

    def __init__(self, tensor: Any, origins: frozenset[Origin], is_data: bool = False) -> None:
        self.tensor = weakref.ref(tensor)
        self.origins = origins
        self.is_data = is_data
        self.place: Place | None = None
        self.made_by = ""
        self.difference: tuple[Any, Any, bool] | None = None
        self.sign = 0
        self.widened: Place | None = None

    def numbers(self, kind: str) -> list[int]:
        """Return the numbers of its origins of one kind."""
        return [origin.number for origin in self.origins if origin.kind == kind]


class Operation(NamedTuple):
    """One that has just run.

    Attributes:
        args: Its arguments, with the values of keyword arguments last.
        inputs: The tensors among them.
        marks: The mark of each.
        output: Its first result.
        made: The mark of that, which the rules fill in.
        trace: The `Trace`.
    """

    name: str
    args: Any
    inputs: list[Any]
    marks: list[Mark]
    output: Any
    made: Mark
    trace: Any

    @property
    def is_pair(self) -> bool:
        """Whether it has two inputs with as many numbers."""
        return len(self.inputs) == 2 and self.inputs[0].numel() == self.inputs[1].numel()

    @property
    def is_live_pair(self) -> bool:
        """Whether, too, both pass on a gradient."""
        return self.is_pair and self.inputs[0].requires_grad and self.inputs[1].requires_grad
