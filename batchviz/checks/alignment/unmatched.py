"""Columns that are out of step in ways that no rearrangement of a relation would show."""

import numpy as np

from batchviz.checks.base import Finding, Severity
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.pictures import against, around
from batchviz.checks.derived.regression import has_enough_rows, middle, unexplained, with_constant
from batchviz.checks.derived.timeline import following, previous
from batchviz.checks.episodes.autoreset_step import has_reset_rows
from batchviz.model import Role
from batchviz.model.schema import Basis
from batchviz.model.words import code, located

_ONE_INDEX = "Shuffle and sample all columns with one array of indices."
_EXACT = 1e-8
_UNRELATED = 0.95
_FEWEST_ENDS = 3
# A reward that changes this many times more than usual has passed into another episode.
_JUMP = 5


def find(dynamics: Dynamics) -> Finding | None:
    """The finding on the first such column."""
    return (
        _shuffled_advantages(dynamics) or _unrelated_pairs(dynamics) or _shifted_rewards(dynamics)
    )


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
    if unexplained(design, next_obs.scaled).min() < _UNRELATED - 0.1:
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
    lasts = np.flatnonzero(sample.ended & sample.adjacent & previous(is_plain | sample.inside))
    lasts = lasts[sample.inside[lasts + 1]]
    if len(lasts) < _FEWEST_ENDS or not is_plain.any() or has_reset_rows(dynamics):
        return None
    usual = rewards[is_plain]
    # With nothing else to go by, an early reward may as well be a flag that marks the first step.
    flags = sample.batch.schema.decisions.get("flags")
    is_open = flags and flags.basis is Basis.HABIT and sample.runs_on is None
    for shift, fault in ((1, "late"),) if is_open else ((1, "late"), (-1, "early")):
        if (usual == usual[0]).all():  # Only an episode's outcome is rewarded.
            outcomes = rewards[lasts + shift]
            shown = lasts[outcomes != usual[0]] + shift
            # A first reward of zero is a placeholder that some envs give at a reset.
            fits = (rewards[lasts] == usual[0]).all() and rewards[shown].any()
        else:
            changes = np.abs(following(rewards) - rewards)
            ordinary = max(middle(changes[is_plain], 0.9), middle(changes[lasts]))
            shown = lasts + shift
            fits = middle(changes[shown]) > _JUMP * ordinary > 0
        if fits and len(shown) >= _FEWEST_ENDS:
            name, steps = sample.batch.columns_with(Role.REWARD)[0].path, sample.where(shown)
            return Finding(
                f"{code(name)} is one step {fault}",
                f"It passes from one episode to the next a step away from the flags, as at "
                f"{located('step', steps)}.",
                "Store each reward in the row of the action that earned it.",
                column=name,
                where=steps,
                severity=Severity.WARNING,
                evidence=around(
                    sample, shown, "The rewards, and the flagged ends", {code(name): rewards}
                ),
            )
    return None
