"""A column and a vector that meet on the way to the loss, and give a matrix."""

from collections.abc import Iterator

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.job.facts import TOPIC, Facts, at, audit_of
from batchviz.model.describe import sentences


def run(context: CheckContext) -> Iterator[Finding]:
    audit = audit_of(context)
    if not audit["losses"]:
        raise NotApplicable("a loss that was traced")
    for broadcast in audit["broadcasts"]:
        if not _is_on_purpose(broadcast):
            rows = broadcast["rows"]
            yield Finding(
                f"On the way to the loss, ({rows}, 1) meets ({rows},) and gives ({rows}, {rows})",
                sentences("Each row is paired with every other.", at(broadcast["place"])),
                "Give both sides one shape, as with `.squeeze(-1)`.",
                expected=[rows],
                actual=[rows, rows],
            )


def _is_on_purpose(broadcast: Facts) -> bool:
    """Return whether it is pairwise by design, or the vector is no column of the batch.

    Atoms and quantiles are evenly spaced, and like a weight may be as many as the rows by chance.
    """
    is_pairwise = broadcast["is_with_itself"] or broadcast["is_widened_here"]
    return bool(is_pairwise or broadcast["is_evenly_spaced"] or broadcast["is_parameter"])


CHECK = Check(
    "loss-broadcast",
    Severity.ERROR,
    fires="Under `batchviz run`, a tensor of shape (N, 1) meets one of shape (N,) on the way to "
    "the loss, and gives (N, N).",
    why="The mean hides the shape. Each value is trained towards the mean of all targets, so the "
    "network learns a constant.",
    fix="Give both sides one shape, as with `.squeeze(-1)`.",
    silent="Pairwise losses written with `[:, None]`, quantile regression, contrastive logits, "
    "and anything that is only logged.",
    topic=TOPIC,
    safe_titles=True,
    run=run,
)
