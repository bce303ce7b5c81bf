"""Recording verl's batches on the driver, as soon as they have their advantages.

The names are those of verl 0.7.1, whose driver holds a `DataProto`, and of 0.10.0, whose driver
holds only the keys of what is in TransferQueue.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from ..labels import Event, Part
from ..recorder import Recorder
from ..snapshots import snapshot
from .patching import Call, ImportHooks
from .responses import JobTokenizer, Pace

if TYPE_CHECKING:
    from .watcher import Watcher

_OLD_TRAINER = "verl.trainer.ppo.ray_trainer"
# Images, routed experts and whatever the data set holds are left out: they dwarf the rest.
_COLUMNS = (
    *("prompts", "responses", "input_ids", "attention_mask", "position_ids", "response_mask"),
    *("rollout_log_probs", "old_log_probs", "ref_log_prob", "values", "advantages", "returns"),
    *("rm_scores", "token_level_scores", "token_level_rewards", "uid", "score"),
)


def attach(hooks: ImportHooks, watcher: Watcher) -> None:
    """Record verl's batches under `batchviz run`."""
    VerlWatch(watcher.recorder, watcher.noting_failure).attach(hooks)


class VerlWatch:
    """Methods that take a `call` are interceptors for `patching.intercept`."""

    def __init__(
        self, recorder: Recorder, noting_failure: Callable[[str], AbstractContextManager[None]]
    ) -> None:
        self._recorder, self._pace = recorder, Pace()
        self._quietly = lambda: noting_failure("record verl's batch")
        self._fitting: Any = None
        self._tokenizer: JobTokenizer | None = None

    def attach(self, hooks: ImportHooks) -> None:
        """Watch verl, if the script imports it."""
        trainer = "verl.trainer.ppo.v1.trainer_base"
        hooks.intercept(trainer, "PPOTrainer._compute_advantage", self.after_keys)
        hooks.intercept(_OLD_TRAINER, "RayPPOTrainer.fit", self.fit)
        hooks.intercept(_OLD_TRAINER, "compute_advantage", self.after_data_proto)

    def after_keys(self, call: Call) -> Any:
        """Fetch a batch of verl 0.10 from TransferQueue, and record it."""
        batch = call()
        if self._pace.is_due():
            with self._quietly(), self._pace.recording():
                self._record(call.args[0], _fetched(batch))
        return batch

    def fit(self, call: Call) -> Any:
        """Note the trainer of verl 0.7, which `compute_advantage` is not given."""
        self._fitting = call.args[0]
        try:
            return call()
        finally:
            self._fitting = None

    def after_data_proto(self, call: Call) -> Any:
        """Record a batch of verl 0.7."""
        data = call()
        if self._pace.is_due():
            with self._quietly(), self._pace.recording():
                parts = {**dict(data.batch.items()), **data.non_tensor_batch}
                columns = {name: parts[name] for name in _COLUMNS if name in parts}
                self._record(self._fitting, dict(snapshot(columns)))
        return data

    def _record(self, trainer: Any, columns: dict[str, Any]) -> None:
        if self._tokenizer is None:
            self._tokenizer = JobTokenizer(getattr(trainer, "tokenizer", None))
        beside = self._tokenizer.beside(columns.get("prompts"), columns.get("responses"))
        step = getattr(trainer, "global_steps", None)
        progress = {} if step is None else {"step": int(step)}
        settings = {"eos_id": self._tokenizer.eos_id}
        self._recorder.save({**columns, **beside}, Part.BATCH, Event.RECORD, settings, **progress)


def _fetched(batch: Any) -> dict[str, Any]:
    """Return a copy of the columns that a `KVBatchMeta` stands for, with the versions."""
    names = [name for name in _COLUMNS if name in batch.fields]
    data = sys.modules["transfer_queue"].kv_batch_get(
        keys=batch.keys, partition_id=batch.partition_id, select_fields=names
    )
    columns = dict(snapshot(dict(data.items())))
    versions = [[tag.get(f"{end}_global_steps") for end in ("min", "max")] for tag in batch.tags]
    if all(None not in pair for pair in versions):
        columns["weight_versions"] = [list(map(str, pair)) for pair in versions]
    return columns
