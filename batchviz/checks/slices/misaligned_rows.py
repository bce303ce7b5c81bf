"""The ways of being misaligned that only slices which are lists of rows have."""

import numpy as np

from batchviz.checks.base import CheckContext, Finding
from batchviz.checks.slices.messages import columns, first_of, hint, slices
from batchviz.model.describe import sentences
from batchviz.model.tree import members
from batchviz.model.words import code, counted
from batchviz.slicing.auditing import GatheredAudit


def gathered_misalignment(context: CheckContext, audit: GatheredAudit) -> Finding | None:
    """Return the `misaligned-slice` finding for the first of these ways that applies, if any."""
    return _other_indices(context, audit) or _indivisible(audit) or _straddling(audit)


def _other_indices(context: CheckContext, audit: GatheredAudit) -> Finding | None:
    """Return the finding on columns that were gathered with other indices than the rest."""
    plan, cuts = audit.plan, audit.cuts
    odd = {path: flags for path, flags in audit.other_rows.items() if flags.any()}
    if not odd:
        return None
    where = np.flatnonzero(np.logical_or.reduce(list(odd.values())))
    first = int(where[0])
    path = next(path for path, flags in odd.items() if flags[first])
    common, own = cuts.rows_of(first), cuts.by_column[path].rows_of(first)
    name = columns(context, [path])
    if len(common) == len(own):
        place = int(np.argmax(common != own))
        expected, actual = int(common[place]), int(own[place])
        detail = f"pairs row {actual:,} of {name} with row {expected:,} of the other columns"
    else:
        expected, actual = len(common), len(own)
        detail = f"has {counted(actual, 'row')} of {name}, but {expected:,} of the other columns"
    return Finding(
        f"{slices(plan, where, 'takes', 'take')} {columns(context, odd)} from other rows than "
        "the rest",
        sentences(f"{first_of(plan, where)} {detail}.", _gathered_at(context, path)),
        f"Index every column of a {plan.rule.noun} with the same indices.",
        column=path,
        columns=tuple(odd),
        unit="slice",
        where=where,
        expected=expected,
        actual=actual,
    )


def _gathered_at(context: CheckContext, path: str) -> str:
    """Return a sentence on the line of code that gathers a column, if the capture has it."""
    table = members(context.batch.claims.settings.get("minibatches"))
    source = members(table.get("sources")).get(path)
    return f"That column is gathered at {code(source)}." if source else ""


def _indivisible(audit: GatheredAudit) -> Finding | None:
    """Return the finding on slices that are no whole number of the model's sequences."""
    plan, view = audit.plan, audit.cuts.view
    where = np.flatnonzero(audit.indivisible)
    if view is None or not len(where):
        return None
    rows = int(audit.cuts.sizes[where[0]])
    return Finding(
        f"{slices(plan, where, 'is', 'are')} no whole number of sequences",
        f"{first_of(plan, where)} has {counted(rows, 'row')}, which the model cannot view as "
        f"sequences of {view.length:,}.",
        hint(plan),
        unit="slice",
        where=where,
        expected=f"a multiple of {view.length}",
        actual=rows,
    )


def _straddling(audit: GatheredAudit) -> Finding | None:
    """Return the finding on slices in which one of the model's sequences spans two envs."""
    plan, view = audit.plan, audit.cuts.view
    where = np.flatnonzero(audit.straddling)
    if view is None or not len(where):
        return None
    return Finding(
        f"{slices(plan, where, 'has', 'have')} sequences that run from one env into the next",
        f"Each env has {counted(view.env_steps, 'step')}, which is no whole number of sequences "
        f"of {view.length:,}. Nothing raises, but one env's state is carried into another's steps.",
        f"Choose a `sequence_length` that divides {view.env_steps:,}.",
        unit="slice",
        where=where,
        expected=f"a divisor of {view.env_steps}",
        actual=view.length,
    )
