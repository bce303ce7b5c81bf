"""Gradients that are never cleared, or are clipped when there are none to apply."""

from collections.abc import Iterator

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.job.facts import TOPIC, at, audit_of
from batchviz.model.describe import sentences
from batchviz.model.words import counted

# What has happened this often, and never otherwise, is how the loop is written.
_FEWEST_TIMES = 3


def run(context: CheckContext) -> Iterator[Finding]:
    training = audit_of(context).get("training")
    if not training or not training["optimizers"]:
        raise NotApplicable("an optimizer")
    for optimizer in training["optimizers"]:
        stale = optimizer.get("stale_steps", 0)
        if stale >= _FEWEST_TIMES and not optimizer["is_cleared"]:
            detail = f"Each of {counted(stale, 'step')} applied the earlier gradients again."
            yield Finding(
                "An optimizer's gradients are never cleared",
                sentences(detail, at(optimizer["step_place"], "It steps at")),
                "Call `optimizer.zero_grad()` after each step.",
            )
    for clip in training.get("clipping", ()):
        # What follows the latest call is not known yet.
        if clip["idle"] >= max(_FEWEST_TIMES, clip["calls"] - 1):
            yield Finding(
                "Clipping has no effect on the gradients that are applied",
                sentences("It comes before `backward`, or after `step`.", at(clip["place"])),
                "Clip between `backward` and `step`.",
                severity=Severity.WARNING,
            )


CHECK = Check(
    "gradient-order",
    Severity.ERROR,
    fires="Under `batchviz run`, gradients are never cleared between steps, or are clipped before "
    "`backward` or after `step` (a warning).",
    why="Each step follows the sum of all gradients so far, or one that nothing has limited.",
    fix="Call `zero_grad`, `backward`, the clipping and `step`, in that order.",
    silent="Gradient accumulation, and gradients that are cleared by the module or by hand.",
    topic=TOPIC,
    safe_titles=True,
    run=run,
)
