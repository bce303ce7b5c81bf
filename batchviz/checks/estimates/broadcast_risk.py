"""Per-step numbers of which some have a trailing axis of one, and some do not."""

from collections.abc import Iterator

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.model import Role
from batchviz.model.words import code, listed

_IN_THE_LOSS = (Role.VALUE, Role.VALUE_TARGET, Role.ADVANTAGE, Role.LOG_PROB)


def run(context: CheckContext) -> Iterator[Finding]:
    columns = [column for column in context.batch.columns_with(*_IN_THE_LOSS) if column.map]
    if len(columns) < 2:
        raise NotApplicable("two of values, returns, advantages and log-probabilities")
    wide, flat = ([c.path for c in columns if c.cell_type.shape == shape] for shape in ((1,), ()))
    if wide and flat:
        yield Finding(
            f"{listed(map(code, wide))} end{'s' if len(wide) == 1 else ''} in an axis of one, "
            f"unlike {listed(map(code, flat))}",
            "If (N, 1) meets (N,) in the loss, they broadcast to (N, N) with no error.",
            "Flatten them alike. `batchviz run` shows whether they really meet.",
            column=wide[0],
            columns=(*wide, *flat),
        )


CHECK = Check(
    "broadcast-risk",
    Severity.NOTE,
    fires="Values, returns, advantages or log-probabilities mix the shapes (N, 1) and (N,).",
    why="Where two such arrays meet, the loss averages over all pairs of steps and learns nothing.",
    fix="Squeeze the last axis when the value is stored.",
    topic="shapes in the loss",
    reads_values=False,
    run=run,
)
