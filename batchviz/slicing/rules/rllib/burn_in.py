"""RLlib's sequence replay: one slice for each sequence, with some earlier rows as burn-in.

Mirrors `timeslice_along_seq_lens_with_overlap` in `policy/rnn_sequencing.py` of Ray 2.61.0.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from batchviz.slicing.cuts import Cuts, Failure, Pieces, clamp, merge, quoted, runs_of, taken
from batchviz.slicing.geometry import Flags, Geometry, Ints, SlicingError, running_total
from batchviz.slicing.literals import literal
from batchviz.slicing.parameters import Integer, Lengths, Switch
from batchviz.slicing.recordings import Recording
from batchviz.slicing.rule import Plan, Rule, Script
from batchviz.slicing.rules.rllib.common import RLLIB, padding_mismatch
from batchviz.slicing.slices import Runs
from batchviz.slicing.windows import numbered


@dataclass(frozen=True, eq=False)
class Overlapping(Cuts):
    """Slices of one sequence each, with filler in front and padding behind.

    Attributes:
        overlap: The rows before its sequence that a slice reaches back for.
        filler: How many of each slice's first rows are filler instead.
        zero_state: Whether each slice starts from a state of zeros.
        pad_to: The rows that every column is filled out to; 0 for no padding.
    """

    overlap: int
    filler: Ints
    zero_state: Flags
    pad_to: int = 0

    reaches_back = True

    @cached_property
    def count(self) -> Ints:
        return self.pieces.steps + self.overlap

    def rows(self, length: int) -> Ints:
        return np.maximum(self.filler + super().rows(length), self.pad_to)

    def runs(self, index: int, length: int) -> Runs | None:
        piece, filler = self.of_slice(index), int(self.filler[index])
        start, stop = (end.item() for end in clamp(piece.start, piece.stop, length))
        return merge([(None, filler), (start, stop), (None, self.pad_to - filler - stop + start)])

    def seq_lens(self, index: int) -> list[int] | None:
        return [int(self.count[index])]

    def _state_before(self, start: Ints) -> tuple[Ints, Ints, int]:
        """Return the range of the row before each start in `state_out`, and that column's length.

        `state_out` has a row for each step, so it is taken to be as long as the first column.
        """
        return start - 1, start, next(iter(self.geometry.groups), 0)

    def state_rows(self) -> Ints | None:
        if self.geometry.state_rows is None:
            return None
        if self.geometry.layout == "BT":  # RLlib takes the new stack's state for a data column.
            return self.rows(self.geometry.state_rows)
        zeros = min(self.geometry.state_rows, 1)
        return np.where(self.zero_state, zeros, taken(*self._state_before(self.pieces.start)))

    def state_runs(self, index: int) -> Runs | None:
        if self.geometry.state_rows is None:
            return None
        if self.geometry.layout == "BT":
            return self.runs(index, self.geometry.state_rows)
        if self.zero_state[index]:
            return merge([(None, min(self.geometry.state_rows, 1))])
        return runs_of(*self._state_before(self.of_slice(index).start))


def cut(
    geometry: Geometry,
    pad_to: int | None,
    overlap: int,
    zero_init_states: bool,
    episode_lens: Ints | None,
) -> Cuts:
    """Return one slice for each sequence, with `overlap` earlier rows in front of it.

    Earlier rows that lie before the batch, or in another episode, are replaced by filler. With
    `pad_to`, each slice is then padded to that many rows.
    """
    lengths, pad_to = geometry.seq_lens, pad_to or 0
    if lengths is None:
        lengths = _made_up_lengths(geometry.count, pad_to, overlap)
    episodes = running_total(np.array([geometry.count]) if episode_lens is None else episode_lens)
    index, edges = numbered(len(lengths)), running_total(lengths)
    own_start, stop = edges[:-1], edges[1:]
    begin, last = own_start - overlap, np.minimum(stop, episodes[-1]) - 1
    episode_start = episodes[np.searchsorted(episodes, last, side="right") - 1]
    too_early = begin < 0
    start = np.where(too_early, own_start, np.maximum(begin, episode_start))
    filler = start - begin

    no_ids = ~too_early & (last < begin)
    # The name of a nested column, for which RLlib cannot make filler.
    nested = next(filter(geometry.is_nested, geometry.rows), "")
    fails = no_ids
    if nested:
        fails = no_ids | (filler > 0)
    if fails.any():
        at = int(fails.argmax())
        if no_ids[at]:
            reason = f"slice {at:,} (rows {begin[at]:,}:{stop[at]:,}) holds no episode id"
            raise Failure("IndexError", reason, at if geometry.sequences else None)
        raise Failure(
            "AttributeError", f"{quoted(nested)} is nested, so RLlib cannot make filler for it"
        )
    if nested:
        raise SlicingError(
            f"`rllib.burn_in` cannot be predicted for the nested column {quoted(nested)}: "
            "RLlib would cut its tuple or dict instead of its rows."
        )

    sequences = (index, index + 1) if geometry.sequences else (None, None)
    pieces = Pieces(index, start, stop, lengths, *sequences)
    cuts = Overlapping(geometry, pieces, overlap, filler, zero_init_states | (filler > 0))
    if pad_to:
        _check_padding(cuts, pad_to, int(episodes[-1]))
    return replace(cuts, pad_to=pad_to)


def _made_up_lengths(count: int, pad_to: int, overlap: int) -> Ints:
    """Return the `seq_lens` that RLlib makes up for a batch that has none.

    It counts how often `pad_to - overlap` steps fit, but makes each sequence `pad_to` long.
    """
    reason = f"without `seq_lens`, `pad_to` ({pad_to:,}) must exceed the overlap ({overlap:,})"
    if pad_to == overlap:
        raise Failure("ZeroDivisionError", reason)
    full, rest = divmod(count, pad_to - overlap)
    if full <= 0 and not rest:
        raise Failure("AssertionError", reason if count else "the batch has no steps")
    lengths = np.full_like(numbered(max(full, 0)), pad_to)
    return np.append(lengths, rest) if rest else lengths


def _check_padding(cuts: Overlapping, pad_to: int, episode_ids: int) -> None:
    """Raise the `Failure` that `SampleBatch.right_zero_pad` would meet first, if any.

    RLlib pads slice by slice, and the columns in the order of their names. It raises `ValueError`
    where NumPy cannot broadcast a column's rows into the padded array, and `AssertionError` where
    it can, but the column has other rows than the slice has steps.
    """
    lengths = cuts.geometry.rows | {"eps_id": episode_ids}
    if cuts.geometry.layout == "BT" and cuts.geometry.state_rows is not None:
        lengths["state_in"] = cuts.geometry.state_rows
    columns: dict[int, str] = {}
    for column, length in sorted(lengths.items()):
        columns.setdefault(length, column)
    count, first = cuts.count, None
    for length, column in columns.items():
        rows = cuts.rows(length)
        copied = np.minimum(rows, count)
        cannot_broadcast = (copied != 1) & (copied != np.minimum(count, pad_to))
        wrong = np.flatnonzero(cannot_broadcast | (rows != count))
        if len(wrong) and (first is None or wrong[0] < first[0]):
            first = int(wrong[0]), column, int(rows[wrong[0]]), cannot_broadcast[wrong[0]]
    if first:
        at, column, has, is_value_error = first
        reason = (
            f"slice {at:,} has {count[at]:,} steps with its burn-in, more than {pad_to:,}"
            if count[at] > pad_to
            else f"slice {at:,} has {has:,} rows of {quoted(column)} for its {count[at]:,} steps"
        )
        culprit = at if cuts.geometry.sequences else None
        raise Failure("ValueError" if is_value_error else "AssertionError", reason, culprit)


_CALL = """\
from ray.rllib.policy.rnn_sequencing import timeslice_along_seq_lens_with_overlap

