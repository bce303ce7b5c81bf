"""The kinds of PyTorch operation that a trace tells apart."""

from __future__ import annotations

from typing import Any

# More tensors than this in one `stack` or `cat` are rows of a sample, and fewer are its columns.
_MAX_COLUMNS = 4


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Operations by name, less any underscores around it. These give the same values in another form.
RESHAPES = _names(
    "view view_as reshape flatten squeeze unsqueeze permute transpose swapaxes t contiguous clone "
    "detach to type type_as cpu cuda float double long int bool tensor as_tensor pin_memory"
)
PICKS = _names("getitem index_select narrow split chunk unbind pad_sequence")
JOINS = _names("stack cat concat concatenate vstack hstack")
SUBTRACTIONS = _names("sub subtract")
DIVISIONS = _names("div truediv divide true_divide")
ELEMENTWISE = SUBTRACTIONS | DIVISIONS
ELEMENTWISE |= _names(
    "add radd iadd rsub isub mul rmul imul multiply rtruediv rdiv min max minimum maximum where "
    "clamp clip mse_loss l1_loss smooth_l1_loss huber_loss"
)
# One side of these may be a target.
ERRORS = SUBTRACTIONS | _names("mse_loss l1_loss smooth_l1_loss huber_loss")
# A difference of log-probabilities is still that after these.
KEEP_DIFFERENCE = RESHAPES | _names("sum clamp clip")
# What gives a probability: of a log-probability, or out of a softmax.
PROBABILITIES = _names("exp gather")


def indexes_rows_by_column(name: str, args: Any) -> bool:
    """Return whether (rows, columns) is indexed along its rows, by a column's number for each."""
    table, index = args[0], args[-1]
    if name == "gather" and not any(type(arg) is int and arg in (0, -2) for arg in args):
        return False
    if name == "gather" and type(index) is int:
        index = args[1]
    if not hasattr(index, "is_floating_point") or table.ndim != 2 or "int" not in str(index.dtype):
        return False
    rows, columns = table.shape
    return bool(index.numel() == rows > 2 * columns > 2 and index.max() < columns)


def adds_axis(index: Any) -> bool:
    """Return whether an index is such as `[:, None]`, which picks nothing."""
    parts = index if type(index) is tuple else (index,)
    whole = (part is None or part is ... or _is_whole_slice(part) for part in parts)
    return all(whole)


def _is_whole_slice(part: Any) -> bool:
    return type(part) is slice and part.start is None and part.stop is None and part.step is None


def picks_rows(name: str, inputs: list[Any]) -> bool:
    """Return whether an operation takes rows out of a tensor, or puts a sample's rows together."""
    return name in PICKS or (name in JOINS and len(inputs) > _MAX_COLUMNS)


def is_new_and_old(inputs: list[Any]) -> bool:
    """Return whether there are two inputs of one shape, the second without a gradient."""
    if len(inputs) != 2 or inputs[1].requires_grad:
        return False
    return bool(inputs[0].ndim and inputs[0].shape == inputs[1].shape)


def is_column_of_choices(inputs: list[Any]) -> bool:
    """Return whether `Categorical.log_prob` of N rows was given actions of shape (N, 1).

    It adds an axis to them, and broadcasts (N, 1, 1) with the (N, choices) logits.
    """
    if len(inputs) != 2 or inputs[0].is_floating_point() or inputs[1].ndim != 2:
        return False
    return bool(len(inputs[1]) > 1 and inputs[0].shape == (len(inputs[1]), 1, 1))
