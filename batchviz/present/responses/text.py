"""A response and its prompt as text: decoded by a tokenizer, as stored, or else as ids."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from batchviz.formats.tokenizer import Tokenizer
from batchviz.model import Batch, Role, Tree, UnreadableError
from batchviz.model.caching import weak_cache, weak_cache_by_key
from batchviz.model.tokens.block import read_tokens
from batchviz.model.tokens.responses import Responses
from batchviz.model.words import printable
from batchviz.present.responses.colours import CLASSES, TOOL, Colouring
from batchviz.present.responses.faults import Fault, extent_of

# What a stored text is cut by, where the limit is in tokens.
_CHARACTERS_A_TOKEN = 4
_STYLE_OF_ROLE = {"assistant": "trained", "tool": "tool"}


class Piece(NamedTuple):
    """Some text in one style. `token` is the first that it spells, if it has tokens."""

    text: str
    classes: str
    token: int | None = None


class Turn(NamedTuple):
    """What one party wrote without a break. `speaker` is empty for the policy."""

    speaker: str
    pieces: list[Piece]


@dataclass(frozen=True)
class Text:
    """A stretch of a response or a prompt: its length and that on each side, in `unit`."""

    turns: list[Turn]
    length: int
    before: int = 0
    after: int = 0
    unit: str = "token"


@weak_cache
def captured_tokenizer(batch: Batch) -> Tokenizer | None:
    """Return the tokenizer that was saved with a batch, if it has one that can be read."""
    text = batch.context.get("tokenizer")
    try:
        return Tokenizer(text) if isinstance(text, str) else None
    except UnreadableError:
        return None


@dataclass(frozen=True)
class Reader:
    """Turns one batch's responses into text, with a tokenizer if there is one."""

    responses: Responses
    tokenizer: Tokenizer | None

    @property
    def has_text(self) -> bool:
        """Whether it has more to show than ids."""
        return self._decodes or self.responses.per_response(Role.RESPONSE_TEXT) is not None

    @property
    def _decodes(self) -> bool:
        return self.tokenizer is not None and self.responses.ids is not None

    def prompt(self, response: int, most: int) -> Text | None:
        """Return the last tokens of a response's prompt, up to `most`."""
        responses, column = self.responses, self.responses.prompt_ids
        stored = responses.per_response(Role.PROMPT_TEXT)
        if stored and not (column and self.tokenizer):
            return _stored(stored.cell(response), most, from_end=True, style="")
        if column is None:
            return None
        own = slice(response, response + 1)
        attended = responses.prompt_attended(own)[0]
        ids = read_tokens(column, own, range(-len(attended), 0))[0][attended].tolist()
        pieces = [
            Piece(text, self._special(each))
            for each, text in zip(ids[-most:], self._texts(ids[-most:]), strict=True)
        ]
        return Text([Turn("", _merged(pieces))], len(pieces), before=max(len(ids) - most, 0))

    def excerpts(
        self, response: int, colouring: Colouring, faults: list[Fault], most: int
    ) -> list[Text]:
        """Return about `most` tokens of a response, in order.

        Of a longer one, that is its start or its first fault, and its end, where the answer is.
        """
        stored = self.responses.per_response(Role.RESPONSE_TEXT)
        if stored and not self._decodes:
            cell = stored.cell(response)
            whole = _stored(cell, most, from_end=False, style="trained")
            ends = (_stored(cell, most // 2, is_end, style="trained") for is_end in (False, True))
            return _joined(*ends) if whole.after else [whole]
        marked = next((fault.tokens.start for fault in faults if fault.tokens), 0)
        length = extent_of(self.responses, response, faults)
        is_short = length - max(marked - _lead(most), 0) <= most
        places = [(marked, most)] if is_short else [(marked, most // 2), (length, most // 2)]
        found = (self.tokens(response, colouring, faults, *place) for place in places)
        texts = [
            replace(text, turns=[Turn(turn.speaker, _merged(turn.pieces)) for turn in text.turns])
            for text in found
            if text
        ]
        return _joined(*texts) if len(texts) == 2 else texts

    def tokens(
        self, response: int, colouring: Colouring, faults: list[Fault], around: int, most: int
    ) -> Text | None:
        """Return up to `most` tokens of a response as a piece each, with `around` among them."""
        responses = self.responses
        if responses.ids is None:
            return None
        block = responses.block_of(response)
        length = extent_of(responses, response, faults)
        first = max(min(around - _lead(most), length - most), 0)
        shown = range(first, min(first + most, length))
        ids = block.read(responses.ids)[0, shown.start : shown.stop].tolist()
        colours = colouring.colours(block)[shown.start : shown.stop].tolist()
        pieces = []
        for token, each, text, colour in zip(shown, ids, self._texts(ids), colours, strict=True):
            marks = (str(fault.finding.severity) for fault in faults if token in fault.tokens)
            classes = (CLASSES[colour], self._special(each), next(marks, ""))
            pieces.append((colour == TOOL, Piece(text, " ".join(filter(None, classes)), token)))
        turns = [
            Turn("not in the loss" if is_tool else "", [piece for _, piece in run])
            for is_tool, run in groupby(pieces, key=lambda pair: pair[0])
        ]
        return Text(turns, len(shown), shown.start, length - shown.stop)

    def words(self, response: int, tokens: range) -> list[str]:
        """Return the text of each of some tokens; empty ones if there is no tokenizer."""
        ids = self.responses.ids
        if ids is None or self.tokenizer is None:
            return [""] * len(tokens)
        own = read_tokens(ids, slice(response, response + 1), tokens)[0].tolist()
        return [printable(text) for text in self._texts(own)]

    def containing(self, words: str) -> np.ndarray:
        """Return (responses,) whether its text or its prompt's has these words, in any case."""
        texts = _searched(self.responses, self.tokenizer)
        return np.array([words.casefold() in text for text in texts], bool)

    def _texts(self, ids: list[int]) -> list[str]:
        if self.tokenizer is None:
            return [f"{each} " for each in ids]
        return [visible(text) for text in self.tokenizer.pieces(list(map(int, ids)))]

    def _special(self, token_id: int) -> str:
        return "special" if self.tokenizer and token_id in self.tokenizer.special else ""


def _lead(most: int) -> int:
    """Return how many of `most` tokens are shown before the one that is asked for."""
    return most // 4


def neighbours(text: Text, most: int) -> tuple[int | None, int | None]:
    """Return the tokens to ask `Reader.tokens` for, to get the `most` before and after a text."""
    earlier = max(text.before - most + _lead(most), 0) if text.before else None
    return earlier, text.before + most + _lead(most) if text.after else None


@weak_cache
def highest_id(responses: Responses) -> int:
    """Return the highest id in the first prompts, or responses. Their tokenizer has that one."""
    block = responses.blocks[0]
    if responses.prompt_ids:  # A model may sample ids that its tokenizer lacks.
        attended = responses.prompt_attended(block.responses)
        ids = block.read(responses.prompt_ids, range(-attended.shape[1], 0))[attended]
    else:
        ids = block.read(responses.ids)[block.attended] if responses.ids else np.zeros(0)
    return int(ids.max(initial=0))


def visible(text: str) -> str:
    """Return text with its line breaks and tabs, and any other control character spelled out."""
    if text.isprintable():
        return text
    return "".join(each if each in "\n\t" else printable(each) for each in text)


@weak_cache_by_key(keep=1)  # A large batch takes a second to decode, and ten megabytes to keep.
def _searched(responses: Responses, tokenizer: Tokenizer | None) -> list[str]:
    """Return the prompt and the text of each response, in lower case."""
    texts = [""] * responses.count
    for role in (Role.PROMPT_TEXT, Role.RESPONSE_TEXT):
        if column := responses.per_response(role):
            for row in range(responses.count):
                texts[row] += "".join(text for _, text in _messages(column.cell(row)))
    for row, ids in _all_ids(responses):
        decoded = tokenizer.decode(ids) if tokenizer else " ".join(map(str, ids))
        texts[row] += decoded
    return [text.casefold() for text in texts]


def _all_ids(responses: Responses) -> Iterator[tuple[int, list[int]]]:
    """Yield each response's number with its prompt's ids, and again with its own."""
    for block in responses.blocks:
        tables = []
        if responses.prompt_ids:
            attended = responses.prompt_attended(block.responses)
            tables.append(
                (block.read(responses.prompt_ids, range(-attended.shape[1], 0)), attended)
            )
        if responses.ids:
            tables.append((block.read(responses.ids), block.attended))
        for ids, attended in tables:
            for line in range(len(ids)):
                yield block.responses.start + line, ids[line][attended[line]].astype(int).tolist()


@weak_cache
def drawn_lengths(responses: Responses) -> np.ndarray:
    """Return each response's length: in tokens or, in a log of text, in characters."""
    column = responses.per_response(Role.RESPONSE_TEXT)
    if responses.has_tokens or column is None:
        return responses.lengths
    cells = (_messages(column.cell(row)) for row in range(responses.count))
    return np.array([sum(len(text) for _, text in messages) for messages in cells])


def used_ids(responses: Responses) -> list[int]:
    """Return every id that the batch's prompts and responses hold, padding included."""
    columns = filter(None, {responses.ids, responses.prompt_ids})
    found = [np.unique(values) for column in columns for _, values in column.blocks()]
    return np.unique(np.concatenate([np.zeros(0, int), *found])).astype(int).tolist()


def _messages(cell: Tree) -> list[tuple[str, str]]:
    """Return a stored text, or a list of chat messages, as pairs of a role and its text."""
    if cell is None:
        return []
    if isinstance(cell, Mapping):
        parts = _messages(cell.get("content", cell.get("text")))
        calls = str(cell["tool_calls"]) if cell.get("tool_calls") is not None else ""
        return [(str(cell.get("role") or ""), "".join(text for _, text in parts) + calls)]
    if isinstance(cell, list | tuple | np.ndarray):
        return [message for each in cell for message in _messages(each)]
    return [("", str(cell))]


def _stored(cell: Tree, most: int, from_end: bool, style: str) -> Text:
    """Return the start or the end of a stored text, about `most` tokens long."""
    messages, room, turns = _messages(cell), most * _CHARACTERS_A_TOKEN, []
    total = sum(len(text) for _, text in messages)
    for role, text in messages[::-1] if from_end else messages:
        if room > 0:
            shown = text[-room:] if from_end else text[:room]
            piece = Piece(visible(shown), _STYLE_OF_ROLE.get(role, style) if style else "")
            turns.append(Turn("" if style and role == "assistant" else printable(role), [piece]))
            room -= len(shown)
    length = most * _CHARACTERS_A_TOKEN - room
    if from_end:
        return Text(turns[::-1], length, before=total - length, unit="character")
    return Text(turns, length, after=total - length, unit="character")


def _joined(start: Text, end: Text) -> list[Text]:
    """Return two stretches of one text, with what lies between them counted once."""
    return [replace(start, after=0), replace(end, before=start.after - end.length)]


def _merged(pieces: list[Piece]) -> list[Piece]:
    """Return the pieces with neighbours of one style joined."""
    runs = groupby(pieces, key=lambda piece: piece.classes)
    return [Piece("".join(piece.text for piece in run), classes) for classes, run in runs]
