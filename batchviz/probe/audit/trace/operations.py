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
ADDITIONS = _names("add radd iadd")
PRODUCTS = _names("mul rmul imul multiply")
MINIMA = _names("min minimum")
MAXIMA = _names("max maximum")
# One side of these may be a target.
ERRORS = SUBTRACTIONS | _names("mse_loss l1_loss smooth_l1_loss huber_loss")
ELEMENTWISE = ERRORS | DIVISIONS | ADDITIONS | PRODUCTS | MINIMA | MAXIMA
ELEMENTWISE |= _names("rsub isub rtruediv rdiv where clamp clip")
# A difference of log-probabilities is still that after these.
KEEP_DIFFERENCE = _names("sum clamp clip")
# What gives a probability: of a log-probability, or out of a softmax.
PROBABILITIES = _names("exp gather")


def is_column(tensor: Any) -> bool:
    """Return whether a tensor has several rows, and one number in each."""
    return bool(tensor.ndim and 1 < len(tensor) == tensor.numel())


def is_number(value: Any) -> bool:
    """Return whether a value is a number, or a tensor of one."""
    return isinstance(value, (int, float)) or (hasattr(value, "numel") and value.numel() == 1)


def sign_of(number: Any) -> int:
    """Return 1, 0 or -1."""
    return int(number > 0) - int(number < 0)


def first_number(args: Any) -> int | None:
    """Return the first whole number among an operation's arguments, such as its axis."""
    return next((arg for arg in args if type(arg) is int), None)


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
