"""Making a capture of one audit's evidence: the batch, its minibatches, and facts for checks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from batchviz.checks.job.relations import UNREMARKABLE
from batchviz.probe.labels import Part
from batchviz.supervisor.matching import time_limits
from batchviz.supervisor.matching.batches import MatchedBatch, find_batch
from batchviz.supervisor.matching.losses import loss_facts
from batchviz.supervisor.matching.matches import Match
from batchviz.supervisor.matching.minibatches import minibatches_of, unfilled_rows
from batchviz.supervisor.matching.networks import training_facts
from batchviz.supervisor.matching.objectives import objective_facts
from batchviz.supervisor.matching.placing import MIN_ROWS
from batchviz.supervisor.matching.plans import plan_settings
from batchviz.supervisor.matching.source_lines import place_of_writing, spelled, with_lines
from batchviz.supervisor.matching.stored import Stored
from batchviz.supervisor.matching.table import TRAINED, stand_in, table_of_batch
from batchviz.supervisor.matching.truth import NONE, EnvSteps, SourceColumns, truths
from batchviz.supervisor.matching.unstored import LENT, with_env_steps
from batchviz.supervisor.matching.wrappers import compare_wrappers

Capture = dict[str, Any]

# Numbers of one step that a finding quotes, and steps that it lists.
_QUOTED_NUMBERS = 4
_MOST_STEPS = 10_000


def audit_capture(
    envelope: Mapping[str, Any], sources: Sequence[SourceColumns], losses_before: int
) -> Capture:
    """Return the capture that takes the place of a file of evidence.

    Args:
        envelope: That file. Its `batch` is the evidence.
        sources: The envs' logs, of this process or of the workers that sample for it.
        losses_before: How many losses the audit before had traced.
    """
    evidence, folder = envelope["batch"], envelope["context"]["folder"]
    losses = [defaultdict(list, loss) for loss in evidence.get("losses", ())]
    evidence, tables = {**evidence, "losses": losses}, truths(sources)
    with np.errstate(all="ignore"):
        batch = _batch_of(evidence, tables)
        minibatches = minibatches_of(batch, losses) if batch else []
        audit: dict[str, Any] = {
            "update": evidence.get("update"),
            "env": batch.placement.truth.name if batch else next((t.name for t in tables), None),
            "wrappers": compare_wrappers(evidence["sources"]),
            "minibatches": sum(each is not None for each in minibatches),
            "objectives": objective_facts(losses, batch, minibatches),
            "has_td_target": bool(batch and batch.is_replay and any(e["target"] for e in losses)),
            "recurrent": _recurrent_facts(evidence.get("recurrent"), tables),
            **loss_facts(evidence, batch, minibatches),
        }
    if "training" in evidence:
        audit["training"] = training_facts(evidence["training"])
    if batch:
        own = [match for match in batch.matches if match.candidate.column.variable != LENT]
        audit["columns"] = [_column_facts(match, batch, folder) for match in own]
        audit["lines"] = {
            name: spelled(place_of_writing(each.column, folder), folder)
            for each, name in batch.names.items()
        }
        # Monte Carlo returns end with the episode, however that ends.
        is_lent = len(own) < len(batch.matches)
        audit["time_limits"] = (
            {"are_handled": True} if is_lent else time_limits.facts(batch, folder)
        )
        audit["unfilled"] = unfilled_rows(batch, losses)
        table, settings = table_of_batch(batch, evidence, minibatches)
        is_regular = len(losses) == losses_before and not evidence["may_stop_early"]
        settings |= plan_settings(batch, evidence, minibatches, is_regular, folder)
        if TRAINED in table and "minibatches" in settings:  # A pass then has fewer rows.
            settings["minibatches"]["complete"] = False
        settings = _with_trainer_settings(settings, evidence["settings"])
        part = Part.BATCH
    else:
        table, settings, part = stand_in(tables, losses)
    context = {**envelope["context"], "audit": with_lines(audit, folder)}
    if evidence["env_steps"]:
        context["step"] = evidence["env_steps"]
    return {**envelope, "part": part, "batch": table, "settings": settings, "context": context}


def _batch_of(evidence: Mapping[str, Any], tables: Sequence[EnvSteps]) -> MatchedBatch | None:
    """Return the batch among the stored columns, or else among those of a rollout's graph."""
    columns = [Stored(**column) for column in evidence["columns"]]
    batch = find_batch([column for column in columns if not column.is_live], tables)
    if batch is None and tables and evidence["env_steps"] and evidence.get("starts_update"):
        return find_batch(with_env_steps(columns, tables[0], evidence["fresh_from"]), tables[:1])
    return batch


def _recurrent_facts(facts: Any, tables: Sequence[EnvSteps]) -> dict[str, Any] | None:
    """Add how many episodes `ends`, if a recurrent layer acted for most of the logged steps."""
    if not facts or not tables:
        return None
    truth = tables[0]
    if 2 * facts["steps"] * (truth.env.max() + 1) < len(truth) or facts["steps"] < MIN_ROWS:
        return None
    return {**facts, "ends": int((truth.is_last & (truth.after != NONE)).sum())}


def _with_trainer_settings(settings: dict[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    """Add what a library's trainer says of itself: its discounts, and how it cuts sequences.

    Padded sequences cannot be told from their values, so there the rule replaces what was seen.
    """
    if known.get("rule") != "sb3.recurrent":
        return settings | {name: known[name] for name in ("gamma", "lambda_") if name in known}
    return {name: value for name, value in settings.items() if name != "minibatches"} | dict(known)


def _column_facts(match: Match, batch: MatchedBatch, folder: str) -> dict[str, Any]:
    """Return what `differs-from-env` needs of a match."""
    column = match.candidate.column
    facts = {"role": str(match.role), "relation": str(match.relation), "variable": column.name}
    facts = {**facts, "column": batch.names[match.candidate], "dtype": str(column.values.dtype)}
    if match.relation in UNREMARKABLE or match.wrong is None or not match.wrong.any():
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
