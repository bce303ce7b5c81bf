"""Columns that are out of step in ways that no rearrangement of a relation would show."""

import numpy as np

from batchviz.checks.base import Finding, Severity
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.evidence_builders import against, around, observations_around
from batchviz.checks.derived.regression import (
    has_enough_rows,
    median,
    unexplained,
    weights_of,
    with_constant,
)
from batchviz.checks.derived.timeline import following, previous
from batchviz.checks.evidence import Evidence
from batchviz.model import Role
from batchviz.model.name_hints import is_named_earlier
from batchviz.model.schema import FlagsMark
from batchviz.model.words import code

_ONE_INDEX = "Shuffle and sample all columns with one array of indices."
_EXACT = 1e-8
_UNRELATED = 0.95
_FEWEST_ENDS = 3
_FEWEST_CHANGES = 10
# A reward that is this many times further from its prediction than usual is another step's.
_FAR = 5
# The best of several unrelated features seems a little related.
_SLIGHTLY_RELATED = 0.85
_MOST_ENDS = 0.7
_CLEARLY_LESS = 0.8


def find(dynamics: Dynamics) -> Finding | None:
    """The finding on the first such column."""
    kinds = (
        _shuffled_advantages,
        _unrelated_pairs,
        _shifted_rewards,
        _one_envs_rewards,
        _one_envs_finals,
        _current_as_previous,
    )
    return next(filter(None, (kind(dynamics) for kind in kinds)), None)


def _shuffled_advantages(dynamics: Dynamics) -> Finding | None:
    """Advantages that are the returns less the values, but those of other rows."""
    batch, roles = dynamics.sample.batch, (Role.ADVANTAGE, Role.VALUE_TARGET, Role.VALUE)
    advantages, returns, values = map(dynamics.sample.numbers, roles)
    if advantages is None or returns is None or values is None:
        return None
    if not unexplained(with_constant(returns - values), advantages) > _UNRELATED:
        return None
    advantages, returns, values = (np.asarray(batch.series(role), float) for role in roles)
    if not unexplained(with_constant(np.sort(returns - values)), np.sort(advantages)) < _EXACT:
        return None
    name = batch.columns_with(Role.ADVANTAGE)[0].path
    return Finding(
        f"{code(name)} belongs to other rows",
        "It holds exactly the returns less the values, but in another order.",
        _ONE_INDEX,
        column=name,
        evidence=against(
            "These should lie on one line",
            "return less value",
            returns - values,
            {code(name): advantages},
        ),
    )


def _unrelated_pairs(dynamics: Dynamics) -> Finding | None:
    """In a sample from a continuous world, next observations that owe nothing to their rows."""
    sample, obs, next_obs = dynamics.sample, dynamics.obs, dynamics.next_obs
    if not obs or not next_obs or not obs.is_continuous or sample.batch.schema.is_in_time:
        return None
    design = with_constant(obs.scaled, dynamics.action_terms)
    if sample.ended.mean() > 0.5 or len(obs.entries) < 2 or not has_enough_rows(design[::4]):
        return None
    if unexplained(design, next_obs.scaled).min() < _SLIGHTLY_RELATED:
        return None
    name = next_obs.columns[0].keys[0]
    return Finding(
        f"{code(name)} belongs to other rows",
        "No part of it depends on its row's observation or action.",
        _ONE_INDEX,
        column=name,
        severity=Severity.WARNING,
        evidence=against(
            "One step seldom moves an observation far",
            obs.name(0).strip("`"),
            obs.raw[:, 0],
            {next_obs.name(0): next_obs.raw[:, 0]},
        ),
    )


def _shifted_rewards(dynamics: Dynamics) -> Finding | None:
    """Rewards in which an episode's end shows one step away from its flag."""
    sample, rewards = dynamics.sample, dynamics.sample.numbers(Role.REWARD)
    if rewards is None or not sample.batch.schema.is_in_time or not sample.ended.any():
        return None
    is_plain = sample.inside & previous(sample.inside) & following(sample.inside)
    lasts = np.flatnonzero(sample.ended & sample.adjacent & previous(sample.inside))
    lasts = lasts[sample.inside[lasts + 1]]
    if len(lasts) < _FEWEST_ENDS or not is_plain.any() or dynamics.has_reset_rows:
        return None
    usual = rewards[is_plain]
    opens_with_zero = usual.all() and not rewards[lasts + 1].any()
    # With nothing else to go by, an early reward may as well be a flag that marks the first step.
    shifts = {1: "late"} if sample.flags_may_mark_starts else {1: "late", -1: "early"}
    if sample.batch.schema.value("flags") == FlagsMark.FIRST and not dynamics.is_predictable:
        del shifts[1]  # And a late one may be a flag that marks the last.
    for shift, fault in shifts.items():
        if (usual == usual[0]).all():  # Only an episode's outcome is rewarded.
            outcomes = rewards[lasts + shift]
            shown = lasts[outcomes != usual[0]] + shift
            # A first reward of zero is a placeholder that some envs give at a reset.
            fits = (rewards[lasts] == usual[0]).all() and rewards[shown].any()
        elif opens_with_zero:  # The previous reward is stored, which starts at zero.
            shown, fits = lasts + 1, shift == 1 and _fit_better_earlier(dynamics, rewards, is_plain)
        else:
            shown = lasts + (shift == 1)
            fits = _belong_to_neighbours(dynamics, rewards, is_plain, shown, shift)
        if fits and len(shown) >= _FEWEST_ENDS:
            name, steps = sample.batch.columns_with(Role.REWARD)[0].path, sample.where(shown)
            return Finding(
                f"{code(name)} is one step {fault}",
                f"It passes from one episode to the next a step away from the flags, as at "
                f"{sample.located(steps)}.",
                "Store each reward in the row of the action that earned it.",
                column=name,
                where=steps,
                severity=Severity.WARNING,
                evidence=around(
                    sample, shown, "The rewards, and the flagged ends", {code(name): rewards}
                ),
            )
    return None


