"""A loss that asks the networks for the wrong thing."""

from collections.abc import Iterator

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.job.facts import TOPIC, at, audit_of
from batchviz.model.describe import sentences

# By the slip's name in `supervisor.matching`, in the order of telling: title, detail and hint.
_SLIPS = {
    "softmax twice": (
        "Probabilities are given where logits belong",
        "A second softmax keeps the policy close to uniform, whatever the network learns.",
        "Leave out the network's softmax, or pass its output as `probs=`.",
    ),
    "softmax over rows": (
        "The policy's softmax runs over the batch, and not over the actions",
        "So each row's probabilities depend on the other rows.",
        "Write it with `dim=-1`.",
    ),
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
    "optimistic bound": (
        "The clipped objective takes the better of its two terms",
        "So the clipping stops the steps that undo a mistake, and lets the others run on.",
        "Multiply both ratios by the advantage, take the minimum, and minimise its negative.",
    ),
    "clip range": (
        "The ratio is clipped to a range that does not hold 1",
        "So the clipped term is a constant from the first step on.",
        "Clip it to `1 - eps` and `1 + eps`.",
    ),
    "fixed ratio": (
        "The ratio is still exactly 1 after the policy has changed",
        "The old log-probabilities are those of the current policy, so nothing is ever clipped.",
        "Use the log-probabilities that were stored in the rollout.",
    ),
    "entropy sign": (
        "The loss lowers the policy's entropy",
        "The bonus has the sign of a penalty, so exploration dies early.",
        "Subtract the entropy from the loss.",
    ),
    "live advantage": (
        "The policy's loss trains the critic, through an advantage that is not detached",
        "The optimizer moves the values to lower that loss, and not to predict returns.",
        "Weight the log-probabilities by `advantage.detach()`.",
    ),
    "fits advantages": (
        "The critic is fitted to the advantages",
        "The returns go into no part of its error.",
        "Fit it to the advantages plus the rollout's values.",
    ),
    "fits old values": (
        "The critic is fitted to its own old values",
        "The returns go into no part of its error.",
        "Fit it to the returns.",
    ),
    "padding": (
        "Padding counts in the loss",
        "Rows that are no step of the env get a gradient.",
        "Multiply every term by the mask, and divide by the mask's sum.",
    ),
    "fixed draw": (
        "No gradient flows from the critic through the actor's action",
        "The action is drawn with `sample` or is detached, so its value teaches nothing.",
        "Draw it with `rsample`.",
    ),
    "no tanh correction": (
        "The log-probability ignores the tanh that squashes the action",
        "So the entropy term rewards a wide Gaussian, whose actions all lie at the bounds.",
        "Subtract `log(1 - tanh(u) ** 2)` from it.",
    ),
    "tanh correction sign": (
        "The tanh correction is added to the log-probability",
        "So the entropy term pushes actions to the bounds.",
        "Subtract `log(1 - tanh(u) ** 2)`.",
    ),
    "soft value sign": (
        "The log-probability is added to the critic's value",
        "That punishes entropy, where a soft value rewards it.",
        "Write the soft value as `q - alpha * log_prob`.",
    ),
    "greedy prediction": (
        "The largest Q-value is trained, whichever action was taken",
        "So an exploring step is credited to the greedy action.",
        "Pick the stored action's value, as in `q.gather(1, actions)`.",
    ),
    "larger critic": (
        "The TD target takes the larger of two critics' values",
        "That adds to the overestimation that the second critic is there to curb.",
        "Take their minimum.",
    ),
    "masked reward": (
        "The TD target loses the reward where an episode terminates",
        "It is 0 there.",
        "Multiply only the next value by `1 - terminated`.",
    ),
    "actor trains critic": (
        "The critic's optimizer applies the gradient of the actor's loss",
        "That raises the critic's values, whatever the rewards are.",
        "Clear the critic's gradients just before its own `backward`.",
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
# With the sign of an objective goes that of each of its parts.
_IMPLIED = {"policy sign": ("optimistic bound", "entropy sign")}
# Residual-gradient methods let the gradient flow on purpose, and optimistic ones take the larger.
_WARNINGS = ("live target", "larger critic", "entropy sign")


def run(context: CheckContext) -> Iterator[Finding]:
    audit = audit_of(context)
    if not audit["losses"]:
        raise NotApplicable("a loss that was traced")
    told: set[str] = set()
    for each in sorted(audit.get("objectives", ()), key=lambda each: [*_SLIPS].index(each["slip"])):
        slip = each["slip"]
        if each["showed"] == each["looks"] and slip not in told:
            told |= {slip, *_IMPLIED.get(slip, ())}
            title, detail, hint = _SLIPS[slip]
            severity = Severity.WARNING if slip in _WARNINGS else Severity.ERROR
            yield Finding(title, sentences(detail, at(each["place"])), hint, severity=severity)


CHECK = Check(
    "wrong-loss",
    Severity.ERROR,
    fires="Under `batchviz run`, a loss has a known slip. Of a policy: a wrong sign, also of the "
    "entropy; a softmax taken twice or over the batch; a ratio that is upside down, always 1 or "
    "wrongly clipped; an advantage that is not detached; `sample` for `rsample`; a missing tanh "
    "correction. Of a critic: a TD target that is wrongly masked, comes from the wrong state or "
    "passes the gradient on; a fit to the wrong column or action. Of either: padding that counts.",
    why="The loss goes down, and the agent does not get better.",
    fix="Compare that line with the algorithm's formula.",
    silent="Targets masked in any way, a loss that lowers one critic and raises another, and a "
    "stray gradient that is cleared before any step.",
    follows=("differs-from-env", "loss-broadcast", "misaligned-slice", "no-update"),
    topic=TOPIC,
    safe_titles=True,
    run=run,
)
