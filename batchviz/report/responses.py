"""A language model's batch in a report or a notebook, where nothing can be picked."""

from dataclasses import dataclass, replace

import numpy as np

from batchviz.diagnosis import Diagnosis, Result
from batchviz.formats.tokenizer import Tokenizer
from batchviz.model import Trait
from batchviz.present.responses import listing
from batchviz.present.responses.colours import MASK
from batchviz.present.responses.faults import opening_place
from batchviz.present.responses.group import GroupTable, group_table
from batchviz.present.responses.numbers import headline_numbers
from batchviz.present.responses.ranks import Ranks, ranks_of
from batchviz.present.responses.rows import PAGE, Rows, rows_of
from batchviz.present.responses.text import Reader, captured_tokenizer, used_ids
from batchviz.probe.vocabulary import Vocabulary


@dataclass(frozen=True)
class Pictures:
    """The rows around the first fault, that one's group if the values are there, and the ranks."""

    numbers: list[tuple[str, str]]
    rows: Rows
    omitted: int
    group: GroupTable | None
    ranks: Ranks | None


def pictures_of(result: Result) -> Pictures | None:
    """Return what stands for the map, if the batch is a language model's."""
    responses = result.batch.responses
    if responses is None:
        return None
    listed = listing.listed(result, listing.BY_GROUP, listing.ALL)
    response = (opening_place(result) or (int(listed[0]),))[0]
    first = int(np.flatnonzero(listed == response)[0]) // PAGE * PAGE
    shown, group = listed[first : first + PAGE], None
    if Trait.VALUES_WITHHELD not in result.batch.traits:
        reader = Reader(responses, captured_tokenizer(result.batch))
        group = group_table(result, response, reader, MASK)
    rows = rows_of(result, shown, MASK)
    omitted = len(listed) - len(shown)
    return Pictures(headline_numbers(result), rows, omitted, group, ranks_of(result))


def with_text(diagnosis: Diagnosis, tokenizer: Tokenizer | None) -> Diagnosis:
    """Return the diagnosis with as much of a tokenizer in each batch's context as its ids need."""
    if tokenizer is None:
        return diagnosis
    vocabulary, results = Vocabulary(tokenizer.text), []
    for result in diagnosis.results:
        batch = result.batch
        if batch.responses and batch.responses.ids and not captured_tokenizer(batch):
            own = vocabulary.trimmed(used_ids(batch.responses))
            batch = replace(batch, context={**batch.context, "tokenizer": own})
            result = replace(result, prepared=replace(result.prepared, batch=batch))
        results.append(result)
    return replace(diagnosis, results=tuple(results))
