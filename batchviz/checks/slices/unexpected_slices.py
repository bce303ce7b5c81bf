"""Observed slices that are not those which the trainer's rule predicts."""

import math
from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.slices.messages import BATCH_FAULTS, asked, capital, first_of, slices
from batchviz.model.words import code, counted
from batchviz.planning import observation_problem
from batchviz.slicing import Gathered, Plan

_HINT = (
    "If the trainer is meant to cut this way, correct the rule and the size that are recorded; "
    "otherwise look for code that overrides how it cuts."
)


def run(context: CheckContext) -> Iterator[Finding]:
    if problem := observation_problem(context.batch):
        yield Finding(
            "The recorded minibatches do not fit the batch",
            f"The record is left out, since {problem}.",
            "Record the batch that the indices are for, and count its rows from 0.",
            unit="slice",
        )
        return
    plan = context.audit.plan
    predicted, cuts = plan.predicted, plan.cuts
    if predicted is None or not isinstance(cuts, Gathered):
        return
    if predicted.status != "ok" or not len(predicted):
        yield from _none_predicted(plan, predicted)
    else:
        yield from _other_sizes(plan, cuts, predicted) or _other_rows(plan, cuts, predicted)


def _none_predicted(plan: Plan, predicted: Plan) -> list[Finding]:
    """Return the finding on a trainer that cut a batch to the end, which its rule cannot."""
    if not plan.cuts.is_complete:
        return []  # It may have failed as predicted, after these slices.
    reason = f": {predicted.reason}" if predicted.reason else ""
    title = f"The trainer cut {counted(len(plan), plan.rule.noun)}, where none were predicted"
    detail = f"By {code(predicted.title)} it cannot cut this batch{reason}."
    return [Finding(title, detail, _HINT, unit="slice", expected=0, actual=len(plan))]


def _other_sizes(plan: Plan, cuts: Gathered, predicted: Plan) -> list[Finding]:
    """Return the finding on slices of other sizes than predicted, which no draw would change."""
    geometry = predicted.cuts.geometry
    if not predicted.cuts.is_complete or geometry.layout != cuts.geometry.layout:
        return []  # The sizes vary by draw, or are counted in other units.
    unit, sizes = "row", predicted.cuts.rows(geometry.extent)
    if cuts.geometry.layout == "BT":
        unit = "sequence"
    elif predicted.geometry.extent == predicted.geometry.count:
        sizes = predicted.count  # Without the padding that the trainer adds, as `cuts.sizes` is.
    if _is_reordering(cuts.sizes, sizes):
        return []
    expected = np.resize(sizes, len(cuts))
    where = np.flatnonzero(expected != cuts.sizes)
    wanted, actual = int(expected[where[0]]), int(cuts.sizes[where[0]])
    return [
        Finding(
            f"{slices(plan, where, 'is', 'are')} not as long as predicted",
            f"{first_of(plan, where)} has {counted(actual, unit)}, where {code(predicted.title)} "
            f"gives {wanted:,}.",
            _HINT,
            unit="slice",
            where=where,
            expected=wanted,
            actual=actual,
        )
    ]


def _has_sizes_in_order(cuts: Gathered, expected: Gathered) -> bool:
    is_alike = expected.geometry.extent == cuts.geometry.extent
    return is_alike and np.array_equal(np.resize(expected.sizes, len(cuts)), cuts.sizes)


def _is_reordering(observed: np.ndarray, one_pass: np.ndarray) -> bool:
    """Return whether some passes with these sizes hold all the observed ones, in any order."""
    passes = math.ceil(len(observed) / len(one_pass))
    sizes, times = np.unique(observed, return_counts=True)
    one_pass = np.sort(one_pass)
    times_in_pass = np.searchsorted(one_pass, sizes, "right") - np.searchsorted(one_pass, sizes)
    return bool((times <= passes * times_in_pass).all())


def _other_rows(plan: Plan, cuts: Gathered, predicted: Plan) -> list[Finding]:
    """Return the finding on slices with other rows than a rule that draws nothing gives them.

    Rules that cut ranges are left out: they stand for trainers that may shuffle first.
    """
    expected = predicted.cuts
    if not isinstance(expected, Gathered) or expected.is_example or not len(expected.row_list):
        return []
    if not expected.is_complete or not _has_sizes_in_order(cuts, expected):
        return []
    is_other = np.resize(expected.all_rows, len(cuts.all_rows)) != cuts.all_rows
    where = np.flatnonzero(cuts.sum_per_slice(is_other))
    if not len(where):
        return []
    first = int(where[0])
    detail = (
        f"{capital(plan.rule.noun)} {first:,} has {asked(plan, first)}, where "
        f"{code(predicted.title)} gives {asked(predicted, first % len(predicted))}."
    )
    title = f"{slices(plan, where, 'has', 'have')} other rows than predicted"
    return [Finding(title, detail, _HINT, unit="slice", where=where)]


CHECK = Check(
    "unexpected-slices",
    Severity.WARNING,
    fires="The minibatches that a capture observed are not those that its rule and size predict, "
    "or name rows that the batch does not have.",
    why="The trainer does not cut as its settings say, so it may take other steps, and more or "
    "fewer of them, than you think.",
    fix="Look for code that overrides how the batch is cut, or correct the recorded rule.",
    silent="The same sizes in another order or with other rows, more epochs, and an update that "
    "was stopped early.",
    follows=BATCH_FAULTS,
    topic="slicing",
    reads_values=False,
    run=run,
)
