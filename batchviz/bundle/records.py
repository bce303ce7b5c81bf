"""`BatchRecord`s as bytes, and back. Their shapes are small, so the hashes go apart."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from batchviz.formats import structure
from batchviz.formats.limits import Budget
from batchviz.model import Dense, Tree
from batchviz.runs import BatchRecord
from batchviz.runs.entropy import Entropy
from batchviz.runs.episode_totals import Unfinished


def pack_shapes(records: Sequence[BatchRecord]) -> bytes:
    """Return the bytes of all that the records hold, but for their episode ids and step hashes."""
    rows = []
    for record in records:
        entropy = tuple(record.entropy) if record.entropy else None
        shapes = dict(record.shapes), dict(record.first_shapes)
        rows.append([record.stream, *shapes, entropy, record.step])
    return _pack(rows)


def pack_hashes(records: Sequence[BatchRecord]) -> bytes:
    """Each record's episode ids and step hashes."""
    return _pack([[sorted(each.episode_ids), each.step_hashes] for each in records])


def unpack_records(shapes: bytes, hashes: bytes | None) -> list[BatchRecord]:
    """The records. Without `hashes` they have no episodes and no steps."""
    records = [
        BatchRecord(
            stream, own, first_shapes=first, entropy=entropy and Entropy(*entropy), step=step
        )
        for stream, own, first, entropy, step in _unpack(shapes)
    ]
    if hashes is None:
        return records
    return [
        replace(record, episode_ids=frozenset(episode_ids), step_hashes=np.asarray(step_hashes))
        for record, (episode_ids, step_hashes) in zip(records, _unpack(hashes), strict=True)
    ]


def pack_unfinished(unfinished: Mapping[str, Unfinished]) -> bytes:
    """Return the bytes of each stream's unfinished episodes."""
    return _pack({stream: list(episodes) for stream, episodes in unfinished.items()})


def unpack_unfinished(data: bytes) -> dict[str, Unfinished]:
    """Return what `pack_unfinished` was given."""
    return {stream: Unfinished(*fields) for stream, fields in _unpack(data).items()}


def _pack(tree: Tree) -> bytes:
    return structure.pack(tree, set_aside=lambda _: None)


def _unpack(data: bytes) -> Tree:
    set_aside: dict[str, Dense] = {}
    return structure.unpack(data, set_aside.__getitem__, Budget())
