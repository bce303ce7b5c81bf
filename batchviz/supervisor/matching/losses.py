"""Summing up what was seen on the way to an update's losses: broadcasts, and the first ratio."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from batchviz.supervisor.matching.batches import MatchedBatch
from batchviz.supervisor.matching.minibatches import Minibatch

# Rows of the first minibatch whose log-probabilities a capture keeps.
_MOST_ROWS = 1024
# Zeros and ones are a mask if more of them than this are ones. Fewer may be actions.
_FULLEST_ACTIONS = 0.7
# A few of a job's steps may be those of an evaluation or a check of the env.
_NEARLY_ALL = 0.9


def loss_facts(
    evidence: Mapping[str, Any], batch: MatchedBatch | None, found: Sequence[Minibatch | None]
) -> dict[str, Any]:
    """Return `losses`, `broadcasts` and `ratio`, as plain data for the checks."""
    losses = evidence.get("losses", [])
    broadcasts = {
        tuple(each["place"]): _broadcast(each) for loss in losses for each in loss["broadcast"]
    }
    traced = [loss for loss in losses if loss["data"]]
    return {
        "losses": len(traced),
        "broadcasts": [*broadcasts.values()],
        "ratio": _ratio(evidence, batch, found),
    }


def _broadcast(facts: Mapping[str, Any]) -> dict[str, Any]:
    column, vector = facts["column"], facts["vector"]
    is_known = column is not None and vector is not None
    gaps = np.diff(vector.astype(float)) if is_known else np.zeros(1)
    return {
        **{key: facts[key] for key in ("place", "rows", "is_parameter", "is_widened_here")},
        "is_with_itself": bool(is_known and np.ptp(gaps) and np.array_equal(column[:, 0], vector)),
        "is_evenly_spaced": bool(len(gaps) > 2 and gaps[0] and np.allclose(gaps, gaps[0], 1e-3)),
    }


def _ratio(
    evidence: Mapping[str, Any], batch: MatchedBatch | None, found: Sequence[Minibatch | None]
) -> dict[str, Any] | None:
    """Return the first ratio of the audited update, if no step has changed its weights yet."""
    losses = evidence.get("losses", ())
    number = next((number for number, loss in enumerate(losses) if loss["ratio"]), None)
    if number is None or not evidence["starts_update"]:
        return None
    loss, ratio = losses[number], losses[number]["ratio"][0]
    is_first = loss["is_before_step"] and loss["update"] == evidence["update"]
    # `exp(old - new)` is also how the divergence from a reference policy is estimated.
    if not is_first or ratio["is_reversed"] or ratio["new"] is None or ratio["old"] is None:
        return None
    new, old = ratio["new"].ravel(), ratio["old"].ravel()
    is_kept = _unmasked(loss, len(new))
    is_on_policy = evidence["is_actor_trained"]
    if batch and is_on_policy:
        first = found[number]
        is_fresh = first is not None and batch.is_fresh(evidence)[first.steps].all()
        is_on_policy = is_fresh or _is_never_cleared(evidence, batch, found)
    return {
        "place": ratio["place"],
        "new": new[is_kept][:_MOST_ROWS].tolist(),
        "old": old[is_kept][:_MOST_ROWS].tolist(),
        "is_full_precision": ratio["is_full_precision"],
        "is_on_policy": bool(is_on_policy),
    }


def _unmasked(loss: Mapping[str, Any], rows: int) -> np.ndarray:
    """Return (rows,) which rows no mask of the loss leaves out."""
    is_kept = np.ones(rows, bool)
    for data in loss["data"]:
        values = data["values"].ravel()
        if len(values) == rows and values.dtype.kind in "bf" and np.isin(values, (0, 1)).all():
            is_mask = values.mean() > (0.5 if values.dtype.kind == "b" else _FULLEST_ACTIONS)
            is_kept &= (values != 0) | ~is_mask
    return is_kept


def _is_never_cleared(
    evidence: Mapping[str, Any], batch: MatchedBatch, found: Sequence[Minibatch | None]
) -> bool:
    """Return whether the batch has all of the job's steps, and is passed over, not sampled."""
    steps = len(batch.placement.steps)
    if steps < _NEARLY_ALL * evidence["env_steps"]:
        return False
    one_pass = np.concatenate([np.zeros(0, int), *(each.steps for each in found if each)])[:steps]
    return len(np.unique(one_pass)) == len(one_pass) > steps / 2
