"""Stored steps, or a wrapper's, that are not what the env gave."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.job.facts import TOPIC, Facts, at, audit_of
from batchviz.checks.job.relations import Relation
from batchviz.model import Role
from batchviz.model.describe import sentences
from batchviz.model.words import code, counted


class _Slip(NamedTuple):
    """The end of a title that begins with a column's name, and what to do."""

    title: str
    hint: str


_SLIPS = {
    Relation.LATE: _Slip("is one step late", "Store each step's results after its `step` call."),
    Relation.EARLY: _Slip(
        "is one step ahead of the other columns",
        "Store the observation that the action was chosen on, and a copy of it if the env or a "
        "wrapper reuses its array.",
    ),
    Relation.OTHER_ENV: _Slip("holds another env's values", "Index every column by the same env."),
    Relation.REORDERED: _Slip(
        "holds the values of other steps", "Write every column with the same index, in one order."
    ),
    Relation.STALE: _Slip(
        "stays at each episode's first observation",
        "Go on from the observation that `step` returns, as in `obs = next_obs`.",
    ),
    Relation.CONSTANT: _Slip(
        "is the same in every row",
        "Write it at every step. Store a copy, if one array is being overwritten in place.",
    ),
    Relation.CUT: _Slip("was cut to whole numbers", "Store it in a type that holds it: float32."),
    Relation.NEGATED: _Slip("has the wrong sign", "Store the reward as the env returns it."),
    Relation.SUMMED: _Slip("is a running total", "Store each step's reward, not the episode's."),
    Relation.OTHER_ACTION: _Slip(
        "is not the action that the env was given",
        "Store the action with its exploration noise. Only clipping and scaling may follow.",
    ),
    Relation.SAME_AS_OBS: _Slip(
        "holds the observation before the step", "Store the observation that `step` returns."
    ),
    Relation.SWAPPED: _Slip(
        "and the next observation are swapped", "Pass the two in the order that the buffer takes."
    ),
    Relation.LOST: _Slip("misses the env's terminations", "Store `terminated` at every step."),
    Relation.INVERTED: _Slip(
        "is the opposite of what its name says", "Store the flag as it is, or rename it."
    ),
    Relation.FALSE_ENDS: _Slip(
        "holds the env's terminations", "`step` returns `terminated` first, and then `truncated`."
    ),
    Relation.PARTLY: _Slip(
        "differs from the env's at some steps", "Look for what writes to it at just those steps."
    ),
    Relation.SHAPED: _Slip("is not the env's reward", "Nothing, if you shape the reward."),
}
_STALE_START = _Slip(
    "is wrong at the start of each episode", "Go on from the observation that `reset` returns."
)
_NOUNS = {Role.TERMINATED: "termination", Role.TRUNCATED: "truncation"}
_WRAPPER_SLIPS = {
    Relation.MERGED: _Slip(
        "turns time limits into terminations",
        "Pass `terminated` and `truncated` on as they are, so that the trainer can bootstrap.",
    ),
    Relation.LOST: _Slip("loses the env's {}s", "Pass on both flags, and every step's reward."),
    Relation.CUT: _Slip("cuts the {} to whole numbers", "Keep it as float32, or scale it first."),
    Relation.LATE: _Slip("returns the {} of the step before", "Return what this `step` gave."),
    Relation.STALE: _Slip("repeats an old {}", "Return what this `step` gave."),
    Relation.RAW_STARTS: _Slip(
        "rescales the {} in `step`, but not in `reset`",
        "Rescale it in both, as an `ObservationWrapper` does.",
    ),
}


def run(context: CheckContext) -> Iterator[Finding]:
    audit = audit_of(context)
    if not audit.get("columns") and not audit["wrappers"]:
        raise NotApplicable("stored steps that match the env's")
    for wrapper in audit["wrappers"]:
        for difference in wrapper["differences"]:
            yield _of_wrapper(wrapper, difference)
    for column in audit.get("columns", ()):
        if column.get("count"):
            yield _of_column(column, context.batch.steps)


def _of_column(facts: Facts, steps: int) -> Finding:
    relation = Relation(facts["relation"])
    slip = _SLIPS[relation]
    if facts["role"] == Role.OBSERVATION and facts["is_at_starts"]:
        slip = _STALE_START
    verb = "was given" if facts["role"] == Role.ACTION else "returned"
    stored_as = f" as {facts['dtype']}" if relation is Relation.CUT else ""
    detail = (
        f"{code(facts['variable'])} differs from what the env {verb} at {facts['count']:,} of "
        f"{counted(steps, 'step')}. At the first, the env {verb} {_numbers(facts['expected'])}, "
        f"and {_numbers(facts['actual'])} is stored{stored_as}."
    )
    return Finding(
        f"{code(facts['column'])} {slip.title}",
        sentences(detail, at(facts["place"], "It is written at")),
        slip.hint,
        column=facts["column"],
        where=np.asarray(facts["steps"]),
        count=facts["count"],
        expected=facts["expected"],
        actual=facts["actual"],
        severity=Severity.NOTE if relation is Relation.SHAPED else Severity.ERROR,
    )


def _of_wrapper(wrapper: Facts, difference: Facts) -> Finding:
    slip = _WRAPPER_SLIPS[Relation(difference["relation"])]
    detail = (
        f"{code(wrapper['name'])} does so at {difference['count']:,} of its last "
        f"{counted(wrapper['steps'], 'step')}."
    )
    return Finding(
        f"A wrapper {slip.title.format(_NOUNS.get(difference['role'], difference['role']))}",
        sentences(detail, at(wrapper["place"])),
        slip.hint,
        count=difference["count"],
    )


def _numbers(values: list[float]) -> str:
    text = ", ".join(f"{value:.4g}" for value in values)
    return text if len(values) == 1 else f"({text})"


CHECK = Check(
    "differs-from-env",
    Severity.ERROR,
    fires="Under `batchviz run`, what the trainer stored is not what the env returned or was "
    "given, or a wrapper of the script's own merges the flags or repeats an old observation.",
    why="Nothing raises, and the agent learns from steps that never happened.",
    fix="Store each step's values as the env gives them, in a type that holds them.",
    silent="Scaling, clipping and normalising, frame stacks, one-hot codes, n-step returns, a "
    "bootstrap folded into the reward, and actions clipped on the way to the env. Shaped rewards "
    "are a note.",
    topic=TOPIC,
    safe_titles=True,
    run=run,
)
