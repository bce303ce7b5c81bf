"""What the slicing checks say alike: which slices, which columns, why, and which sizes work."""

from collections.abc import Iterable

import numpy as np

from batchviz.checks.context import CheckContext
from batchviz.model.describe import names, sentences
from batchviz.model.words import code, counted, listed, located
from batchviz.slicing import Plan, audit, nearest_working
from batchviz.slicing.sizes import nearest_lossless

# Faults of the batch itself, which would explain a fault of its slices.
BATCH_FAULTS = ("empty-batch", "column-length", "seq-lens-mismatch", "state-count")
# Ranges that a message spells out. More would not fit a line, so they are only counted.
RANGES_SHOWN = 3


def capital(text: str) -> str:
    """Return the text with a capital first letter."""
    return text[:1].upper() + text[1:]


def slices(plan: Plan, where: np.ndarray, singular: str, plural: str) -> str:
    """Return some slices with their verb: "Minibatch 4 is", or "Minibatches 35–38 are"."""
    which = capital(located(plan.rule.noun, where))
    return f"{which} {singular if len(where) == 1 else plural}"


def columns(context: CheckContext, paths: Iterable[str]) -> str:
    """Return the names of some columns as a list in words: "`obs` and `actions`"."""
    batch = context.batch
    return listed(map(code, names([batch.columns[path] for path in paths], batch)))


def first_of(plan: Plan, where: np.ndarray) -> str:
    """Return "It" for a single slice, or the first of several by name: "Minibatch 35"."""
    return "It" if len(where) == 1 else f"{capital(plan.rule.noun)} {where[0]:,}"


def rows_in(starts: np.ndarray, stops: np.ndarray) -> str:
    """Return half-open ranges of rows as Python writes them: "rows 0:4 and 8:12", or "row 7"."""
    if not len(starts):
        return "no rows"
    if len(starts) > 1 and (stops - starts).max() == 1:
        return f"rows {_numbers(starts)}"
    if len(starts) == 1 and stops[0] - starts[0] == 1:
        return f"row {starts[0]:,}"
    shown = zip(starts[:RANGES_SHOWN], stops[:RANGES_SHOWN], strict=True)
    ranges = [f"{start:,}:{stop:,}" for start, stop in shown]
    if len(starts) > RANGES_SHOWN:
        ranges.append(counted(len(starts) - RANGES_SHOWN, "more range"))
    return f"rows {listed(ranges)}"


def _numbers(rows: np.ndarray) -> str:
    """Return single rows in words: "3, 9 and 12", or "3, 9, 12 and 61 more"."""
    shown = [f"{row:,}" for row in rows[:RANGES_SHOWN]]
    if len(rows) > RANGES_SHOWN:
        shown.append(f"{len(rows) - RANGES_SHOWN:,} more")
    return listed(shown)


def asked(plan: Plan, index: int) -> str:
    """Return the rows that a slice asks for, in words: "rows 5,120:5,240"."""
    if (rows := plan.cuts.scattered_rows(index)) is not None:
        return f"rows {_numbers(rows)}"
    pieces = plan.cuts.of_slice(index)
    return rows_in(pieces.start, pieces.stop)


def hint(plan: Plan, fix: str = "", sizeless: str = "Change the rule's settings.") -> str:
    """Return a finding's hint: `fix`, then the nearest sizes that work or that there are none.

    A plan without a size gets `fix` alone, or `sizeless` if there is no fix. So does an observed
    plan whose size would have worked, had the trainer followed the rule.
    """
    if plan.size is None:
        return fix or sizeless
    if plan.origin == "observed" and audit(plan.resized(plan.size)).outcome == "clean":
        return fix or sizeless
    name = "size" if plan.setting == "size" else code(plan.setting)
    if sizes := nearest_working(plan):
        works = f"{capital(name)} {' or '.join(f'{n:,}' for n in sizes)} works."
        return sentences(fix, works, _losses(plan, sizes))
    if fix or len(plan.geometry.groups) > 1:
        return sentences(fix, f"No {name} fixes this.")
    return f"No {name} that was tried works on this batch."


def _losses(plan: Plan, sizes: list[int]) -> str:
    """Return a sentence on the steps that working sizes leave out; empty if none."""
    dropped = {size: audit(plan.resized(size)).dropped for size in sizes}
    losses = [
        f"{'it' if len(sizes) == 1 else f'size {size:,}'} leaves out {counted(steps, 'step')}"
        for size, steps in dropped.items()
        if steps
    ]
    if not losses:
        return ""
    if len(losses) == len(sizes) and (lossless := nearest_lossless(plan)):
        return f"{capital(listed(losses))}, and {lossless:,} leaves out none."
    return f"{capital(listed(losses))}."


def rule_mismatch(context: CheckContext) -> tuple[str, str]:
    """Return why the rule misreads a batch that may be sound, and the fix; or two empty texts."""
    plan = context.audit.plan
    mismatch = plan.rule.explain(plan.predicted or plan)
    if mismatch is None:
        return "", ""
    return mismatch.why.replace("{columns}", columns(context, mismatch.columns)), mismatch.fix
