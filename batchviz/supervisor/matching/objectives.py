"""Look what a loss asks of the networks: its TD targets, and which way it pushes the policy."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from batchviz.model import Role
from batchviz.model.roles import FLAGS
from batchviz.supervisor.matching.batches import MatchedBatch
from batchviz.supervisor.matching.fits import is_close
from batchviz.supervisor.matching.minibatches import Minibatch
from batchviz.supervisor.matching.placing import MIN_ROWS

Facts = Mapping[str, Any]
Look = tuple[str, Any, bool]
"""A slip that a line of the script could have, the line, and whether it showed in one loss."""

# Where nothing is clipped, a log-probability's gradient is minus its advantage, but for a scale.
_ALIKE = 0.7
# A TD target is made of the first, and what has the others in it is a prediction or an error.
_OF_A_TARGET = {Role.REWARD, Role.NEXT_OBSERVATION}
_OF_THE_STEP = {Role.OBSERVATION, Role.ACTION}


def objective_facts(
    losses: Sequence[Facts], batch: MatchedBatch | None, found: Sequence[Minibatch | None]
) -> list[dict[str, Any]]:
    """Return each `slip` that was looked for at a `place`: how often, and how often it `showed`."""
    results = [("picked rows", each["place"], True) for loss in losses for each in loss["pick"]]
    for loss, minibatch in zip(losses, found, strict=False):
        if batch and minibatch and len(minibatch.steps) >= MIN_ROWS and not minibatch.strays:
            results += _of_ratios(loss, minibatch)
            if batch.is_replay:
                results += _of_targets(loss, batch, minibatch)
                results += _of_critics(loss, minibatch)
    looks = Counter((slip, tuple(place)) for slip, place, _ in results)
    shown = Counter((slip, tuple(place)) for slip, place, showed in results if showed)
    return [
        {"slip": slip, "place": place, "looks": count, "showed": shown[slip, place]}
        for (slip, place), count in looks.items()
    ]


def _of_ratios(loss: Facts, minibatch: Minibatch) -> Iterator[Look]:
    """Yield whether the loss makes actions with high advantages less likely."""
    advantages = [
        data["values"].ravel()
        for data in loss["data"]
        if Role.ADVANTAGE in minibatch.roles.get(data["number"], ())
    ]
    for ratio in loss["ratio"]:
        gradient = ratio.get("gradient")
        if gradient is not None and advantages and gradient.size == advantages[0].size:
            likeness = np.corrcoef(gradient.ravel(), advantages[0])[0, 1]
            if ratio["is_reversed"]:
                yield "reversed ratio", ratio["place"], bool(likeness < -_ALIKE)
            else:
                yield "policy sign", ratio["place"], bool(likeness > _ALIKE)


def _of_critics(loss: Facts, minibatch: Minibatch) -> Iterator[Look]:
    """Yield whether an actor's loss lowers every value that a critic gives its actions."""
    is_actors = set().union(*minibatch.roles.values()) == {Role.OBSERVATION}
    gradients = [each["gradient"] for each in loss["value"] if "gradient" in each]
    if is_actors and gradients:
        every = np.concatenate([gradient.ravel() for gradient in gradients])
        yield "actor sign", loss["place"], bool(every.min() >= 0 and every.max() > 0)


def _of_targets(loss: Facts, batch: MatchedBatch, minibatch: Minibatch) -> Iterator[Look]:
    """Yield whether each TD target bootstraps at terminations, or only there."""
    reward, is_known = batch.match(Role.REWARD), minibatch.is_known
    if reward is None:
        return
    rewards = reward.candidate.rows[minibatch.steps, 0]
    is_end = batch.placement.truth.terminated[batch.placement.steps[minibatch.steps]]
    is_inside = ~batch.placement.truth.is_last[batch.placement.steps[minibatch.steps]]
    per_row = {data["number"] for data in loss["data"] if len(data["values"]) == len(is_known)}
    for target in loss["target"]:
        inputs = [minibatch.roles.get(number, {None}) for number in per_row & {*target["inputs"]}]
        roles = set().union(*inputs)
        is_bootstrap = roles >= {Role.REWARD, Role.OBSERVATION} and not roles.isdisjoint(FLAGS)
        if is_bootstrap and Role.ACTION not in roles and not target["is_trained"]:
            used = set().union(*minibatch.roles.values())
            yield "same state", target["place"], Role.NEXT_OBSERVATION not in used
        is_td = roles >= _OF_A_TARGET and not roles & _OF_THE_STEP
        if not is_td or target["values"].size != len(is_known):
            continue
        is_bare = is_close(target["values"].ravel()[is_known], rewards)
        if is_inside.sum() >= MIN_ROWS and not roles.isdisjoint(FLAGS):
            yield "inverted mask", target["place"], bool(is_bare[is_inside].all())
        if is_end.any():
            is_unmasked = roles == _OF_A_TARGET and not is_bare[is_end].any()
            yield "no mask", target["place"], bool(is_unmasked)
        yield "live target", target["place"], target["is_trained"]