episode_lens = {episode_lens}
ends = np.cumsum(batch.get("seq_lens", []))
batch["eps_id"] = np.repeat(np.arange(len(episode_lens)), episode_lens)
if "state_in_0" in batch:
    batch["state_out_0"] = np.arange(1, {first_rows} + 1)
slices = timeslice_along_seq_lens_with_overlap(
    batch,
    zero_pad_max_seq_len={pad_to},
    pre_overlap={overlap},
    zero_init_states={zero_init_states},
)
"""


def call(plan: Plan) -> str:
    episode_lens = plan.arguments["episode_lens"]
    return _CALL.format(
        episode_lens="[len(batch)]" if episode_lens is None else literal(episode_lens),
        first_rows=next(iter(plan.geometry.groups), 0),
        pad_to=plan.size or 0,
        overlap=plan.arguments["overlap"],
        zero_init_states=plan.arguments["zero_init_states"],
    )


RULE = Rule(
    "rllib.burn_in",
    "RLlib sequence replay",
    cut,
    parameters=(
        Integer("pad_to", source="size"),
        Integer("overlap", 0),
        Switch("zero_init_states", True),
        Lengths("episode_lens", source="episode_lens"),
    ),
    setting="replay_sequence_length",
    size_optional=True,
    library=RLLIB,
    repeats="each slice reaches back for its burn-in",
    feeds_loss=False,
    explain=padding_mismatch,
    smallest_size=lambda plan: plan.geometry.longest + plan.arguments["overlap"],
    recordings=(Recording(since=(1, 6)),),
    script=Script(call),
)
