"""What a plan of gathered rows comes to, in a few sentences, and one slice's sequences."""

from typing import NamedTuple

import numpy as np

from batchviz.diagnosis import Result
from batchviz.model import Trait
from batchviz.model.caching import weak_cache
from batchviz.model.places import place_of
from batchviz.model.words import counted
from batchviz.planning.spans import batch_rows
from batchviz.slicing import Audit, Gathered, Plan
from batchviz.slicing.geometry import Ints, running_total


class SliceFacts(NamedTuple):
    """Sentences on a plan, under a heading that says how far they hold."""

    heading: str
    sentences: list[str]


class SliceSequences(NamedTuple):
    """One slice as a recurrent network gets it.

    Attributes:
        lengths: The steps in each sequence.
        width: The rows that each is padded to; None if they lie end to end.
        places: Where in the batch the first few sequences start, in words.
    """

    lengths: Ints
    width: int | None
    places: list[str]

    @property
    def padding(self) -> int:
        """The rows of padding."""
        return 0 if self.width is None else int(len(self.lengths) * self.width - self.lengths.sum())


@weak_cache
def slice_facts(result: Result) -> SliceFacts | None:
    """Return the facts of a finished plan that gathers rows; None for any other."""
    plan = result.plan
    if not plan or plan.status != "ok" or not len(plan) or not isinstance(plan.cuts, Gathered):
        return None
    # A language model's plan counts the prompts too, and its steps are only the tokens in the loss.
    unit = "token" if result.batch.responses else "step"
    said = [
        _sizes(plan, plan.cuts, unit),
        _coverage(result.audit, plan.cuts, unit, Trait.REPLAY in result.batch.traits),
    ]
    if plan.origin == "observed":
        return SliceFacts("Observed", said + _padding(plan.cuts))
    if plan.is_example:
        return SliceFacts("In every draw", said + plan.rule.every_draw(plan))
    return SliceFacts("Predicted", said + _padding(plan.cuts))


def _sizes(plan: Plan, cuts: Gathered, unit: str) -> str:
    """Return a sentence on how many slices there are, and how long."""
    if not cuts.is_complete and cuts.breaks is not None and plan.origin == "predicted":
        return f"A {plan.rule.noun} has {counted(len(cuts.breaks), 'sequence')}."
    sizes, times = np.unique(plan.count, return_counts=True)
    epochs = f", over {counted(plan.epochs, 'epoch')}" if plan.epochs > 1 else ""
    if len(sizes) == 2:
        longer = f"{counted(times[1], plan.rule.noun)} of {counted(sizes[1], unit)}"
        return f"{longer} and {times[0]:,} of {counted(sizes[0], unit)}{epochs}."
    least = f"{sizes[0]:,} to " if len(sizes) > 1 else ""
    return f"{counted(len(plan), plan.rule.noun)} of {least}{counted(sizes[-1], unit)}{epochs}."


def _coverage(audit: Audit, cuts: Gathered, unit: str, is_replay: bool) -> str:
    """Return a sentence on which steps are trained on, and how often."""
    plan, row = audit.plan, "response" if unit == "token" else unit
    some = f"{audit.dropped:,} of {counted(audit.steps, unit)}"
    if not cuts.is_complete:
        if plan.origin == "observed":
            why = "These are samples" if is_replay else "Only a part of the update was seen"
            return f"{why}, so no {unit} counts as left out."
        return f"{some} can never be drawn." if audit.dropped else "Any step can be drawn."
    if audit.dropped:
        return f"{some} {'is' if audit.dropped == 1 else 'are'} never trained on."
    if len(cuts.row_list) == cuts.epochs * cuts.geometry.extent and not audit.repeated:
        is_one_pass = plan.origin == "observed" and plan.epochs == 1
        return f"Every {row} is trained on once{'' if is_one_pass else ' in each epoch'}."
    uses = cuts.row_list.uses(np.arange(cuts.geometry.extent))
    return f"A {row} is trained on {uses[uses > 0].min():,} to {uses.max():,} times."


def _padding(cuts: Gathered) -> list[str]:
    padding = int(cuts.padding.sum())
    return (
        [f"Padding adds {padding:,} rows to the {len(cuts.row_list):,} that they hold in all."]
        if padding
        else []
    )


def slice_sequences(result: Result, index: int, most_places: int) -> SliceSequences | None:
    """Return one slice's sequences, or None if it has none or its rows do not fit them."""
    plan, batch = result.audit.plan, result.batch
    cuts = plan.cuts
    lengths = np.array(cuts.seq_lens(index) or [], np.int64)
    if isinstance(cuts, Gathered) and cuts.view and not cuts.sizes[index] % cuts.view.length:
        lengths = np.full(cuts.sizes[index] // cuts.view.length, cuts.view.length)
    if not len(lengths) or result.audit.empty[index]:
        return None
    width, first_rows = _layout(result, index, lengths[:most_places], lengths)
    if width is not None and width < lengths.max():
        return None
    steps = batch.rows.steps_before(first_rows).tolist()
    return SliceSequences(lengths, width, [place_of(batch, s) or f"step {s:,}" for s in steps])


def _layout(result: Result, index: int, shown: Ints, lengths: Ints) -> tuple[int | None, Ints]:
    """Return the width of a slice's sequences, and the batch row where each shown one starts."""
    plan, sequences = result.audit.plan, result.batch.sequences
    cuts = plan.cuts
    if cuts.geometry.layout == "BT" and sequences:
        return sequences.width, batch_rows(result.batch, plan, plan.rows_of(index)[: len(shown)])
    if isinstance(cuts, Gathered):
        first_rows = cuts.row_list.rows_at(cuts.edges[index] + running_total(shown)[:-1])
        return (cuts.width(lengths) if cuts.pad_to is not None or cuts.view else None), first_rows
    numbers = [
        number
        for first, stop in zip(*cuts.of_slice(index).sequences or (), strict=True)
        for number in range(first, min(stop, first + len(shown), len(sequences or ())))
    ]
    first_rows = sequences.first_rows[numbers[: len(shown)]] if sequences else np.arange(0)
    rows = int(plan.rows(cuts.geometry.groups[cuts.geometry.extent][0])[index])
    is_padded = rows % len(lengths) == 0 and rows >= len(lengths) * lengths.max()
    return (rows // len(lengths) if is_padded else None), first_rows
