"""Recording the generation batches of TRL's `GRPOTrainer` and `RLOOTrainer`.

The names of methods and variables are those of TRL 1.21.
"""

from __future__ import annotations

import collections
import weakref
from types import FrameType
from typing import Any

from ..labels import Event, Part
from ..minibatches import BY_SEQUENCE, Minibatches
from ..snapshots import snapshot
from .found import FoundBatch, Rank
from .patching import Call, ImportHooks
from .responses import JobTokenizer, Pace

_TRAINERS = {"trl.trainer.grpo_trainer": "GRPOTrainer", "trl.trainer.rloo_trainer": "RLOOTrainer"}
# Images and the candidates of each sampled token are left out: they dwarf the rest.
_COLUMNS = (
    *("prompt_ids", "prompt_mask", "completion_ids", "completion_mask", "tool_mask", "advantages"),
    *("old_per_token_logps", "sampling_per_token_logps", "ref_per_token_logps"),
)


class _Generations:
    """What is known of one trainer's generation batches. It keeps none of their tensors alive.

    Attributes:
        scores: The reward of each function for each response of all processes, as an array.
        latest: The batch that is being trained on; None while the next is generated.
    """

    def __init__(self, trainer: Any) -> None:
        self.tokenizer = JobTokenizer(trainer.processing_class)
        self.scores: Any = None
        self.columns: dict[str, Any] | None = None
        self.latest: FoundBatch | None = None


_BY_TRAINER: weakref.WeakKeyDictionary[Any, _Generations] = weakref.WeakKeyDictionary()


def _generations(trainer: Any) -> _Generations:
    if trainer not in _BY_TRAINER:
        _BY_TRAINER[trainer] = _Generations(trainer)
    return _BY_TRAINER[trainer]


def attach(hooks: ImportHooks, watcher: Any) -> None:
    """Watch TRL, if the script imports it. `Watcher` imports this module, so it is not named."""
    watch = _Watch(watcher)
    for module, trainer in _TRAINERS.items():
        hooks.intercept(module, f"{trainer}._prepare_inputs", watch.prepare_inputs)
        hooks.intercept(module, f"{trainer}._calculate_rewards", watch.calculate_rewards)
        hooks.intercept(module, f"{trainer}._generate_and_score_completions", watch.generate)
        hooks.intercept(module, "shuffle_sequence_dict", watch.shuffle)


class _Watch:
    """Methods that take a `call` are interceptors for `patching.intercept`."""

    def __init__(self, watcher: Any) -> None:
        self._recorder, self._pace = watcher.recorder, Pace()
        self._quietly = lambda: watcher.noting_failure("record TRL's batch")
        self._trainer: Any = None

    def generate(self, call: Call) -> Any:
        """Forget the last batch, which a crash or a slow call from here on is not about."""
        with self._quietly():
            _generations(call.args[0]).latest = None
        return call()

    def calculate_rewards(self, call: Call) -> Any:
        """Keep the rewards, which the batch does not hold."""
        scores = call()
        with self._quietly():
            _generations(call.args[0]).scores = snapshot(scores)
        return scores

    def shuffle(self, call: Call) -> Any:
        """Copy the batch while it is still in groups, and after any subclass has changed it."""
        if self._trainer is not None:
            with self._quietly():
                _generations(self._trainer).columns = _copied(call.args[0])
        return call()

    def prepare_inputs(self, call: Call) -> Any:
        """Record a new generation batch, with the micro-batches that it has been cut into."""
        trainer = self._trainer = call.args[0]
        try:
            inputs = call()
        finally:
            self._trainer = None
        with self._quietly():
            own = _generations(trainer)
            columns, own.columns = own.columns, None
            if columns is not None:
                own.latest = _whole_batch(trainer, columns, own.scores)
                if self._pace.is_due():
                    with self._pace.recording():
                        found = _with_text(own.latest, own.tokenizer)
                        step = int(trainer.state.global_step)
                        self._recorder.save(
                            found.batch, found.part, Event.RECORD, found.settings, step=step
                        )
        return inputs


