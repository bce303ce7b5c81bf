"""The minibatches of old-stack PPO, which pads the batch on loading it and then cuts it.

Mirrors `TorchPolicy.load_batch_into_buffer` and `learn_on_loaded_batch` of Ray 1.7.0, and the same
methods of `TorchPolicyV2` in Ray 2.61.0, with `pad_batch_to_sequences_of_same_size` of each.
"""

from dataclasses import dataclass

import numpy as np

from batchviz.slicing.cuts import Cuts, Failure, Pieces, clamp, merge, quoted
from batchviz.slicing.geometry import Geometry, Ints
from batchviz.slicing.parameters import SIZE, Integer
from batchviz.slicing.recordings import Recording
from batchviz.slicing.rule import Mismatch, Plan, Rule, Script
from batchviz.slicing.rules.rllib.common import RLLIB, SGD_MINIBATCH_SIZE, unit_mismatch
from batchviz.slicing.slices import Runs
from batchviz.slicing.windows import back_to_back, getitem, whole


@dataclass(frozen=True, eq=False)
class Padded(Cuts):
    """Slices of a batch whose columns were filled out to the longest sequence on loading.

    Attributes:
        padded_length: The length, in `geometry`, that marks a column as padded.
        states_per_step: Whether each initial state was picked from a column with one per step.
    """

    padded_length: int
    states_per_step: bool

    def _padded_rows(self, pieces: Pieces) -> tuple[Ints, Ints]:
        """Return each piece's start and stop in a padded column."""
        width, sequences = self.geometry.longest, self.geometry.sequences
        if self.geometry.zero_padded or pieces.sequences is None:
            return clamp(pieces.start, pieces.stop, self.padded_length)
        first, stop = clamp(*pieces.sequences, sequences)
        return first * width, stop * width

    def rows(self, length: int) -> Ints:
        if length != self.padded_length:
            return super().rows(length)
        start, stop = self._padded_rows(self.pieces)
        return stop - start

    def runs(self, index: int, length: int) -> Runs | None:
        if length != self.padded_length:
            return super().runs(index, length)
        start, stop = (end.item() for end in self._padded_rows(self.of_slice(index)))
        width, runs = max(self.geometry.longest, 1), []
        for seq_index in range(start // width, -(-stop // width)):
            first, end = self.geometry.offsets[seq_index : seq_index + 2].tolist()
            shift = first - seq_index * width  # From a padded row to the stored one.
            low, high = max(start + shift, first), min(stop + shift, first + width)
            runs += [(low, min(high, end)), (None, high - max(low, end))]
        return merge(runs)

    def state_runs(self, index: int) -> Runs | None:
        sequences = self.of_slice(index).sequences
        if not self.states_per_step or sequences is None:
            return super().state_runs(index)
        first, stop = (end.item() for end in sequences)
        return merge((row, row + 1) for row in self.geometry.offsets[:-1][first:stop].tolist())


def cut(
    geometry: Geometry,
    size: int,
    model_max_seq_len: int,
    skips_nested: bool = False,
    keeps_width: bool = False,
) -> Cuts:
    """Return the full minibatches of the batch as it is after loading.

    Loading marks every batch as padded, but pads only a flat, unpadded one that has a state. One
    without `seq_lens` is first divided into sequences of `model_max_seq_len`.

    Args:
        skips_nested: Nested columns are left unpadded, as up to Ray 1.8.
        keeps_width: The batch is cut by the `max_seq_len` from before it was padded, as up to 1.9.
    """
    if not size:
        raise Failure("AssertionError", "a minibatch of 0 steps is too small")
    states = geometry.state_rows
    if geometry.zero_padded or states is None or geometry.layout == "BT":
        marked = geometry.replace(zero_padded=True)
        return Cuts(marked, _minibatches(marked, size))
    skipped = set(filter(geometry.is_nested, geometry.rows)) if skips_nested else set()
    stale_width = keeps_width and geometry.max_seq_len not in (None, geometry.longest)
    lacks_width = keeps_width and geometry.max_seq_len is None and not geometry.sequences
    if not geometry.sequences:
        start, stop = back_to_back(geometry.count, model_max_seq_len)
        geometry = geometry.replace(seq_lens=np.minimum(stop, geometry.count) - start)
    _check_lengths(geometry, skipped, skips_nested)
    per_step = states != geometry.sequences
    if per_step and geometry.sequences and geometry.offsets[-2] >= states:
        reason = f"there are {states:,} initial states for {geometry.sequences:,} sequences"
        raise Failure("IndexError", reason)
    if lacks_width and size < geometry.count:
        raise Failure("TypeError", "the batch came without `seq_lens`, so it has no `max_seq_len`")
    # If every column is padded alike, the plan keeps the stored row numbers; else the padded ones.
    length, geometry = geometry.count, geometry.replace(state_rows=geometry.sequences)
    if skipped or stale_width:
        length = geometry.sequences * geometry.longest
        rows = {name: old if name in skipped else length for name, old in geometry.rows.items()}
        geometry = geometry.replace(rows=rows, zero_padded=True)
    return Padded(geometry, _minibatches(geometry, size), length, per_step)


def _minibatches(geometry: Geometry, size: int) -> Pieces:
    if size >= geometry.count:
        return whole(geometry)
    return getitem(geometry, *back_to_back(geometry.count // size * size, size))


def _check_lengths(geometry: Geometry, skipped: set[str], skips_nested: bool) -> None:
    """Raise the `Failure` of padding, if a column's rows are not the total of `seq_lens`."""
    columns = [column for column in geometry.rows if column not in skipped]
    if not columns and skips_nested:
        raise Failure("IndexError", "every column is nested, which leaves none to pad")
    for column in columns:
        length = geometry.rows[column]
        if length != geometry.count:
            # Ray 1.7 compares the first column with `seq_lens` before it copies any row.
            runs_out = length < geometry.count and not (skips_nested and column == columns[0])
            raise Failure(
                "IndexError" if runs_out else "AssertionError",
                f"{quoted(column)} has {length:,} rows and cannot be padded to fit "
                f"`seq_lens`, which total {geometry.count:,}",
            )


def explain(plan: Plan) -> Mismatch | None:
    """Return what went wrong on loading, if an unpadded batch came out only marked as padded."""
    stored, loaded = plan.geometry, plan.cuts.geometry
    was_unpadded = not stored.zero_padded and stored.extent == stored.count
    if stored.layout == "BT" or not (was_unpadded and loaded.zero_padded and loaded.sequences):
        return unit_mismatch(plan)
    if stored.state_rows is None:
        return Mismatch(
            "RLlib marks the batch as padded on loading it, but pads it only if it has a state.",
            "Leave `seq_lens` out of a batch that has no `state_in_0`.",
        )
    rows = loaded.sequences * loaded.longest
    nested = filter(stored.is_nested, stored.rows)
    if skipped := [column for column in nested if loaded.rows[column] != rows]:
        return Mismatch(
            f"On loading, Ray 1.8 and older pad to {rows:,} rows but skip nested columns, "
            f"leaving {{columns}} with {stored.count:,}.",
            "Upgrade to Ray 1.9 or later, which pads nested columns.",
            skipped,
        )
    return Mismatch(
        f"On loading, Ray 1.9 and older pad to {rows:,} rows, {loaded.longest:,} a sequence, "
        f"but cut by a `max_seq_len` of {loaded.max_seq_len}.",
        f"Upgrade to Ray 1.10 or later, or set the batch's `max_seq_len` to {loaded.longest:,}.",
    )


_CALL = """\
from ray.rllib.policy.rnn_sequencing import pad_batch_to_sequences_of_same_size
from ray.rllib.policy.view_requirement import ViewRequirement

if "state_in_0" in batch and "seq_lens" not in batch:  # RLlib finds the sequences by these.
    for name in ("eps_id", "agent_index", "unroll_id"):
        batch[name] = np.zeros(len(batch), int)
# The two steps of `load_batch_into_buffer` and `learn_on_loaded_batch`, without a model.
pad_batch_to_sequences_of_same_size(
    batch, {model_max_seq_len}, view_requirements=dict(state_in_0=ViewRequirement())
)
size = {size}
starts = range(0, len(batch) // size * size, size)
slices = [batch] if size >= len(batch) else (batch[start : start + size] for start in starts)
"""


def call(plan: Plan) -> str:
    return _CALL.format(**plan.arguments)


RULE = Rule(
    "rllib.loaded_batch",
    "RLlib old-stack PPO",
    cut,
    parameters=(SIZE, Integer("model_max_seq_len", 20)),  # As in RLlib's `MODEL_DEFAULTS`.
    noun="minibatch",
    setting="minibatch_size",
    former_setting=SGD_MINIBATCH_SIZE,
    library=RLLIB,
    explain=explain,
    recordings=(
        Recording(
            "1.7.0", since=(1, 6), until=(1, 8), quirks={"skips_nested": True, "keeps_width": True}
        ),
        Recording("1.9.2", since=(1, 9), until=(1, 9), quirks={"keeps_width": True}),
        Recording(since=(1, 10)),
    ),
    script=Script(call),
)
