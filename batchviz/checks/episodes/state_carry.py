"""A recurrent state that is not carried from step to step, or is carried across episodes."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.evidence_builders import around
from batchviz.checks.derived.features import Features, leaves
from batchviz.checks.derived.regression import (
    has_enough_rows,
    median,
    weights_of,
    with_constant,
)
from batchviz.checks.derived.timeline import Timeline, following, previous
from batchviz.model import Column, Role
from batchviz.model.name_hints import holds_recurrent_state, is_named_later
from batchviz.model.words import code

# States are stored in half precision, or computed twice, so equal means this many spreads apart.
_EQUAL = 0.02
_FEWEST_ENDS = 3
# One account of a state must leave this much less of it unexplained than the other does.
_CLEARLY = 2


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields at most one finding: on states inside episodes, or else on those at their starts."""
    sample = context.dynamics.sample
    incoming, outgoing = _state_columns(sample)
    if not incoming or not context.batch.schema.is_in_time:
        raise NotApplicable("a recurrent state at each step")
    if (state := Features.of(sample, incoming)) is None:
        given = Features.of(sample, outgoing)
        if given is None or (state := given.alike(sample, incoming)) is None:
            return  # A policy with no memory keeps a placeholder.
    given = state.alike(sample, outgoing)
    finding = (given and _not_handed_on(sample, state, given)) or _wiped(sample, state)
    if finding := finding or _not_reset(context.dynamics, state, given):
        yield finding


def _state_columns(sample: Timeline) -> tuple[list[Column], list[Column]]:
    """The per-step columns of the state that goes in, and of the one that comes out."""
    named = [c for c in sample.batch.columns_without_role if holds_recurrent_state(c)]
    named = [column for column in named if column.width > 1]
    incoming = leaves(sample, Role.STATE_IN) or [c for c in named if not is_named_later(c)]
    outgoing = leaves(sample, Role.STATE_OUT) or [c for c in named if is_named_later(c)]
    return [column for column in incoming if column.map], outgoing


def _equal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second).max(axis=-1) < _EQUAL


