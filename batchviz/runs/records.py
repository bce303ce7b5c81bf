"""What is remembered of a run's batches, for checking the next one."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from batchviz.model import Batch, Column, Ragged, Role, Trait
from batchviz.model.hashing import mix
from batchviz.model.schema import Order
from batchviz.probe.labels import Part
from batchviz.runs.entropy import Entropy, entropy_of

# A run remembers this many batches and steps, so that its past takes at most 8 MB.
MOST_BATCHES = 256
MOST_STEPS = 1_000_000
# The largest whole number that a browser holds exactly.
_LARGEST_STEP = 2**53
# Columns whose shape may change from batch to batch.
_FREE_WIDTH = (Role.INFO, Role.METADATA, Role.PROMPT)
_WORKER = re.compile(r"(worker|actor|env|rank|process|seed)[-_ ]?\d+", re.IGNORECASE)

Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class BatchRecord:
    """All that later batches are compared with, so that the batch itself need not be kept.

    Attributes:
        stream: Whose steps these are. Only records of one policy, or one env, are compared.
        shapes: The shape of one step, or of one initial state, by column.
        episode_ids: Its episodes; none for a replay sample, which may repeat any.
        step_hashes: (steps,) of each step's episode, agent, number and observation.
        first_shapes: Each column's shape when the run first had it. `Run.after` fills it in.
        entropy: That of the policy, if the batch shows it.
        step: The trainer's step, if it was recorded.
        worker_hash: Of all its observations, if it is one worker's part of a file. Its twin would
            lie in that file too, so it is not stored.
    """

    stream: str
    shapes: Shapes
    episode_ids: frozenset[int] = frozenset()
    step_hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    first_shapes: Shapes = field(default_factory=dict)
    entropy: Entropy | None = None
    step: int | None = None
    worker_hash: int | None = None

    @classmethod
    def of(cls, batch: Batch) -> "BatchRecord":
        """The record of a batch."""
        return cls(
            stream_of(batch),
            _fixed_shapes(batch),
            *_identified_steps(batch),
            entropy=entropy_of(batch),
            step=trainer_step(batch),
            worker_hash=_worker_hash(batch),
        )


@dataclass(frozen=True, eq=False)
class Run:
    """The latest batches of a run as records, oldest first. It never changes."""

    records: tuple[BatchRecord, ...] = ()
    _steps: int = 0

    @classmethod
    def of(cls, records: Iterable[BatchRecord], after: "Run | None" = None) -> "Run":
        """The run with these batches, and before them those of `after`."""
        run = after or cls()
        for record in records:
            run = run.after(record)
        return run

    @classmethod
    def restored(cls, records: Sequence[BatchRecord]) -> "Run":
        """The run with the newest of these records that fit, which were taken from a run."""
        kept = tuple(records[-MOST_BATCHES:])
        return cls._trimmed(kept, sum(len(record.step_hashes) for record in kept))

    def after(self, record: BatchRecord) -> "Run":
        """The run with one more batch, less the oldest that no longer fit. The newest stays."""
        earlier = (self.latest(record.stream) or record).first_shapes
        record = replace(record, first_shapes={**record.shapes, **record.first_shapes, **earlier})
        return self._trimmed((*self.records, record), self._steps + len(record.step_hashes))

    @staticmethod
    def _trimmed(records: tuple[BatchRecord, ...], steps: int) -> "Run":
        while len(records) > MOST_BATCHES or (len(records) > 1 and steps > MOST_STEPS):
            records, steps = records[1:], steps - len(records[0].step_hashes)
        return Run(records, steps)

    def latest(self, stream: str) -> BatchRecord | None:
        """The newest record of a stream."""
        return next((each for each in reversed(self.records) if each.stream == stream), None)

    def sharing_episodes(self, record: BatchRecord) -> list[BatchRecord]:
        """The earlier records that hold steps of one of this record's episodes."""
        own = (each for each in self.records if each.stream == record.stream)
        return [each for each in own if not each.episode_ids.isdisjoint(record.episode_ids)]


def stream_of(batch: Batch) -> str:
    """The batch's policy, and for the steps of a watched environment, that environment."""
    env = batch.context.get("env") if batch.context.get("part") == Part.STEPS else ""
    return f"{batch.policy}/{env}"


def trainer_step(batch: Batch) -> int | None:
    """Return the step that the trainer recorded with the batch, if it did."""
    step = batch.context.get("step")
    if isinstance(step, int | np.integer) and 0 <= step <= _LARGEST_STEP:
        return int(step)
    return None


def _worker_hash(batch: Batch) -> int | None:
    hashes = batch.fingerprints(Role.OBSERVATION) if _WORKER.fullmatch(batch.policy) else None
    return None if hashes is None else zlib.crc32(hashes.tobytes())


def _fixed_shapes(batch: Batch) -> Shapes:
    """By path, the shape of one row of each column that should keep it for the whole run."""
    return {
        column.path: column.cell_type.shape
        for column in batch.columns.values()
        if column.cell_type.shape is not None and _has_fixed_shape(batch, column)
    }


def _has_fixed_shape(batch: Batch, column: Column) -> bool:
    if not column.row_count or column.mismatch or column.role in _FREE_WIDTH:
        return False
    if column.map is None:
        return column.role is Role.STATE_IN and column.shape[0] == len(batch.sequences or ())
    return column.role is not None or not isinstance(column.data, Ragged)


def _identified_steps(batch: Batch) -> tuple[frozenset[int], np.ndarray]:
    """A rollout's episode ids and step hashes; empty for a sample, or with no ids."""
    episodes, nothing = batch.episodes, (frozenset[int](), np.zeros(0, np.uint64))
    ids = None if Trait.REPLAY in batch.traits else episodes.hashed(Role.EPISODE_ID)
    if ids is None or batch.schema.order is Order.SHUFFLED:
        return nothing
    observations = batch.fingerprints(Role.OBSERVATION)
    if observations is None:
        return nothing
    others = (episodes.hashed(role) for role in (Role.AGENT_ID, Role.STEP_NUMBER))
    hashes = mix([ids, *(other for other in others if other is not None), observations])
    return frozenset(ids[episodes.starts].tolist()), hashes
