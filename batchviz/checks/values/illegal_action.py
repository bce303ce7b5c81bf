"""An action that its own mask forbids."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Needs, NotApplicable, Severity
from batchviz.model import Batch, Column, Role
from batchviz.model.describe import describe_step, sentences
from batchviz.model.name_hints import holds_action_mask
from batchviz.model.words import code, located


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding on forbidden actions, and one on masks that allow nothing."""
    batch = context.batch
    action, mask = batch.step_column(Role.ACTION), _mask(batch)
    if not batch.columns_with(Role.ACTION_MASK) and mask is None:
        raise NotApplicable("an action mask")
    has_one_action = len(batch.columns_with(Role.ACTION)) == 1
    if mask is None or action is None or not action.is_numeric or not has_one_action:
        raise Needs("one discrete action and its mask")
    stuck, forbidden = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    is_matched = True
    for steps, allowed in _allowed_by_step(mask):
        allows_none = ~allowed.any(axis=1)
        stuck.append(steps[allows_none])
        chosen = _positions(action, action.take(action.rows(steps)), mask)
        if chosen is None:
            is_matched = False
        else:
            forbidden.append(steps[~_is_legal(chosen, allowed) & ~allows_none])
    if not is_matched and not any(map(len, stuck)):
        raise Needs("discrete actions that match the mask, or their space")
    if len(steps := np.sort(np.concatenate(forbidden))):
        yield _forbidden_finding(batch, action, mask, steps)
    if len(steps := np.sort(np.concatenate(stuck))):
        yield Finding(
            f"{code(mask.path)} allows no action at {located('step', steps)}",
            "A softmax over no actions is NaN, or uniform.",
            "End the episode there, or always allow an action that does nothing.",
            column=action.path,
            where=steps,
        )


def _forbidden_finding(batch: Batch, action: Column, mask: Column, steps: np.ndarray) -> Finding:
    rows = action.rows(steps)
    taken = action.cell(int(rows[0]))
    return Finding(
        f"{code(action.path)} is forbidden by {code(mask.path)} at {located('step', steps)}",
        sentences(
            f"Step {steps[0]:,} takes action {code(taken)}.", describe_step(batch, action, rows)
        ),
        "Apply the mask when sampling, exploration included, and store the mask that belongs "
        "to the observation acted on, not the next one's.",
        column=action.path,
        where=steps,
        actual=taken,
    )


def _mask(batch: Batch) -> Column | None:
    """The action mask, which may be a part of the observation; `None` if none can be read."""
    inside = filter(holds_action_mask, batch.columns_with(Role.OBSERVATION))
    mask = batch.step_column(Role.ACTION_MASK) or next(inside, None)
    if mask is None or not mask.is_numeric or mask.mismatch:
        return None
    shape = mask.cell_type.shape
    return mask if shape and 0 not in shape else None


def _allowed_by_step(mask: Column) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields some real steps at a time, with (steps, actions) whether each action is allowed."""
    for rows, values in mask.blocks():
        if mask.map is None or values.shape[1:] != mask.cell_type.shape:
            continue  # Rows of an odd shape are another check's finding.
        steps = mask.map.steps(rows)
        is_real = steps >= 0
        if is_real.any():
            yield steps[is_real], _allowed(values[is_real].reshape(is_real.sum(), -1))


def _is_legal(chosen: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """(steps,) whether every position in `chosen` lies within the mask, and is allowed there."""
    is_within = (chosen >= 0) & (chosen < allowed.shape[1])
    is_allowed = np.take_along_axis(allowed, np.where(is_within, chosen, 0), axis=1)
    return np.all(is_within & is_allowed, axis=1)


def _allowed(mask: np.ndarray) -> np.ndarray:
    """Whether each entry allows its action. A mask that is added to logits allows with 0."""
    return mask == 0 if mask.dtype.kind == "f" and mask.min() < 0 else mask != 0


def _positions(action: Column, taken: np.ndarray, mask: Column) -> np.ndarray | None:
    """(steps, parts) where in the flattened mask each part of the action lies; `None` if unknown.

    An action may be one-hot, one index, or several indices whose masks lie end to end. For several,
    the space says how long each one's mask is, or else the mask has a row for each.
    """
    taken = taken.reshape(len(taken), -1)
    parts, width, space = taken.shape[1], mask.width, action.space
    if parts == width > 1 and ((taken != 0).sum(axis=1) == 1).all():
        return taken.argmax(axis=1)[:, None]
    if not parts or (taken != np.floor(taken)).any():
        return None
    low, sizes = np.zeros(parts), np.full(parts, width // parts)
    if space and space.discrete and space.low is not None and space.high is not None:
        low, sizes = space.low.ravel(), (space.high - space.low + 1).ravel()
    elif parts > 1 and (mask.cell_type.shape or ())[:-1] != (parts,):
        return None
    if sizes.sum() != width:
        return None
    return (taken - low + np.cumsum(sizes) - sizes).astype(np.int64)


CHECK = Check(
    "illegal-action",
    Severity.ERROR,
    fires="The action taken is forbidden by its mask, or the mask allows no action.",
    why="Its log-probability under the masked policy is minus infinity, so the ratio and the loss "
    "blow up.",
    fix="Use the same mask for sampling and for training, and store it with the observation that "
    "it belongs to.",
    silent="Padding.",
    follows=("non-finite",),
    topic="action masks",
    safe_titles=True,
    run=run,
)
