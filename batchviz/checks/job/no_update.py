"""Losses that are backpropagated, and weights that do not learn from them."""

import re
from collections.abc import Iterator

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.job.facts import TOPIC, Facts, at, audit_of
from batchviz.model.describe import sentences
from batchviz.model.words import code, counted, listed

# A `GradScaler` skips a few steps at the start, while it halves its scale.
_FEWEST_DISCARDS = 12
# One network may be held back at first, or a learning rate may start at 0. It is judged once the
# job has ended, or has had this many updates and losses.
_WARM_UP_UPDATES = 10
_WARM_UP_LOSSES = 2000
# Gradients may be accumulated over this many losses before the first step.
_LONGEST_ACCUMULATION = 16
# A schedule may end at 0, or a little before the job does.
_FEWEST_REPEATS, _MOST_IDLE = 3, 0.25
_FIXED_NAME = re.compile(r"targ|tgt|old|ema\b|frozen|fixed|teacher|prior|ref(erence)?\b", re.I)


def run(context: CheckContext) -> Iterator[Finding]:
    training = audit_of(context).get("training")
    if not training or not training["optimizers"]:
        raise NotApplicable("an optimizer")
    return findings(training)


def findings(training: Facts) -> Iterator[Finding]:
    """Yield the faults in the facts on a job's optimizers and networks."""
    is_warm = training["updates"] >= _WARM_UP_UPDATES and training["losses"] >= _WARM_UP_LOSSES
    is_settled = is_warm or training["is_over"]
    stuck = {
        number: finding
        for number, optimizer in enumerate(training["optimizers"])
        if (finding := _of_optimizer(optimizer, training, is_settled))
    }
    yield from stuck.values()
    for optimizer in training["optimizers"]:
        yield from _of_history(optimizer, training["updates"])
    if is_settled and training["optimizers"] and not stuck:
        yield from _of_networks(training)


def _of_optimizer(optimizer: Facts, training: Facts, is_settled: bool) -> Finding | None:
    """Return the finding on an optimizer none of whose weights has changed."""
    if optimizer["has_changed"]:
        return None
    made = at(optimizer["place"], "It is made at")
    stepped = at(optimizer["step_place"], "It steps at")
    losses = counted(training["losses"], "loss")
    if not optimizer["steps"]:
        is_alone = not any(each["steps"] for each in training["optimizers"])
        is_plain = is_alone and optimizer["discards"] >= _FEWEST_DISCARDS
        is_overdue = optimizer["discards"] > 1 or training["losses"] > _LONGEST_ACCUMULATION
        if not optimizer["is_reached"] or not (is_plain or (is_settled and is_overdue)):
            return None
        return Finding(
            "An optimizer never steps",
            sentences(f"After {losses}, none of its weights has changed.", made),
            "Call `optimizer.step()` after `loss.backward()`.",
        )
    steps = f"After {counted(optimizer['steps'], 'step')}, none of its weights has changed."
    is_alone = not any(each["has_changed"] for each in training["optimizers"])
    if not optimizer["had_gradient"] and (is_settled or (is_alone and optimizer["steps"] > 1)):
        hint = "Give the optimizer the network that the loss comes from, and do not detach it."
        if optimizer["is_reached"]:
            hint = "Call `zero_grad` before `backward`, and `step` after it."
        return Finding("An optimizer steps without gradients", sentences(steps, stepped), hint)
    if not is_settled or not optimizer["had_gradient"]:
        return None
    return Finding(
        "An optimizer's steps change no weight",
        sentences(steps, f"Its learning rate is {optimizer['rate']:g}.", made),
        "Check the learning rate and its schedule, and that nothing loads the old weights again.",
    )


def _of_history(optimizer: Facts, updates: int) -> Iterator[Finding]:
    """Yield findings on an optimizer that has learned, and is then held back."""
    made, idle = at(optimizer["place"], "It is made at"), optimizer.get("idle_updates", 0)
    if idle >= max(_FEWEST_REPEATS, _MOST_IDLE * updates):
        detail = f"It was 0 or less in {idle:,} of {counted(updates, 'update')}."
        yield Finding(
            "The learning rate runs out long before the job ends",
            sentences(detail, made),
            "Step the schedule as often as its length assumes.",
        )
    if optimizer.get("remakes", 0) >= _FEWEST_REPEATS:
        yield Finding(
            "The optimizer is made anew for each update",
            sentences("It loses its running averages each time.", made),
            "Make it once, before the loop.",
            severity=Severity.WARNING,
        )


def _of_networks(training: Facts) -> Iterator[Finding]:
    """Yield findings on the networks that are used, could learn, and never do."""
    networks = [
        each
        for each in training["networks"]
        if each["is_called"] and not (each["is_frozen"] or each["is_copy"])
        if not _FIXED_NAME.search(each["name"])
    ]
    optimizers, losses = training["optimizers"], counted(training["losses"], "loss")
    starved = [
        each
        for each in networks
        if each["optimizer"] is not None and optimizers[each["optimizer"]]["steps"]
        if each["has_matrix"] and not each["had_gradient"]
    ]
    if starved:
        detail = f"None of {losses} has given {_names(starved)} a gradient."
        made = at(optimizers[starved[0]["optimizer"]]["place"], "Its optimizer is made at")
        yield Finding(
            "A network in the optimizer never gets a gradient",
            sentences(detail, made),
            "Add its loss, and look for a `detach`, `no_grad` or `item` on the way there.",
        )
    left_out = [
        each
        for each in networks
        if each["optimizer"] is None and not each["has_changed"]
        if each["is_nearest_loss"] or each["is_unregistered"]
    ]
    if left_out:
        detail = f"After {losses}, nothing in {_names(left_out)} has changed."
        hint = "Give them to an optimizer, or freeze them with `requires_grad_(False)`."
        if any(each["is_unregistered"] for each in left_out):
            hint = (
                "Keep layers in an `nn.ModuleList` or `nn.ModuleDict`, for `parameters()` to see."
            )
        yield Finding(
            "Weights get gradients, but are in no optimizer",
            sentences(detail, at(optimizers[0]["place"], "An optimizer is made at")),
            hint,
        )


def _names(networks: list[Facts]) -> str:
    return listed(sorted(code(network["name"]) for network in networks))


CHECK = Check(
    "no-update",
    Severity.ERROR,
    fires="Under `batchviz run`, losses are backpropagated but no optimizer steps or no weight "
    "changes, a whole network never gets a gradient, or weights that do are in no optimizer. "
    "Or the learning rate runs out early, or the optimizer is made anew each time (a warning).",
    why="The job runs and logs its losses, and that network stays as it was initialised.",
    fix="Call `zero_grad`, `backward` and `step` in that order, on an optimizer that holds every "
    "network to be trained.",
    silent="Frozen and target networks, a warm-up, gradient accumulation, and scripts that only "
    "evaluate.",
    topic=TOPIC,
    safe_titles=True,
    run=run,
)
