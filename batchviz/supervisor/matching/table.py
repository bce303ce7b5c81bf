"""The columns that an audit's capture holds, and the settings that say how to read them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from batchviz.checks.derived.regression import distance_from_standard
from batchviz.model import Role
from batchviz.model.roles import FLAGS, MAIN_ROLES
from batchviz.probe.labels import Part
from batchviz.supervisor.matching import time_limits
from batchviz.supervisor.matching.batches import MatchedBatch
from batchviz.supervisor.matching.minibatches import Minibatch
from batchviz.supervisor.matching.truth import EnvSteps

# Columns that are taken from the env's log, where the trainer keeps none of their kind.
TERMINATED, TRUNCATED, ENV, TRAINED = "env_terminated", "env_truncated", "env_id", "loss_mask"
# Steps of the env's log that stand in for a batch that was not found.
_STAND_IN_STEPS = 1000
# How far the mean and spread of standardised numbers are from 0 and 1.
_ROUNDING = 1e-4


def table_of_batch(
    batch: MatchedBatch, evidence: Mapping[str, Any], minibatches: Sequence[Minibatch | None]
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the batch's columns, and the settings that say how to read them."""
    placement, truth = batch.placement, batch.placement.truth
    table = {name: each.cells for each, name in batch.names.items()}
    roles = dict.fromkeys((*MAIN_ROLES, Role.NEXT_OBSERVATION, *FLAGS), "")
    for match in batch.matches:
        name = roles[match.role] = batch.names[match.candidate]
        if match.role is Role.EPISODE_START and match.candidate.is_inverted:
            table[name] = match.candidate.is_on
        if match.role in (Role.OBSERVATION, Role.NEXT_OBSERVATION) and truth.has_images:
            roles[match.role] = ""  # Sums of images, in which checks would see what is not there.
    if time_limits.are_unmarked(batch):
        table[TRUNCATED] = truth.is_limit[placement.steps]
        roles[Role.TRUNCATED] = TRUNCATED
    if not batch.match(*FLAGS) and not batch.is_replay and truth.is_end[placement.steps].any():
        table[TERMINATED], roles[Role.TERMINATED] = truth.is_end[placement.steps], TERMINATED
    if _has_standard_returns(batch):
        roles[Role.ADVANTAGE] = roles[Role.VALUE] = ""
    if _skips_reset_steps(batch, evidence, minibatches):
        table[TRAINED], roles[Role.MASK] = ~truth.is_reset[placement.steps], TRAINED
    assume = {"axes": "time", "order": "time"}
    if placement.grid_rows is not None:
        envs, assume["axes"] = placement.positions.shape[1], "time,env"
        table = {k: v.reshape(envs, -1, *v.shape[1:]).swapaxes(0, 1) for k, v in table.items()}
    elif (stretches := _stretches(truth, placement.steps)).any():
        table[ENV], roles[Role.ENV_ID] = stretches, ENV
    if batch.match(Role.DONE, Role.TERMINATED, Role.NOT_DONE) or TERMINATED in table:
        assume["flags"] = "last"
    return table, {"roles": {str(role): name for role, name in roles.items()}, "assume": assume}


def _has_standard_returns(batch: MatchedBatch) -> bool:
    """Return whether the advantages are standardised returns less values, and so no GAE."""
    rows = {each.column.hint: each.rows for each in reversed(batch.others)}
    advantages, values = rows.get(Role.ADVANTAGE), rows.get(Role.VALUE)
    if advantages is None or values is None or advantages.shape != values.shape:
        return False
    return distance_from_standard(advantages + values) < _ROUNDING


def _skips_reset_steps(
    batch: MatchedBatch, evidence: Mapping[str, Any], minibatches: Sequence[Minibatch | None]
) -> bool:
    """Return whether the losses leave out, or mask, the steps in which a vector env only resets."""
    is_reset = batch.placement.truth.is_reset[batch.placement.steps]
    pairs = [pair for pair in zip(minibatches, evidence.get("losses", ()), strict=False) if pair[0]]
    if not is_reset.any() or not pairs or TRAINED in batch.names.values():
        return False
    for minibatch, loss in pairs:
        resets = is_reset[minibatch.steps]  # type: ignore[union-attr]
        masks = (
            data["values"].ravel() for data in loss["data"] if data["values"].size == len(resets)
        )
        if resets.any() and not any(((mask == 0) == resets).all() for mask in masks):
            return False
    return True


def _stretches(truth: EnvSteps, steps: np.ndarray) -> np.ndarray:
    """Number the runs of steps that one env took in a row. Any step may follow an end."""
    is_break = (truth.after[steps[:-1]] != steps[1:]) & ~truth.is_last[steps[:-1]]
    return np.concatenate([[0], np.cumsum(is_break)])


def stand_in(
    tables: Sequence[EnvSteps], losses: Sequence[Mapping[str, Any]]
) -> tuple[dict[str, np.ndarray], dict[str, Any], str]:
    """Return a batch for findings to hang on, where the trainer's was not found.

    It is the env's latest rewards, or else the tensors of a loss. No check is to read much in it.
    """
    if tables:
        steps = tables[0].by_env[-_STAND_IN_STEPS:]
        table = {"env_rewards": tables[0].reward[steps, 0]}
        return table, {"roles": {"reward": "env_rewards"}}, Part.UNFINISHED
    data = next((loss["data"] for loss in losses if loss["data"]), [{"values": np.zeros(1)}])
    rows = len(data[0]["values"])
    table = {f"input {n}": d["values"] for n, d in enumerate(data) if len(d["values"]) == rows}
    roles = dict.fromkeys(map(str, (*MAIN_ROLES, Role.NEXT_OBSERVATION, *FLAGS)), "")
    return table, {"roles": roles, "assume": {"axes": "time", "order": "shuffled"}}, Part.MINIBATCH
