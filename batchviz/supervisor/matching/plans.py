"""Giving the minibatches of an audit to the slicing checks, as an observed plan."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from batchviz.probe.minibatches import BY_ENV, Minibatches
from batchviz.supervisor.matching.batches import MatchedBatch
from batchviz.supervisor.matching.minibatches import Minibatch
from batchviz.supervisor.matching.source_lines import spelled


def plan_settings(
    batch: MatchedBatch,
    evidence: Mapping[str, Any],
    found: Sequence[Minibatch | None],
    is_regular: bool,
    folder: str,
) -> dict[str, Any]:
    """Return the capture's settings for the minibatches that were found; none if none were.

    Args:
        is_regular: Whether the update had as many losses as the last. If not, and it ends within
            its first pass, it may have stopped on purpose, as PPO does at a target KL.
    """
    own = [
        each for each in found if each and (batch.is_replay or each.update == evidence["update"])
    ]
    if not own:
        return {}
    # An actor's and a critic's loss on one minibatch are one use of its rows.
    uses = own[:1] + [
        b for a, b in pairwise(own) if b.strays or not np.array_equal(a.steps, b.steps)
    ]
    epochs = _epochs(uses)
    plan = Minibatches(BY_ENV)
    for number, each in enumerate(uses):
        plan.add(each.steps, columns=each.strays, epoch=epochs[number] if epochs else None)
        if each.strays and not plan.sources:
            plan.sources.update(
                {
                    name: spelled(place, folder, with_source=False)
                    for name, place in each.places.items()
                }
            )
    rows, steps = sum(len(each.steps) for each in uses), len(batch.placement.steps)
    is_fresh = batch.is_fresh(evidence).all()
    is_seen = evidence["starts_update"] and all(each.is_whole for each in own)
    is_ended = rows >= steps or bool(epochs) or (evidence["is_complete"] and is_regular)
    plan.is_complete = bool(is_fresh and is_seen and is_ended and not batch.is_replay)
    is_guarded = all(each.is_finite for each in own if len(each.steps) == 1)
    return {"minibatches": plan.table(), "params": {"single_row_ok": is_guarded}}


def _epochs(minibatches: Sequence[Minibatch]) -> list[int]:
    """Return each one's pass, if there are several passes over the very same rows, or else none."""
    passes: list[set[int]] = [set()]
    epochs = []
    for each in minibatches:
        steps = set(each.steps.tolist())
        if steps & passes[-1]:
            passes.append(set())
        passes[-1] |= steps
        epochs.append(len(passes) - 1)
    *whole, last = passes
    are_alike = whole and all(each == whole[0] for each in whole) and last <= whole[0]
    return epochs if are_alike else []
