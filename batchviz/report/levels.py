"""How much of the data a report holds, and the sentences that say so."""

import math

from batchviz.bundle.schema import DataLevel
from batchviz.diagnosis import Diagnosis
from batchviz.formats import structure
from batchviz.model import Dense
from batchviz.model.arrays import read_rows
from batchviz.model.words import code, listed
from batchviz.report.aliases import Aliases

MOST_DATA_BYTES = 50_000_000  # A browser still opens such a page at once.
MOST_STRUCTURE_BYTES = 5_000_000  # With its figures, a default report then fits in an e-mail.
# When not all values fit, these steps are kept on either side of a finding's first few places:
# enough to see what led up to a fault, and whether it looks the same each time.
WINDOW_STEPS = 8
WINDOW_PLACES = 3
# Of a note on a long range of steps, the first so many are kept.
MOST_PINNED_STEPS = 256

_SAMPLED_CELLS = 64  # Enough for an estimate, where packing every cell would take as long again.


def wanted(with_data: bool) -> DataLevel:
    """The level that the user asks for, which `allowed` may then lower."""
    return DataLevel.DATA if with_data else DataLevel.STRUCTURE


def allowed(level: DataLevel, source: Diagnosis, data_bytes: int) -> DataLevel:
    """`level`, lowered if the values are too large or the source is a report that holds less."""
    if level is DataLevel.DATA and data_bytes > MOST_DATA_BYTES:
        level = DataLevel.WINDOWS
    held = source.report.origin.level if source.report else level
    return min(level, held, key=list(DataLevel).index)


def data_bytes(diagnosis: Diagnosis) -> int:
    """The bytes that all of its values would take in a report."""
    columns = (column for batch in diagnosis.batches for column in batch.columns.values())
    return sum(size_of(stack) for column in columns if column.has_values for stack in column.stacks)


def contents(diagnosis: Diagnosis, with_data: bool) -> list[str]:
    """Sentences on what the report holds and leaves out, to be read before it is shared."""
    level = allowed(wanted(with_data), diagnosis, data_bytes(diagnosis))
    if level.is_private:
        return sentences(level)
    aliases, names = Aliases(), dict[str, None]()
    for batch in diagnosis.batches:
        aliases.learn(batch)
        names |= dict.fromkeys(aliases.kept_names(batch))
    if not names:
        return sentences(level)
    kept = listed(map(code, names), most=len(names))
    return [*sentences(level), f"These names stay in it, so see that none is private: {kept}."]


def sentences(level: DataLevel) -> list[str]:
    """What a report holds and leaves out."""
    always = (
        "It holds the file's name, the names of policies and columns, shapes, dtypes and lengths, "
        "the findings, the settings, library versions and any notes."
    )
    renumbered = "It holds done flags, masks and step numbers, and ids replaced by small numbers."
    left_out = (
        "It leaves out all observation, action and reward values, a model's text and token ids, "
        "infos, the bounds of spaces, tracebacks, paths, host names and access tokens, and "
        "replaces keys that look like data."
    )
    context = "It holds what was captured with the batch: any traceback, paths and host name."
    limit = f"{MOST_DATA_BYTES // 10**6} MB"
    return {
        DataLevel.LENGTHS: [
            always,
            "It holds done flags and masks. Ids and step numbers would make it too large.",
            left_out,
        ],
        DataLevel.STRUCTURE: [always, renumbered, left_out],
        DataLevel.WINDOWS: [
            always,
            renumbered,
            f"The values are past the limit of {limit}, so it holds only some windows: every "
            f"column, infos too, for up to {WINDOW_STEPS} steps either side of the selected step, "
            f"of noted steps and of the first {WINDOW_PLACES} places of each finding, the "
            "findings' evidence, and the bounds of spaces.",
            context,
        ],
        DataLevel.DATA: [
            always,
            "It holds every value: observations, actions, rewards, ids, infos and the bounds of "
            "spaces.",
            context,
        ],
    }[level]


def size_of(stack: Dense) -> int:
    """The bytes that an array takes in a report; of free-form cells, as the first few suggest."""
    if not stack.dtype.hasobject:
        return math.prod(stack.shape) * stack.dtype.itemsize
    sample = read_rows(stack, 0, _SAMPLED_CELLS)
    return len(structure.pack(sample, lambda _: None)) * len(stack) // max(len(sample), 1)
