"""One response on its own: token by token, with the numbers around one token."""

from typing import NamedTuple

from batchviz.diagnosis import Result
from batchviz.present.responses.colours import Colouring
from batchviz.present.responses.faults import Fault, faults_in
from batchviz.present.responses.group import TokenTable, token_table
from batchviz.present.responses.text import Reader, Text, neighbours

# A screenful of one response. Each token is an element of its own, so more would slow the page.
_TOKENS_SHOWN = 400
# Without an element for each token, this many take no longer to draw.
_TOKENS_AS_TEXT = 20_000
_PROMPT_TOKENS = 4000


class OpenResponse(NamedTuple):
    """`token` is the one that is picked; `neighbours` lead to the earlier and the later ones."""

    number: int
    prompt: Text | None
    text: Text | None
    table: TokenTable | None
    token: int | None
    faults: list[Fault]
    neighbours: tuple[int | None, int | None]


def open_response(
    result: Result, response: int, token: int | None, reader: Reader, colouring: Colouring
) -> OpenResponse:
    """Return a response, opened at a token or else at its first fault."""
    faults = faults_in(result, response)
    if token is None:
        token = next((fault.tokens.start for fault in faults if fault.tokens), None)
    text = reader.tokens(response, colouring, faults, token or 0, _TOKENS_SHOWN)
    if text is None or (reader.has_text and not reader.tokenizer and token is None):
        text = next(iter(reader.excerpts(response, colouring, faults, _TOKENS_AS_TEXT)), None)
    is_by_token = text is not None and text.unit == "token"
    has_table = reader.responses.has_tokens and (token is not None or not is_by_token)
    return OpenResponse(
        response,
        reader.prompt(response, _PROMPT_TOKENS),
        text,
        token_table(result, response, token or 0, reader) if has_table else None,
        token,
        faults,
        neighbours(text, _TOKENS_SHOWN) if text and is_by_token else (None, None),
    )
