"""Rules for the events on the way to any loss, and to that of a critic.

A rule is shown an operation, and yields the origins that its result gains.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..places import caller
from . import operations as ops
from .marks import ACTION, ADDED, LOG_PROB, SUBTRACTED, Operation, Origin, event

# With fewer rows, a layer is called for one step of a loop over time.
_FEWEST_PADDED_ROWS = 16


def broadcast(op: Operation) -> Iterator[Origin]:
    """One input is (N, 1), and another (N,)."""
    if len(op.inputs) < 2:
        return
    for vector in (each for each in op.inputs if each.ndim == 1 and len(each) > 1):
        for column, mark in zip(op.inputs, op.marks):
            if column.shape == (len(vector), 1):
                yield event(
                    "broadcast",
                    rows=len(vector),
                    column=op.trace.copy(column),
                    vector=op.trace.copy(vector),
                    is_parameter=op.trace.is_weight(vector),
                    is_widened_here=mark.widened == caller(),
                )
                return


def column_of_choices(op: Operation) -> Iterator[Origin]:
    """`Categorical.log_prob` of N rows is given actions of shape (N, 1)."""
    if ops.is_column_of_choices(op.inputs):
        facts = {"rows": len(op.inputs[0]), "is_parameter": False, "is_widened_here": False}
        yield event("broadcast", column=None, vector=None, **facts)


def picked_rows(op: Operation) -> Iterator[Origin]:
    """Actions index the rows of a network's output."""
    if op.output.requires_grad and ops.indexes_rows_by_column(op.name, op.args):
        yield event("pick")


def joined_action(op: Operation) -> Iterator[Origin]:
    """Data and an actor's output become a critic's input."""
    if op.output.requires_grad and not all(each.requires_grad for each in op.inputs):
        yield ACTION


def layer(op: Operation) -> Iterator[Origin]:
    """A layer may be a network's last, or give a critic's value of an actor's action."""
    if not op.output.requires_grad:
        return
    if op.output.shape[-1] == 1 and ACTION in op.made.origins:
        value = event("value").with_gradient(op.output)
        value.weights = [weight for weight in op.inputs[1:2] if op.trace.is_weight(weight)]
        yield value
    if op.trace.has_padding and op.output.shape[:-1].numel() >= _FEWEST_PADDED_ROWS:
        yield event("head").with_gradient(op.output)


def added_data(op: Operation) -> Iterator[Origin]:
    """Something like a reward is added to something like a next value."""
    if op.output.requires_grad and sum(each.requires_grad for each in op.inputs) == 1:
        yield ADDED


def larger_critic(op: Operation) -> Iterator[Origin]:
    """The larger of two networks' values is taken."""
    are_values = op.is_pair and all(mark.made_by == "linear" for mark in op.marks)
    if are_values and ops.is_column(op.output):
        yield event("larger critic")


def error(op: Operation) -> Iterator[Origin]:
    """A prediction is compared with something, which may be a target."""
    if not op.output.requires_grad:
        return
    yield SUBTRACTED
    if len(op.inputs) != 2:
        return
    for side, mark in zip(op.inputs, op.marks):
        inputs = mark.numbers("data")
        values = op.trace.copy(side) if ops.is_column(side) and len(inputs) > 1 else None
        if values is not None:
            is_trained = bool(side.requires_grad and op.trace.optimized_in(side))
            yield event("target", values=values, inputs=inputs, is_trained=is_trained)
    if LOG_PROB in op.made.origins or op.made.numbers("noise"):
        return
    if op.is_live_pair:
        yield from _live_target(op)
    elif op.is_pair and ops.is_column(op.inputs[0]):
        prediction, label = op.marks if op.inputs[0].requires_grad else op.marks[::-1]
        data = [] if label.made_by else label.numbers("data")
        yield event("label", data=data, made_by=prediction.made_by)


def _live_target(op: Operation) -> Iterator[Origin]:
    """Both sides come of the same weights, and data was added to just one."""
    if sum(ADDED in mark.origins for mark in op.marks) == 1 and op.trace.is_first("live target"):
        first, second = map(op.trace.optimized_in, op.inputs)
        leak = event("live target").with_gradient(op.output)
        leak.weights = [first[key] for key in first.keys() & second.keys()]
        yield leak


RULES = (
    (ops.ELEMENTWISE, broadcast),
    ({"broadcast_tensors"}, column_of_choices),
    ({"gather", "getitem"}, picked_rows),
    (ops.JOINS, joined_action),
    ({"linear"}, layer),
    (ops.ADDITIONS, added_data),
    (ops.MAXIMA, larger_critic),
    (ops.ERRORS, error),
)
"""Each rule, after the names of the operations that it is shown."""