def _not_handed_on(sample: Timeline, state: Features, given: Features) -> Finding | None:
    """The finding on states that are not what the step before gave out."""
    later = np.flatnonzero(sample.inside) + 1
    wrong = later[~_equal(state.scaled[later], given.scaled[later - 1])]
    if 2 * len(wrong) <= len(later):  # Chunks and burn-in start afresh now and then.
        return None
    probe = int(wrong[len(wrong) // 2])
    sources = np.flatnonzero(_equal(given.scaled, state.scaled[probe]))
    detail, hint = "", "Feed each env the state that its own last step gave out."
    if (state.raw == state.raw[0]).all():
        detail = "It is the same at every step, so the network has no memory."
    elif probe in sources:
        detail = "It is the state that came out of the same step."
        hint = "Store a copy of the state before the forward pass."
    elif len(sources) and sample.stream_of(sources[0]) != sample.stream_of(probe):
        detail = "It is the state of another env."
    name, steps = state.columns[0].keys[0], sample.where(wrong)
    curves = {
        state.name(0): state.raw[:, 0],
        f"{given.name(0)} of the step before": previous(given.raw[:, 0], np.nan),
    }
    return Finding(
        f"{code(name)} is not what the step before gave out, at {sample.located(steps)}",
        detail,
        hint,
        column=name,
        where=steps,
        evidence=around(sample, wrong, "The two should be equal inside an episode", curves),
    )


def _wiped(sample: Timeline, state: Features) -> Finding | None:
    """The finding on states that return to zero inside episodes, at no regular interval."""
    is_zero = ~state.raw.any(axis=1)
    wiped = np.flatnonzero(is_zero & previous(sample.inside & ~is_zero))
    if len(wiped) < _FEWEST_ENDS:
        return None
    starts = np.flatnonzero(sample.starts_episode)
    if np.isin(sample.time_of(wiped), sample.time_of(starts)).all() and len(sample.heads) > 1:
        detail = "Each time, an episode of another env has just ended."
    elif np.isin(wiped - 1, starts).all():
        detail = "Each time, that is the episode's second step: the reset comes a step late."
    else:
        return None
    name, steps = state.columns[0].keys[0], sample.where(wiped)
    return Finding(
        f"{code(name)} is reset inside an episode, at {sample.located(steps)}",
        detail,
        "Reset the state of just the envs that are done, before their next step.",
        column=name,
        where=steps,
        evidence=around(sample, wiped, "The state drops to zero", {state.name(0): state.raw[:, 0]}),
    )


def _not_reset(dynamics: Dynamics, state: Features, given: Features | None) -> Finding | None:
    """The finding on a state that the first step of an episode takes over from the one before."""
    sample = dynamics.sample
    starts = np.flatnonzero(sample.starts_episode & sample.inside)
    if len(starts) < _FEWEST_ENDS or _equal(state.scaled[starts], state.scaled[starts[0]]).all():
        return None
    if given is None:  # The one column may hold either state, so it takes both steps to tell.
        into, out_of = (
            _was_used(dynamics, state, following(state.scaled), at) for at in (starts - 1, starts)
        )
        if into is False and out_of and sample.batch.columns_with(Role.LOG_PROB, Role.VALUE):
            return _stored_after_the_step(sample, state, starts)
        if not (was_used := bool(into and out_of)):
            return None
    elif _equal(state.scaled[starts], given.scaled[starts - 1]).all():
        was_used = bool(_was_used(dynamics, state, given.scaled, starts))
    else:
        return None
    name, steps = state.columns[0].keys[0], sample.where(starts)
    return Finding(
        f"{code(name)} runs on from one episode into the next, at {sample.located(steps)}",
        "The states that follow show that the network was given it."
        if was_used
        else "That is harmless if the network resets it from the start flag, as in sb3-contrib.",
        "Multiply the state by `1 - done` before each step." if was_used else "",
        column=name,
        where=steps,
        severity=Severity.ERROR if was_used else Severity.NOTE,
        evidence=around(
            sample, starts, "The state is not reset at an end", {state.name(0): state.raw[:, 0]}
        ),
    )


def _stored_after_the_step(sample: Timeline, state: Features, starts: np.ndarray) -> Finding:
    name = state.columns[0].keys[0]
    return Finding(
        f"{code(name)} is the state that came out of each step, not the one that went in",
        "At an episode's first step it is not the initial state, but what follows from that. "
        "Training from it shows the network each observation twice.",
        "Store a copy of the state before the forward pass.",
        column=name,
        where=sample.where(starts),
        severity=Severity.WARNING,
        evidence=around(
            sample, starts, "The state is never the initial one", {state.name(0): state.raw[:, 0]}
        ),
    )


def _was_used(
    dynamics: Dynamics, state: Features, outcomes: np.ndarray, at: np.ndarray
) -> bool | None:
    """Whether the outcomes at some positions follow from the stored state or from zeros, if clear.

    A linear model of the recurrent layer is fitted where no episode ends or begins.
    """
    sample, obs = dynamics.sample, dynamics.obs
    inputs = [] if obs is None else [obs.scaled, following(obs.scaled)]
    design, usual = with_constant(state.scaled, *inputs), sample.inside & previous(sample.inside)
    if not has_enough_rows(design[usual]):
        return None
    weights = weights_of(design[usual], outcomes[usual])
    from_zeros = design[at]
    from_zeros[:, : len(state.mean)] = -state.mean / state.spread
    stored, reset = (
        median(np.linalg.norm(outcomes[at] - terms @ weights, axis=1))
        for terms in (design[at], from_zeros)
    )
    return stored < reset if _CLEARLY * min(stored, reset) < max(stored, reset) else None


CHECK = Check(
    "state-carry",
    Severity.ERROR,
    fires="A recurrent state that goes in is not what the step before gave out, is reset inside "
    "an episode, or is shown by the states that follow to run on across episodes.",
    why="The network remembers another env or episode, or nothing, and training replays it from "
    "states that it never had.",
    fix="Keep one state for each env, store it before the forward pass, and zero it where done.",
    silent="Burn-in, chunks and learned initial states. A stale state that the network resets "
    "from the start flag, as in sb3-contrib and CleanRL, is a note.",
    follows=("episode-boundary", "autoreset-step", "non-finite"),
    topic="recurrent state",
    safe_titles=True,
    run=run,
)
