"""A `Batch` to its stored form, and back."""

from collections.abc import Mapping
from functools import reduce
from operator import or_

import numpy as np
from msgspec.structs import asdict, astuple

from batchviz.bundle.schema import (
    StoredBatch,
    StoredClaims,
    StoredColumn,
    StoredMismatch,
    StoredResult,
    StoredRowMap,
    StoredSequences,
    StoredSpace,
    StoredSpans,
)
from batchviz.model import Batch, Claims, Column, LengthMismatch, RowMap, Sequences, Space, Trait
from batchviz.model.column import ExcerptColumn
from batchviz.model.schema import Decision, Schema
from batchviz.model.tokens.spans import Spans
from batchviz.slicing import RULES


def store_batch(batch: Batch, results: Mapping[str, StoredResult]) -> StoredBatch:
    """The batch as it is; whatever must not be shared has to be taken out first."""
    own_maps = (column.map for column in batch.columns.values() if column.map)
    maps = {rows: index for index, rows in enumerate(dict.fromkeys([batch.rows, *own_maps]))}
    claims, sequences = batch.claims, None
    spans: list[StoredSpans] = []
    if own := batch.sequences:
        width = None if own.width is None else int(own.width)
        sequences = StoredSequences(
            own.claimed, own.source.path, width, own.has_time_axis, _index_among(spans, own.spans)
        )
    return StoredBatch(
        layout=batch.layout,
        policy=batch.policy,
        index=batch.index,
        file=batch.file,
        row_count=int(batch.row_count),
        segment_starts=batch.segment_starts,
        maps=[StoredRowMap(rows.step, rows.row, rows.length, int(rows.stride)) for rows in maps],
        columns=[_store_column(column, maps, spans) for column in batch.columns.values()],
        sequences=sequences,
        claims=StoredClaims(
            claims.zero_padded, claims.max_seq_len, claims.usual_rule, dict(claims.settings)
        ),
        traits=[str(trait.name) for trait in batch.traits],
        assumptions=batch.assumptions,
        unread=batch.unread,
        decisions={
            str(key): (value, basis, reason)
            for key, (value, basis, reason) in batch.schema.decisions.items()
        },
        doubt=batch.schema.doubt,
        context=dict(batch.context),
        results=dict(results),
        spans=spans,
    )


def restore_batch(stored: StoredBatch) -> Batch:
    """The batch. Raises `LookupError` if it refers to a map, column or trait that is not there."""
    maps = [RowMap(rows.step, rows.row, rows.length, max(rows.stride, 1)) for rows in stored.maps]
    spans = [Spans(each.start, each.stop - each.ends, each.stop) for each in stored.spans]
    restored = (_restore_column(column, maps, spans) for column in stored.columns)
    columns = {column.path: column for column in restored}
    sequences = None
    if own := stored.sequences:
        own_spans = None if own.spans is None else spans[own.spans]
        sequences = Sequences(own.claimed, columns[own.source], own.width, own.time_axis, own_spans)
    claims = asdict(stored.claims)
    if stored.claims.usual_rule not in RULES:
        del claims["usual_rule"]
    return Batch(
        columns=columns,
        rows=maps[0],
        row_count=stored.row_count,
        segment_starts=stored.segment_starts,
        sequences=sequences,
        layout=stored.layout,
        policy=stored.policy,
        index=stored.index,
        file=stored.file,
        claims=Claims(**claims),
        traits=reduce(or_, (Trait[name] for name in stored.traits), Trait.NONE),
        assumptions=stored.assumptions,
        unread=stored.unread,
        schema=Schema({key: Decision(*d) for key, d in stored.decisions.items()}, stored.doubt),
        context=stored.context,
    )


def _index_among(stored: list[StoredSpans], spans: Spans | None) -> int | None:
    """Where equal spans are in a list, to which they are added if it lacks them."""
    if spans is None:
        return None
    own = StoredSpans(spans.start, spans.stop, spans.stop - spans.origin)
    for index, other in enumerate(stored):
        if np.array_equal(astuple(own), astuple(other)):
            return index
    stored.append(own)
    return len(stored) - 1


def _store_column(
    column: Column, maps: Mapping[RowMap, int], spans: list[StoredSpans]
) -> StoredColumn:
    mismatch = None
    if own := column.mismatch:
        expected, actual = (tuple(map(int, axes)) for axes in (own.expected, own.actual))
        mismatch = StoredMismatch(expected, actual, int(own.surplus), own.episodes)
    space = column.space
    return StoredColumn(
        keys=column.keys,
        data=column.data,
        role=column.role,
        indexed_by=column.indexed_by,
        row_axes=column.row_axes,
        map=maps[column.map] if column.map else None,
        mismatch=mismatch,
        space=StoredSpace(space.shape, space.discrete, space.low, space.high) if space else None,
        known=dict(column.known) if isinstance(column, ExcerptColumn) else {},
        spans=_index_among(spans, column.spans),
    )


def _restore_column(stored: StoredColumn, maps: list[RowMap], spans: list[Spans]) -> Column:
    column = Column(
        keys=stored.keys,
        data=stored.data,
        role=stored.role,
        indexed_by=stored.indexed_by,
        row_axes=stored.row_axes,
        map=None if stored.map is None else maps[stored.map],
        mismatch=LengthMismatch(*astuple(stored.mismatch)) if stored.mismatch else None,
        space=Space(**asdict(stored.space)) if stored.space else None,
        spans=None if stored.spans is None else spans[stored.spans],
    )
    return ExcerptColumn(**vars(column), known=stored.known) if stored.known else column
