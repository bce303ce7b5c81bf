"""Looking at what a loss asks of the networks, with the roles of its minibatch known."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from batchviz.model import Role
from batchviz.model.roles import FLAGS
from batchviz.supervisor.matching.batches import MatchedBatch
from batchviz.supervisor.matching.fits import is_close
from batchviz.supervisor.matching.minibatches import Minibatch
from batchviz.supervisor.matching.placing import MIN_ROWS
from batchviz.supervisor.matching.policies import Facts, Look, policy_looks, with_gradient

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
    results += policy_looks(losses)
    for loss, minibatch in zip(losses, found, strict=False):
        is_known = minibatch and len(minibatch.steps) >= MIN_ROWS and not minibatch.strays
        if batch and minibatch and is_known:
            results += _of_padding(loss, batch, minibatch)
            if batch.is_replay:
                results += _of_targets(loss, batch, minibatch)
                results += _of_critics(loss, minibatch)
            else:
                results += _of_labels(loss, batch, minibatch)
        if batch and loss["is_before_step"] and not (minibatch and minibatch.strays):
            results += _of_signs(loss, batch, minibatch if is_known else None)
    looks = Counter((slip, tuple(place)) for slip, place, _ in results)
    shown = Counter((slip, tuple(place)) for slip, place, showed in results if showed)
    return [
        {"slip": slip, "place": place, "looks": count, "showed": shown[slip, place]}
        for (slip, place), count in looks.items()
    ]


def _of_signs(loss: Facts, batch: MatchedBatch, minibatch: Minibatch | None) -> Iterator[Look]:
    """Yield whether the loss makes actions with high advantages less likely."""
    advantages = _advantages(loss, batch, minibatch)
    for ratio in with_gradient(loss["ratio"]):
        if minibatch and advantages is not None and ratio["gradient"].size == advantages.size:
            likeness = np.corrcoef(ratio["gradient"].ravel(), advantages)[0, 1]
            if ratio["is_reversed"]:
                yield "reversed ratio", ratio["place"], bool(likeness < -_ALIKE)
            else:
                yield "policy sign", ratio["place"], bool(likeness > _ALIKE)
    terms = [each["gradient"].ravel() for each in loss["log_prob"] if "gradient" in each]
    if len(terms) > 1:  # They were made step by step, in the order of the batch.
        advantages = _advantages(loss, batch, None)
    is_in_order = len(terms) > 1 or (terms and minibatch)
    if is_in_order and advantages is not None and not loss["ratio"]:
        gradient = np.concatenate(terms)
        if gradient.size % advantages.size == 0:
            by_row = gradient.reshape(advantages.size, -1)[:, 0]
            yield "policy sign", loss["place"], bool(np.corrcoef(by_row, advantages)[0, 1] > _ALIKE)


def _advantages(loss: Facts, batch: MatchedBatch, minibatch: Minibatch | None) -> np.ndarray | None:
    """Return the advantages or else the returns: of the minibatch, or of all steps in time."""
    for role in (Role.ADVANTAGE, Role.VALUE_TARGET):
        if minibatch:
            roles = minibatch.roles
            own = [d["values"] for d in loss["data"] if role in roles.get(d["number"], ())]
        else:
            own = [each.by_slot for each in batch.others if each.column.hint is role]
        if own and (role is Role.ADVANTAGE or not loss["ratio"]):
            return np.ravel(own[0])
    return None


def _of_padding(loss: Facts, batch: MatchedBatch, minibatch: Minibatch) -> Iterator[Look]:
    """Yield whether more rows of a network's output get a gradient than there are real steps."""
    obs = batch.match(Role.OBSERVATION)
    if obs is None or not obs.candidate.rows.any(axis=1).all():
        return
    for data in loss["data"]:
        values, roles = data["values"], minibatch.roles.get(data["number"], ())
        if Role.OBSERVATION in roles and values.ndim > 1 + batch.is_replay:
            is_real = values.reshape(len(minibatch.is_known), -1).any(axis=1)
            heads = [each["gradient"] for each in with_gradient(loss["head"])]
            trained = [each.any(axis=-1) for each in heads if each[..., 0].size == len(is_real)]
            if trained and not is_real.all():
                yield "padding", loss["place"], any(t.sum() > is_real.sum() for t in trained)


def _of_labels(loss: Facts, batch: MatchedBatch, minibatch: Minibatch) -> Iterator[Look]:
    """Yield whether a critic is fitted to another stored column, while its returns go unused."""
    labels = [
        set().union(*(minibatch.roles.get(number, {None}) for number in each["data"])) or {None}
        for each in loss["label"]
    ]
    roles = set().union(*labels)
    has_returns = any(each.column.hint is Role.VALUE_TARGET for each in batch.others)
    for slip, own in (("fits advantages", Role.ADVANTAGE), ("fits old values", Role.VALUE)):
        if own in roles and (has_returns or own is Role.ADVANTAGE):
            is_only = roles <= {own, Role.VALUE}
            yield slip, loss["label"][-1]["place"], is_only


def _of_critics(loss: Facts, minibatch: Minibatch) -> Iterator[Look]:
    """Yield whether an actor's loss lowers every value that a critic gives its actions."""
    is_actors = set().union(*minibatch.roles.values()) == {Role.OBSERVATION}
    gradients = [each["gradient"] for each in loss["value"] if "gradient" in each]
    if is_actors and gradients:
        every = np.concatenate([gradient.ravel() for gradient in gradients])
        yield "actor sign", loss["place"], bool(every.min() >= 0 and every.max() > 0)
        if any(each.get("is_applied") for each in loss["value"]):
            yield "actor trains critic", loss["place"], True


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
        if (is_paid := is_end & (rewards != 0)).any():
            yield (
                "masked reward",
                target["place"],
                not target["values"].ravel()[is_known][is_paid].any(),
            )
        yield from (("larger critic", each["place"], True) for each in loss["larger critic"])
        for label in loss["label"]:
            yield "greedy prediction", label["place"], label["made_by"] in ("max", "amax")
        yield "live target", target["place"], target["is_trained"]
