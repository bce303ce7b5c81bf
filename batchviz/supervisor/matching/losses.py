"""Summing up what was seen on the way to an update's losses: broadcasts, and the first ratio."""

from collections.abc import Mapping
from typing import Any

import numpy as np

# Rows of the first minibatch whose log-probabilities a capture keeps.
_MOST_ROWS = 1024


def loss_facts(evidence: Mapping[str, Any]) -> dict[str, Any]:
    """Return `losses`, `broadcasts` and `ratio`, as plain data for the checks."""
    losses = evidence.get("losses", [])
    broadcasts = {
        tuple(each["place"]): _broadcast(each) for loss in losses for each in loss["broadcast"]
    }
    traced = [loss for loss in losses if loss["data"]]
    return {"losses": len(traced), "broadcasts": [*broadcasts.values()], "ratio": _ratio(evidence)}


def _broadcast(facts: Mapping[str, Any]) -> dict[str, Any]:
    column, vector = facts["column"], facts["vector"]
    is_known = column is not None and vector is not None
    gaps = np.diff(vector.astype(float)) if is_known else np.zeros(1)
    return {
        **{key: facts[key] for key in ("place", "rows", "is_parameter", "is_widened_here")},
        "is_with_itself": bool(is_known and np.ptp(gaps) and np.array_equal(column[:, 0], vector)),
        "is_evenly_spaced": bool(len(gaps) > 2 and gaps[0] and np.allclose(gaps, gaps[0], 1e-3)),
    }


def _ratio(evidence: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the first ratio of the audited update, if the weights are still the rollout's."""
    for loss in evidence.get("losses", ()):
        is_first = loss["is_before_step"] and loss["update"] == evidence["update"]
        for ratio in loss["ratio"]:
            if not (is_first and evidence["starts_update"]) or ratio["new"] is None:
                return None
            return {
                "place": ratio["place"],
                "new": ratio["new"].ravel()[:_MOST_ROWS].tolist(),
                "old": ratio["old"].ravel()[:_MOST_ROWS].tolist(),
                "is_full_precision": ratio["is_full_precision"],
                "is_actor_trained": evidence["is_actor_trained"],
            }
    return None
