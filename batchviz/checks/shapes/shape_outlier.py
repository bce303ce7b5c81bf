"""A step whose shape is not the declared one, or not that of the other steps."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.shapes.odd_cells import StepGroups, group_steps, holds_numbers, ragged_columns
from batchviz.model import Batch, CellType, Column, Ragged, Role, Trait
from batchviz.model.arrays import distinct
from batchviz.model.describe import describe_step, sentences
from batchviz.model.words import code, counted, located
from batchviz.probe.labels import Part

_TOKEN_WORDS = ("token", "prompt", "completion", "response", "input_ids", "text")


def run(context: CheckContext) -> Iterator[Finding]:
    batch = context.batch
    ragged = list(ragged_columns(batch))
    token_lists = [data.type_of for column, data in ragged if _is_token_list(column, data)]
    found = [
        _among_steps(batch, column, group_steps(batch, column, data, _shape))
        for column, data in ragged
        # Whatever is stored per token varies with the tokens.
        if not any(np.array_equal(data.type_of, tokens) for tokens in token_lists)
    ]
    found += [_against_space(batch, c) for c in batch.columns.values() if _breaks_space(batch, c)]
    findings = sorted(filter(None, found), key=lambda f: _is_next_observation(batch, f))
    for finding in findings:
        # An odd observation shows again as the next observation of the step before.
        is_repeat = _is_next_observation(batch, finding) and not _is_next_observation(
            batch, findings[0]
        )
        yield replace(finding, follows=("shape-outlier",) if is_repeat else ())


def _shape(cell_type: CellType) -> tuple[int, ...] | None:
    return cell_type.shape if holds_numbers(cell_type) else None


def _is_next_observation(batch: Batch, finding: Finding) -> bool:
    return batch.columns[finding.column or ""].role is Role.NEXT_OBSERVATION


def _is_token_list(column: Column, data: Ragged) -> bool:
    """Whether a column holds token ids: by its name, or as whole numbers of no usual length."""
    if column.space or any(len(cell_type.shape or (0,)) != 1 for cell_type in data.cell_types):
        return False
    if any(stack.dtype.kind == "f" and math.prod(stack.shape) for stack in data.stacks):
        return False
    if any(word in column.path.lower() for word in _TOKEN_WORDS):
        return True
    has_majority = 2 * len(data.rows[data.commonest]) > len(data)
    return len(data.cell_types) > 2 and not has_majority


def _breaks_space(batch: Batch, column: Column) -> bool:
    """Whether all steps agree with each other, but not with the declared space."""
    declared, shape = column.space.shape if column.space else None, column.cell_type.shape
    if declared is None or shape is None or shape == declared or not column.row_count:
        return False
    if isinstance(column.data, Ragged) or column.role is Role.ACTION or not column.map:
        return False
    if Trait.RAW in batch.traits or not holds_numbers(column.cell_type):
        return holds_numbers(column.cell_type)
    if Trait.AS_DECLARED in batch.traits:
        return math.prod(shape) != math.prod(declared) and not column.mismatch
    # One-hot codes, flattening and stacked frames are a trainer's business.
    reshaped = not math.prod(declared) or math.prod(shape) % math.prod(declared) == 0
    is_discrete = column.space is not None and column.space.discrete
    return not (reshaped or is_discrete or Trait.PREPROCESSED in batch.traits)


def _against_space(batch: Batch, column: Column) -> Finding:
    """The finding on a column whose every step has another shape than its space declares."""
    steps = column.steps(np.arange(column.row_count))
    declared = column.space.shape if column.space else None
    which = "at every step" if (steps >= 0).sum() > 1 else f"at step {steps.max():,}"
    return Finding(
        f"{code(column.path)} has shape {column.cell_type.shape} {which}, but its space declares "
        f"{declared}",
        hint="Correct the declared space, or the code that builds the observation.",
        column=column.path,
        where=distinct(steps[steps >= 0]),
        expected=declared,
        actual=column.cell_type.shape,
    )


def _among_steps(batch: Batch, column: Column, shapes: StepGroups) -> Finding | None:
    """The finding on a ragged column's odd steps, if it has any.

    The right shape is the declared one, if some step has it or the observations are raw. Otherwise
    it is the one that most steps of the same agent have.
    """
    declared = column.space.shape if column.space else None
    is_raw = Trait.RAW in batch.traits and column.role is not Role.ACTION
    by_space = declared is not None and (declared in shapes.keys or is_raw)
    odd = shapes.odd
    if by_space and (batch.episodes.agents is None or len(odd)):
        odd = shapes.unlike(shapes.keys.index(declared) if declared in shapes.keys else -1)
    if not len(odd):
        return None
    name, steps = code(column.path), shapes.steps[odd]
    shape = shapes.key_at(odd[0])
    norm: Any = declared if by_space else shapes.usual_key_at(odd[0])
    if declared is None and _is_sized_by_episode(batch, shapes):
        return Finding(
            f"{name} has a size of its own in each episode",
            f"It has {len(shapes.keys):,} shapes, and keeps one for a whole episode.",
            "If that is meant, as with graphs, pad or join the steps before stacking them.",
            column=column.path,
            severity=Severity.NOTE,
        )
    if shapes.tied and not by_space:
        return _tie(column, shapes, odd)
    mixed = len(distinct(shapes.group_of[odd])) > 1
    title = f"{name} at {located('step', steps)}{_in_episode(batch, steps)} has shape {shape}"
    usual = shapes.keys.index(norm) if norm in shapes.keys else -1
    others = int(np.count_nonzero(shapes.group_of == usual))
    expected = f"The other {counted(others, 'step')} {'has' if others == 1 else 'have'} {norm}"
    if by_space:
        expected = f"{expected}, as declared" if others else f"Its space declares {norm}"
    return Finding(
        f"{title} or another odd one" if mixed else f"{title}, {_difference(shape, norm)}",
        sentences(
            expected + ".",
            describe_step(batch, column, shapes.rows[odd]),
            _resets(batch, column, shapes.rows[odd], steps),
        ),
        _hint(column, shape, norm),
        column=column.path,
        where=steps,
        rows=shapes.rows[odd],
        expected=norm,
        actual=shape,
    )


def _is_sized_by_episode(batch: Batch, shapes: StepGroups) -> bool:
    """Whether tables change their length along one axis between episodes, and none is usual."""
    sizes: list[Any] = shapes.keys
    if {len(size) for size in sizes} != {2} or np.ptp(sizes, axis=0).all():
        return False
    episode_of = np.searchsorted(batch.episodes.starts, shapes.steps, side="right")
    episodes, groups = divmod(distinct(episode_of * len(sizes) + shapes.group_of), len(sizes))
    keeps_size = len(episodes) == len(distinct(episodes))
    return keeps_size and 2 * np.bincount(groups).max() <= len(episodes) > 2


def _in_episode(batch: Batch, steps: np.ndarray) -> str:
    """The first step's number in its episode, if a capture kept only that episode's end."""
    numbers = batch.episodes.numbers
    if batch.context.get("part") != Part.STEPS or numbers is None or not numbers[:1].any():
        return ""
    return f" of those kept (step {numbers[0] + steps[0]:,} of its episode)"


def _tie(column: Column, shapes: StepGroups, odd: np.ndarray) -> Finding:
    """The finding on two shapes that are equally common, which blames neither."""
    groups = (shapes.group_of == shapes.usual[odd[0]], shapes.group_of == shapes.group_of[odd[0]])
    told = [
        f"{shapes.keys[shapes.group_of[group][0]]} at "
        + located("step", np.sort(shapes.steps[group]))
        for group in groups
    ]
    return Finding(
        f"{code(column.path)} has no usual shape",
        f"It is {told[0]} and {told[1]}, and nothing says which is right.",
        "Compare both with the declared space. If agents differ on purpose, store their ids.",
        column=column.path,
        where=shapes.steps[odd],
    )


def _difference(shape: tuple[int, ...], norm: tuple[int, ...]) -> str:
    more = math.prod(shape) - math.prod(norm)
    if more == 0:
        return f"not {norm}"
    return f"{counted(abs(more), 'more value' if more > 0 else 'fewer value')} than the others"


def _resets(batch: Batch, column: Column, rows: np.ndarray, steps: np.ndarray) -> str:
    """A sentence on how many of the odd observations came from a reset; empty if unknown."""
    resets = batch.episodes.is_reset(steps) if batch.steps else None
    if resets is None or column.role is not Role.OBSERVATION:
        return ""
    count = int((resets & ~column.is_final(rows)).sum())
    if count == len(steps):
        return f"{'It falls' if count == 1 else 'All of them fall'} on a reset: look at `reset()`."
    if count == 0:
        return "It does not fall on a reset." if len(steps) == 1 else "None falls on a reset."
    return f"{count:,} of them {'falls' if count == 1 else 'fall'} on a reset."


def _hint(column: Column, shape: tuple[int, ...], norm: tuple[int, ...]) -> str:
    maker = "environment" if column.role in (Role.OBSERVATION, Role.NEXT_OBSERVATION) else "code"
    hint = f"Find the branch of the {maker} that ran at that step, and make it give {norm}."
    if math.prod(shape) == 1 < math.prod(norm):
        return f"{hint} NumPy broadcasts a single value, so training may not have complained."
    return hint


CHECK = Check(
    "shape-outlier",
    Severity.ERROR,
    fires="A step's shape differs from the declared space, or else from that of most of its "
    "agent's steps. On a tie, both groups are shown and neither is blamed.",
    why="Stacking the steps fails far from the cause, with an error that names no step. A single "
    "value is worse: it is broadcast, and trained on.",
    fix="Look at the steps before the odd one and the action that led to it: a rare branch of "
    "`step()` or `reset()` builds the observation differently.",
    silent="Declared variable-length spaces, text and token lists, JPEG or packed cells of "
    "differing byte length, agents with different spaces, and `infos`. Tables such as a "
    "graph's nodes, whose length is each episode's own, are a note.",
    topic="shapes",
    reads_values=False,
    run=run,
)
