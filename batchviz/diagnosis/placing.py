"""Tells each finding's first step in the user's terms, whichever check found it."""

from dataclasses import replace

import numpy as np

from batchviz.checks import Finding
from batchviz.model import Batch, Column
from batchviz.model.places import index_of, place_of
from batchviz.model.roles import FLAGS
from batchviz.model.words import code

# A fault of nearly every step has no first place that is worth a sentence.
_NEARLY_ALL, _FEW_STEPS = 0.9, 100


def placed(finding: Finding, batch: Batch) -> Finding:
    """The finding with its `place`, unless the step's number is all there is to say."""
    column = batch.columns.get(finding.column or "")
    if column and column.role and column.path.isdecimal():
        finding = _with_field_named(finding, column)
    is_about_length = column is not None and column.mismatch is not None
    is_everywhere = len(finding.where) > max(_NEARLY_ALL * batch.steps, _FEW_STEPS)
    if finding.unit != "step" or not len(finding.where) or is_about_length or is_everywhere:
        return finding
    step, index, is_final = int(finding.where[0]), "", False
    if column and (row := _row(finding, column, step)) >= 0:
        is_final = bool(column.is_final(np.array([row]))[0])
        index = index_of(batch, column, row, finding.entry)
    parts = [place_of(batch, step, is_final), index and f"stored at {index}"]
    if not any(parts):
        return finding
    return replace(finding, place=f"Step {step:,} is {', '.join(filter(None, parts))}.")


def _with_field_named(finding: Finding, column: Column) -> Finding:
    """The finding with a title that says what a tuple's field is, not just its number."""
    number = code(column.path)
    if not finding.title.startswith(f"{number} "):
        return finding
    noun = "flag" if column.role in FLAGS else str(column.role).replace("_", " ")
    return replace(finding, title=f"The {noun} (field {number}){finding.title[len(number) :]}")


def _row(finding: Finding, column: Column, step: int) -> int:
    """The column's row for the step, or -1. The finding's own row may be a final observation."""
    if finding.rows is not None and len(finding.rows) and column.steps(finding.rows[:1])[0] == step:
        return int(finding.rows[0])
    return int(column.rows(np.array([step]))[0])