def _belong_to_neighbours(
    dynamics: Dynamics, rewards: np.ndarray, usual: np.ndarray, at: np.ndarray, shift: int
) -> bool:
    """Whether the rewards beside some resets fit not their own step but the other episode's."""
    if dynamics.obs is None or not dynamics.is_predictable or not (rewards % 1).any():
        return False
    obs = dynamics.obs.scaled
    design = with_constant(obs, obs**2, dynamics.action_terms)
    if not has_enough_rows(design[usual]):
        return False
    errors = np.abs(rewards - design @ weights_of(design[usual], rewards[usual]))
    from_neighbour = np.abs(rewards[at] - rewards[at - shift])
    ordinary = max(median(errors[usual]), median(from_neighbour) / 2)
    # A reward that runs smoothly across a reset, as a normalised one may, is nearer to neither.
    from_own = np.abs(rewards[at] - rewards[at + shift])
    is_nearer = (errors[at] > from_neighbour) & (from_own > 2 * from_neighbour)
    return median(errors[at]) > _FAR * ordinary and bool(np.mean(is_nearer) > _MOST_ENDS)


def _fit_better_earlier(dynamics: Dynamics, rewards: np.ndarray, at: np.ndarray) -> bool:
    """Whether each observation explains the following row's reward better than its own row's."""
    if dynamics.obs is None:
        return False
    design = with_constant(dynamics.obs.scaled, dynamics.obs.scaled**2)[at]
    own, later = (unexplained(design, each[at]) for each in (rewards, following(rewards)))
    return has_enough_rows(design) and bool(later < _CLEARLY_LESS * own)


def _one_envs_rewards(dynamics: Dynamics) -> Finding | None:
    """The same rewards in every stream, which one stream's steps explain and no other's do."""
    sample, obs, rewards = dynamics.sample, dynamics.obs, dynamics.sample.numbers(Role.REWARD)
    count = len(sample.heads)
    if rewards is None or obs is None or count < 2 or len(sample) % count or not rewards.std():
        return None
    by_stream = rewards.reshape(count, -1)
    if (by_stream != by_stream[0]).any() or not dynamics.is_predictable:
        return None
    then = dynamics.next_obs.scaled if dynamics.next_obs else following(obs.scaled)
    terms = np.hstack([obs.scaled, then, dynamics.action_terms])
    designs = with_constant(terms, terms**2).reshape(count, by_stream.shape[1], -1)
    if not has_enough_rows(designs[0]):
        return None
    left = np.array([unexplained(design, by_stream[0]) for design in designs])
    if not median(np.sort(left)[1:]) > max(0.25, 10 * left.min()):
        return None
    name = sample.batch.columns_with(Role.REWARD)[0].path
    owner = sample.steps[sample.heads[np.argmin(left)]]
    return Finding(
        f"{code(name)} is that of one env or agent, given to all {count:,}",
        f"It follows from the steps of the one that begins at step {owner:,}, and from no other's.",
        "Index the reward by env or agent where it is stored.",
        column=name,
        severity=Severity.WARNING,
        evidence=Evidence.of(
            "How much of the reward each one's own steps explain",
            "env or agent",
            np.arange(count),
            {"share explained": 1 - left},
            style="bars",
        ),
    )


def _one_envs_finals(dynamics: Dynamics) -> Finding | None:
    """Envs that are truncated together, in different states, and have one final observation."""
    sample, ends = dynamics.sample, np.flatnonzero(dynamics.sample.truncated)
    if sample.pair_hashes is None or len(ends) < 2 or not dynamics.is_predictable:
        return None
    _, first, kind = np.unique(sample.pair_hashes[1][ends], return_index=True, return_inverse=True)
    is_shared = np.bincount(kind)[kind] > 1
    is_shared &= sample.time_of(ends) == sample.time_of(ends[first[kind]])
    wrong = ends[is_shared & (dynamics.jumps_within[ends] > 1)]
    if 3 * len(wrong) < len(ends) or sample.runs_on is None or sample.runs_on[wrong].any():
        return None
    name, steps = sample.batch.columns_with(Role.NEXT_OBSERVATION)[0].keys[0], sample.where(wrong)
    return Finding(
        f"{code(name)} is another env's final observation at {sample.located(steps)}",
        "Envs that end at the same moment all have the same one.",
        'Index `info["final_obs"]` by the env.',
        column=name,
        where=steps,
        evidence=observations_around(dynamics, wrong, "The next observation jumps at the end"),
    )


def _current_as_previous(dynamics: Dynamics) -> Finding | None:
    """A column that is named like the previous action or reward, and holds the step's own."""
    sample = dynamics.sample
    for column in filter(is_named_earlier, sample.batch.columns_without_role):
        earlier = sample.numbers_of(column)
        for role in (Role.ACTION, Role.REWARD):
            own = sample.numbers(role)
            if earlier is None or own is None or (earlier != own).any():
                continue
            if np.count_nonzero((own != following(own)) & sample.inside) >= _FEWEST_CHANGES:
                name = code(column.path)
                return Finding(
                    f"{name} holds the step's own {role}",
                    "A network that reads it is shown what it is meant to predict.",
                    "Store it before overwriting it.",
                    column=column.path,
                    evidence=around(
                        sample, np.zeros(1, int), "The two are equal", {name: earlier, role: own}
                    ),
                )
    return None
