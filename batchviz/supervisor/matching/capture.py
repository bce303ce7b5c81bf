"""Making a capture of one audit's evidence: the batch, its minibatches, and facts for checks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from batchviz.checks.job.relations import Relation
from batchviz.model import Role
from batchviz.model.roles import FLAGS, MAIN_ROLES
from batchviz.probe.labels import Part
from batchviz.supervisor.matching import time_limits
from batchviz.supervisor.matching.batches import FoundBatch, find_batch
from batchviz.supervisor.matching.flags import is_on
from batchviz.supervisor.matching.losses import loss_facts
from batchviz.supervisor.matching.matches import Match
from batchviz.supervisor.matching.minibatches import Minibatch, minibatches_of, unfilled_rows
from batchviz.supervisor.matching.networks import training_facts
from batchviz.supervisor.matching.objectives import objective_facts
from batchviz.supervisor.matching.plans import plan_settings
from batchviz.supervisor.matching.source_lines import place_of_writing, spelled
from batchviz.supervisor.matching.stored import Stored
from batchviz.supervisor.matching.truth import Source, Truth, truths
from batchviz.supervisor.matching.wrappers import compare_wrappers

Capture = dict[str, Any]

# Columns that are taken from the env's log, where the trainer keeps none of their kind.
TRUNCATED, ENV, TRAINED = "env_truncated", "env_id", "loss_mask"
# Numbers of one step that a finding quotes, and steps that it lists.
_QUOTED_NUMBERS = 4
_MOST_STEPS = 10_000
# Steps of the env's log that stand in for a batch that was not found.
_STAND_IN_STEPS = 1000


def audit_capture(
    envelope: Mapping[str, Any], sources: Sequence[Source], losses_before: int
) -> Capture:
    """Return the capture that takes the place of a file of evidence.

    Args:
        envelope: That file. Its `batch` is the evidence.
        sources: The envs' logs, of this process or of the workers that sample for it.
        losses_before: How many losses the audit before had traced.
    """
    evidence, folder = envelope["batch"], envelope["context"]["folder"]
    losses, tables = evidence.get("losses", []), truths(sources)
    with np.errstate(all="ignore"):
        batch = find_batch([Stored(**column) for column in evidence["columns"]], tables)
        minibatches = minibatches_of(batch, losses) if batch else []
        audit = {
            "update": evidence.get("update"),
            "env": batch.placement.truth.name if batch else next((t.name for t in tables), None),
            "wrappers": compare_wrappers(evidence["sources"]),
            "minibatches": sum(each is not None for each in minibatches),
            "objectives": objective_facts(losses, batch, minibatches),
            **loss_facts(evidence, batch, minibatches),
        }
    if "training" in evidence:
        audit["training"] = training_facts(evidence["training"])
    if batch:
        audit["columns"] = [_column_facts(match, batch, folder) for match in batch.matches]
        audit["lines"] = {
            name: spelled(place_of_writing(each.column, folder), folder)
            for each, name in batch.names.items()
        }
        audit["time_limits"] = time_limits.facts(batch, folder)
        audit["unfilled"] = unfilled_rows(batch, losses)
        table, settings = _table(batch, evidence, minibatches)
        is_regular = len(losses) == losses_before
        settings |= plan_settings(batch, evidence, minibatches, is_regular, folder)
        if TRAINED in table and "minibatches" in settings:  # A pass then has fewer rows.
            settings["minibatches"]["complete"] = False
        settings = _with_trainers_word(settings, evidence["settings"])
        part = Part.BATCH
    else:
        table, settings, part = _stand_in(tables, losses)
    context = {**envelope["context"], "audit": with_lines(audit, folder)}
    if evidence["env_steps"]:
        context["step"] = evidence["env_steps"]
    return {**envelope, "part": part, "batch": table, "settings": settings, "context": context}


def _with_trainers_word(settings: dict[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    """Add what a library's trainer says of itself: its discounts, and how it cuts sequences.

    Padded sequences cannot be told from their values, so there the rule replaces what was seen.
    """
    if known.get("rule") != "sb3.recurrent":
        return settings | {name: known[name] for name in ("gamma", "lambda_") if name in known}
    return {name: value for name, value in settings.items() if name != "minibatches"} | dict(known)


def with_lines(facts: Any, folder: str) -> Any:
    """Return facts with each place spelled as its file, line and source."""
    if isinstance(facts, list):
        return [with_lines(each, folder) for each in facts]
    if not isinstance(facts, dict):
        return facts
    return {
        key: spelled(each, folder) if key.endswith("place") else with_lines(each, folder)
        for key, each in facts.items()
    }


def _column_facts(match: Match, batch: FoundBatch, folder: str) -> dict[str, Any]:
    """Return what `differs-from-env` needs of a match."""
    column = match.candidate.column
    facts = {"role": str(match.role), "relation": str(match.relation), "variable": column.name}
    facts = {**facts, "column": batch.names[match.candidate], "dtype": str(column.values.dtype)}
    is_faultless = match.relation.is_honest and match.relation is not Relation.SHAPED
    if is_faultless or match.wrong is None or not match.wrong.any():
        return facts
    steps = np.flatnonzero(match.wrong)
    truth, positions = batch.placement.truth, batch.placement.steps[steps]
    return {
        **facts,
        "steps": steps[:_MOST_STEPS].tolist(),
        "count": len(steps),
        "is_at_starts": bool((truth.episode_start[positions] == positions).all()),
        "expected": match.expected[steps[0], :_QUOTED_NUMBERS].astype(float).tolist(),
        "actual": match.candidate.rows[steps[0], :_QUOTED_NUMBERS].tolist(),
        "place": place_of_writing(column, folder),
    }


def _table(
    batch: FoundBatch, evidence: Mapping[str, Any], minibatches: Sequence[Minibatch | None]
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the batch's columns, and the settings that say how to read them."""
    placement, truth = batch.placement, batch.placement.truth
    table = {name: each.cells for each, name in batch.names.items()}
    roles = dict.fromkeys((*MAIN_ROLES, Role.NEXT_OBSERVATION, *FLAGS), "")
    for match in batch.matches:
        name = roles[match.role] = batch.names[match.candidate]
        if match.role is Role.EPISODE_START and match.candidate.rows.mean() > 0.5:
            table[name] = is_on(match.candidate)
        if match.role in (Role.OBSERVATION, Role.NEXT_OBSERVATION) and truth.has_images:
            roles[match.role] = ""  # Sums of images, in which checks would see what is not there.
    if time_limits.are_unmarked(batch):
        table[TRUNCATED] = (truth.truncated | truth.is_cut)[placement.steps]
        roles[Role.TRUNCATED] = TRUNCATED
    if _skips_reset_steps(batch, evidence, minibatches):
        table[TRAINED], roles[Role.MASK] = ~truth.is_reset[placement.steps], TRAINED
    assume = {"axes": "time", "order": "time"}
    if placement.grid_rows is not None:
        envs, assume["axes"] = placement.positions.shape[1], "time,env"
        table = {k: v.reshape(envs, -1, *v.shape[1:]).swapaxes(0, 1) for k, v in table.items()}
    elif (stretches := _stretches(truth, placement.steps)).any():
        table[ENV], roles[Role.ENV_ID] = stretches, ENV
    if batch.match(Role.DONE, Role.TERMINATED, Role.NOT_DONE):
        assume["flags"] = "last"
    return table, {"roles": {str(role): name for role, name in roles.items()}, "assume": assume}


def _skips_reset_steps(
    batch: FoundBatch, evidence: Mapping[str, Any], minibatches: Sequence[Minibatch | None]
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


def _stretches(truth: Truth, steps: np.ndarray) -> np.ndarray:
    """Number the runs of steps that one env took in a row. Any step may follow an end."""
    is_break = (truth.after[steps[:-1]] != steps[1:]) & ~truth.is_last[steps[:-1]]
    return np.concatenate([[0], np.cumsum(is_break)])


def _stand_in(
    tables: Sequence[Truth], losses: Sequence[Mapping[str, Any]]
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
