"""A loss that asks the networks for the wrong thing."""

from collections.abc import Iterator

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.job.facts import TOPIC, at, audit_of
from batchviz.model.describe import sentences

# By the slip's name in `supervisor.matching.objectives`: the title, the detail and the hint.
_SLIPS = {
    "picked rows": (
        "Actions pick rows of the network's output, and not columns",
        "So only the first few rows of each minibatch are trained.",
        "Pick along the axis of actions, as in `q.gather(1, actions)`.",
    ),
    "policy sign": (
        "The loss makes actions with a high advantage less likely",
        "Its gradient for each log-probability has the sign of the advantage.",
        "Minimise the negative of the objective.",
    ),
    "reversed ratio": (
        "The ratio is the old probability over the new one",
        "So the loss makes actions with a high advantage less likely.",
        "Write it as `exp(new - old)`.",
    ),
    "same state": (
        "The TD target bootstraps from the observation before the step",
        "The next observation goes into no part of the loss.",
        "Give the target network the next observation.",
    ),
    "actor sign": (
        "The actor's loss lowers the critic's values",
        "Its gradient for every value is positive.",
        "Minimise the negative of the critic's value.",
    ),
    "inverted mask": (
        "The TD target bootstraps only where an episode ends",
        "At every other step it is the bare reward.",
        "Multiply the next value by `1 - terminated`.",
    ),
    "no mask": (
        "The TD target bootstraps past terminations",
        "No flag goes into it.",
        "Multiply the next value by `1 - terminated`.",
    ),
    "live target": (
        "The gradient flows through the TD target",
        "The optimizer moves the target towards the prediction too.",
        "Compute the target under `torch.no_grad()`.",
    ),
}


def run(context: CheckContext) -> Iterator[Finding]:
    audit = audit_of(context)
    if not audit["losses"]:
        raise NotApplicable("a loss that was traced")
    told = set()
    for each in audit.get("objectives", ()):
        slip = each["slip"]
        if each["showed"] == each["looks"] and slip not in told:
            told.add(slip)
            title, detail, hint = _SLIPS[slip]
            # Residual-gradient methods let it flow on purpose.
            severity = Severity.WARNING if slip == "live target" else Severity.ERROR
            yield Finding(title, sentences(detail, at(each["place"])), hint, severity=severity)


CHECK = Check(
    "wrong-loss",
    Severity.ERROR,
    fires="Under `batchviz run`, a policy's or an actor's loss has the wrong sign, or a ratio is "
    "upside down; a TD target bootstraps only at ends, past them or from the wrong state, or "
    "passes the gradient on (a warning); or actions index the batch's axis.",
    why="The loss goes down, and the agent does not get better.",
    fix="Compare that line with the algorithm's formula.",
    silent="Targets masked in any way, and a loss that lowers one critic and raises another.",
    follows=("differs-from-env", "loss-broadcast", "misaligned-slice"),
    topic=TOPIC,
    safe_titles=True,
    run=run,
)
