"""Old-stack PPO: `load_batch_into_buffer` pads the batch, `learn_on_loaded_batch` cuts it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from batchviz.slicing.cuts import Cuts, Failure, Pieces, Runs, clamp, merge
from batchviz.slicing.geometry import Geometry, Ints
from batchviz.slicing.rule import Recording, Rule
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

    def _sequences(self, pieces: Pieces) -> tuple[Ints, Ints]:
        return clamp(*pieces.sequences or (pieces.start, pieces.stop), self.geometry.sequences)

    def _edges(self, index: int) -> list[int]:
        (first,), (stop,) = self._sequences(self.of_slice(index))
        return self.geometry.offsets[first : stop + 1].tolist()

    def rows(self, length: int) -> Ints:
        if length != self.padded_length:
            return super().rows(length)
        first, stop = self._sequences(self.pieces)
        return (stop - first) * self.geometry.longest

    def runs(self, index: int, length: int) -> Runs | None:
        if length != self.padded_length:
            return super().runs(index, length)
        width = self.geometry.longest
        spans = pairwise(self._edges(index))
        return merge(run for a, b in spans for run in ((a, b), (None, width - (b - a))))

    def state_runs(self, index: int) -> Runs | None:
        if not self.states_per_step:
            return super().state_runs(index)
        return merge((row, row + 1) for row in self._edges(index)[:-1])


def cut(geometry: Geometry, size: int, model_max_seq_len: int, pads_nested: bool = True) -> Cuts:
    """Mark the batch as padded, pad it if it has a state, and cut full minibatches."""
    if not size:
        raise Failure("AssertionError", "a minibatch of 0 steps is too small")
    if geometry.zero_padded or geometry.state_rows is None or geometry.layout == "BT":
        marked = geometry.replace(zero_padded=True)
        return Cuts(marked, _minibatches(marked, size))
    states = geometry.state_rows
    if not geometry.sequences:
        start, stop = back_to_back(geometry.count, model_max_seq_len)
        geometry = geometry.replace(seq_lens=np.minimum(stop, geometry.count) - start)
    skipped = set() if pads_nested else set(filter(geometry.is_nested, geometry.rows))
    _check_lengths(geometry, skipped, pads_nested)
    per_step = states != geometry.sequences
    if per_step and geometry.sequences and geometry.offsets[-2] >= states:
        reason = f"there are {states:,} initial states for {geometry.sequences:,} sequences"
        raise Failure("IndexError", reason)
    # If all columns are padded alike, the minibatches can be told in the rows as they were stored.
    length, geometry = geometry.count, geometry.replace(state_rows=geometry.sequences)
    if skipped:
        length = geometry.sequences * geometry.longest
        rows = {name: old if name in skipped else length for name, old in geometry.rows.items()}
        geometry = geometry.replace(rows=rows, zero_padded=True, max_seq_len=None)
    return Padded(geometry, _minibatches(geometry, size), length, per_step)


def _minibatches(geometry: Geometry, size: int) -> Pieces:
    if size >= geometry.count:
        return whole(geometry)
    return getitem(geometry, *back_to_back(geometry.count // size * size, size))


def _check_lengths(geometry: Geometry, skipped: set[str], pads_nested: bool) -> None:
    columns = [column for column in geometry.rows if column not in skipped]
    if not columns and not pads_nested:
        raise Failure("IndexError", "every column is nested, which leaves none to pad")
    for column in columns:
        length = geometry.rows[column]
        if length != geometry.count:
            # Ray 1.7 compares the first column with `seq_lens` before it copies any row.
            runs_out = length < geometry.count and (pads_nested or column != columns[0])
            raise Failure(
                "IndexError" if runs_out else "AssertionError",
                f"`{column}` has {length:,} rows and cannot be padded to fit "
                f"`seq_lens`, which total {geometry.count:,}",
            )


RULE = Rule(
    "rllib.loaded_batch",
    "RLlib old-stack PPO",
    cut,
    noun="minibatch",
    setting="minibatch_size",
    defaults={"model_max_seq_len": 20},
    recordings=(
        Recording("1.7.0", since=(1, 6), until=(1, 8), quirks={"pads_nested": False}),
        Recording(since=(1, 9)),
    ),
)
