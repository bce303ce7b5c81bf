"""The plan of the minibatches that a capture saw its trainer cut."""

from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from batchviz.model import Batch, Role, RowMap, Trait, Tree
from batchviz.model.arrays import whole
from batchviz.model.caching import weak_cache
from batchviz.model.tree import members
from batchviz.planning.predicted import geometry_of
from batchviz.probe.minibatches import BY_ENV, BY_SEQUENCE, STORED
from batchviz.settings import Settings
from batchviz.slicing import Gathered, Geometry, Plan, SlicingError
from batchviz.slicing.gathering.observed import integers, observed_cuts, table_of
from batchviz.slicing.geometry import Ints
from batchviz.slicing.rules import shuffled

# Stands in for the rule of a trainer that names none. Other sizes are tried as a shuffle.
OBSERVED_RULE = replace(shuffled.RULE, name="observed", title="As observed", size_optional=True)
# The columns by which an index is read: those least often stored with a row to spare.
_INDEXED_ROLES = (Role.REWARD, Role.ACTION, Role.ADVANTAGE, Role.OBSERVATION)


def observed_plan(batch: Batch, settings: Settings, predicted: Plan | None) -> Plan | None:
    """Return the plan of the batch's recorded minibatches, or None if it has none that fit it.

    Args:
        predicted: The plan of the rule that the trainer is said to follow.
    """
    cuts = _recorded_cuts(batch)
    if not isinstance(cuts, Gathered):
        return None
    if predicted is not None:
        cuts = replace(cuts, epochs=_epochs(cuts, predicted))
        rule, arguments = predicted.rule, predicted.arguments
        version, note, given = predicted.version, predicted.version_note, predicted.given_version
        common = predicted.geometry, rule, arguments, version, note, given
        return Plan(*common, cuts, origin="observed", predicted=predicted)
    if batch.responses:
        rule = replace(OBSERVED_RULE, noun="micro-batch", parameters=(), feeds_loss=False)
        return Plan(cuts.geometry, rule, {}, None, None, None, cuts, origin="observed")
    is_guarded = bool(settings.params.get("single_row_ok"))
    arguments = {"size": _window_size(cuts), "single_row_ok": is_guarded, "draw": None}
    rule = OBSERVED_RULE
    if cuts.levels.keys() & {"minibatch", "rank"}:
        rule = replace(rule, noun="micro-batch")
    return Plan(cuts.geometry, rule, arguments, None, None, None, cuts, origin="observed")


def has_observed(batch: Batch) -> bool:
    """Return whether the batch has recorded minibatches that fit it."""
    return isinstance(_recorded_cuts(batch), Gathered)


def observation_problem(batch: Batch) -> str | None:
    """Return a clause on why the batch's recorded minibatches are left out, if they are."""
    cuts = _recorded_cuts(batch)
    return str(cuts) if isinstance(cuts, SlicingError) else None


def stored_minibatches(plan: Plan) -> dict[str, Any] | None:
    """Return the setting `minibatches` that gives an observed plan again; None for another."""
    if plan.origin != "observed" or not isinstance(plan.cuts, Gathered):
        return None
    numbering = BY_SEQUENCE if plan.cuts.geometry.layout == "BT" else BY_ENV
    return {**table_of(plan.cuts), "numbering": numbering}


@weak_cache
def _recorded_cuts(batch: Batch) -> Gathered | SlicingError | None:
    """Return the batch's recorded minibatches, what is wrong with them, or None if it has none."""
    table = _in_memory(batch.claims.settings.get("minibatches"))
    if not table:
        return None
    table["columns"] = {str(k): _in_memory(v) for k, v in members(table.get("columns")).items()}
    table["complete"] = (
        table.get("complete", True) is not False and Trait.REPLAY not in batch.traits
    )
    try:
        geometry, is_as_stored = _indexed_geometry(batch, table)
        to_rows = partial(_stored_to_batch_rows, batch) if is_as_stored else np.asarray
        cuts = observed_cuts(geometry, table, to_rows)
    except SlicingError as error:
        return error.with_traceback(None)  # Its frames hold the batch, which the cache must not.
    return cuts if len(cuts) else None


def _epochs(cuts: Gathered, predicted: Plan) -> int:
    """Return the epochs of observed slices. Unless they are numbered, the rule's plan tells."""
    if "epoch" in cuts.levels or predicted.status != "ok" or not len(predicted):
        return cuts.epochs
    if predicted.epochs == 1 and not np.isin(cuts.count, predicted.count).all():
        return cuts.epochs  # The trainer does not follow the rule.
    return ceil(len(cuts) / len(predicted)) * predicted.epochs


def _in_memory(table: Tree) -> dict[str, Any]:
    """Return a table with those of its arrays read that were left on disk."""
    return {key: whole(each) for key, each in members(table).items()}


def _indexed_geometry(batch: Batch, table: dict[str, Any]) -> tuple[Geometry, bool]:
    """Return the batch as the trainer indexes it, and whether an index is a stored row.

    A batch shaped (sequences, steps) is taken to be indexed by sequence if every index can be one.
    """
    geometry, numbering = geometry_of(batch), str(table.get("numbering", STORED))
    if numbering not in (STORED, BY_ENV, BY_SEQUENCE):
        raise SlicingError(f"its numbering is none of {STORED}, {BY_ENV} and {BY_SEQUENCE}")
    if numbering == BY_SEQUENCE:
        return geometry.with_sequences_as_rows(), False
    if numbering == BY_ENV:
        return geometry.with_steps_as_rows(), False
    if geometry.layout == "flat":
        return geometry, not batch.sequences
    if integers(table, "rows").max(initial=0) < geometry.sequences:
        return geometry, False
    return geometry.with_steps_as_rows(), True


def _stored_to_batch_rows(batch: Batch, indices: Ints) -> Ints:
    """Return the batch row of each index into a flattened column; -1 where that holds no step."""
    columns = [*batch.columns_with(*_INDEXED_ROLES), *batch.columns.values()]
    column = next((each for each in columns if each.map and not each.mismatch), None)
    if column is None or column.map is None:
        return indices
    if _is_same_map(column.map, batch.rows):  # Even a row that a mask hides is the batch's own.
        return indices
    if indices.max(initial=-1) >= column.row_count:
        raise SlicingError(
            f"it names row {indices.max():,}, and the batch has {column.row_count:,}"
        )
    return batch.rows.rows(column.map.steps(indices))


def _is_same_map(one: RowMap, other: RowMap) -> bool:
    runs = ((one.step, other.step), (one.row, other.row), (one.length, other.length))
    return one.stride == other.stride and all(np.array_equal(*pair) for pair in runs)


def _window_size(cuts: Gathered) -> int | None:
    """Return the size of the back-to-back windows that the slices are as long as, if any."""
    size = int(cuts.sizes[0])
    if not size:
        return None
    windows = OBSERVED_RULE.apply(cuts.geometry, {"size": size}, None)
    expected = np.resize(windows.cuts.rows(cuts.geometry.extent), len(cuts))
    return size if np.array_equal(expected, cuts.sizes) else None