def batch_in_training(variables: dict[str, Any], frame: FrameType) -> FoundBatch:
    """Return the generation batch whose micro-batch is in a forward or a backward pass."""
    for own in _BY_TRAINER.values():
        if own.latest is not None:
            return _with_text(own.latest, own.tokenizer)
    raise LookupError("no trainer of TRL's has a batch")


def batch_in_the_making(variables: dict[str, Any], frame: FrameType) -> FoundBatch:
    """Return the columns that `_generate_and_score_completions` has made so far."""
    trainer, columns = variables["self"], _copied(variables)
    if "completion_mask" not in columns:
        raise LookupError("nothing has been generated yet")
    if len(columns.get("advantages", ())) != len(columns["completion_ids"]):
        columns.pop("advantages", None)  # It still has those of all processes.
    found = FoundBatch(Rank.TRAINER, columns, Part.UNFINISHED, _settings(trainer))
    return _with_text(found, _generations(trainer).tokenizer)


def _copied(batch: dict[str, Any]) -> dict[str, Any]:
    tensors = {name: batch[name] for name in _COLUMNS if hasattr(batch.get(name), "shape")}
    return dict(snapshot(tensors))


def _settings(trainer: Any) -> dict[str, Any]:
    return {"eos_id": getattr(trainer, "eos_token_ids", _generations(trainer).tokenizer.eos_id)}


def _with_text(found: FoundBatch, tokenizer: JobTokenizer) -> FoundBatch:
    ids = (found.batch.get(name) for name in ("prompt_ids", "completion_ids"))
    return found._replace(batch={**found.batch, **tokenizer.beside(*ids)})


def _whole_batch(trainer: Any, columns: dict[str, Any], scores: Any) -> FoundBatch:
    """Return this process's generation batch with its rewards, its groups and its cut."""
    count, size = len(columns["completion_ids"]), trainer.num_generations
    settings = {**_settings(trainer), "minibatches": _cut(trainer, columns).table()}
    accelerator = trainer.accelerator
    # If a subclass has removed rows, nothing says which rewards are left.
    if scores is not None and len(scores) == count * accelerator.num_processes:
        first = accelerator.process_index * count
        own = scores[first : first + count]
        columns["group_index"] = [(first + row) // size for row in range(count)]
        columns["reward_parts"] = dict(zip(_numbered(trainer.reward_func_names), own.T))
        is_scored = own == own  # A function gives NaN where it does not apply.
        if is_scored.any(axis=1).all():
            columns["rewards"] = (own * snapshot(trainer.reward_weights)).sum(1, where=is_scored)
    is_split = accelerator.num_processes > 1 and count % size
    return FoundBatch(Rank.TRAINER, columns, Part.MINIBATCH if is_split else Part.BATCH, settings)


def _numbered(names: list[str]) -> list[str]:
    """Return the names with each repeat numbered, as two lambdas have the same."""
    repeats = [names[:index].count(name) for index, name in enumerate(names)]
    return [f"{name} {times + 1}" if times else name for name, times in zip(names, repeats)]


def _cut(trainer: Any, columns: dict[str, Any]) -> Minibatches:
    """Return the rows of each micro-batch, which are found again by what they hold."""
    rows_with = collections.defaultdict(list)
    for row, key in enumerate(_keys(columns)):
        rows_with[key].append(row)
    noted = Minibatches(BY_SEQUENCE)
    for index, piece in enumerate(trainer._buffered_inputs):
        rows = [rows_with[key].pop() for key in _keys(_copied(piece))]
        noted.add(rows, minibatch=index // trainer.args.gradient_accumulation_steps)
    return noted


def _keys(columns: dict[str, Any]) -> list[tuple[bytes, ...]]:
    """Return what tells each response from the others, however much padding is trimmed off."""
    names = ("prompt_ids", "completion_ids", "completion_mask", "advantages")
    return [
        (prompt.tobytes(), ids[mask != 0].tobytes(), advantage.tobytes())
        for prompt, ids, mask, advantage in zip(*(columns[name] for name in names))
    ]
