"""One group's responses beside each other, and the numbers at one token."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from batchviz.diagnosis import Result
from batchviz.model import Column, Role
from batchviz.model.digits import spelled
from batchviz.model.tokens.estimators import expected_advantages
from batchviz.model.tokens.groups import filler_of
from batchviz.model.tokens.log_probs import gaps_of
from batchviz.model.tokens.responses import Responses
from batchviz.model.tokens.stops import stops_of, truncated
from batchviz.model.tokens.versions import lags_of
from batchviz.present.responses.colours import Colouring
from batchviz.present.responses.faults import Fault, extent_of, faults_in, responses_in
from batchviz.present.responses.listing import shown_groups
from batchviz.present.responses.text import Reader, Text

# A usual group has up to 16 responses, and a few lines of each show how they differ.
_MOST_RESPONSES, _TOKENS_EACH, _PROMPT_TOKENS = 16, 80, 100
_MOST_REWARD_PARTS = 6
_TOKENS_AROUND, _MOST_COLUMNS = 4, 16


class Line(NamedTuple):
    """One response of a group. `numbers` has a text for each of the table's headings."""

    response: int
    numbers: list[str]
    remarks: list[str]
    faults: list[Fault]
    texts: list[Text]


@dataclass(frozen=True)
class GroupTable:
    """The responses to one prompt. `omitted` counts those that did not fit."""

    title: str
    prompt: Text | None
    headings: list[str]
    lines: list[Line]
    omitted: int


def group_table(result: Result, response: int, reader: Reader, colouring: Colouring) -> GroupTable:
    """Return the table of the group that a response is in."""
    responses, groups = responses_in(result), shown_groups(result)
    group = int(groups.of[response])
    members = groups.members(group)
    first = int(np.searchsorted(members, response)) // _MOST_RESPONSES * _MOST_RESPONSES
    shown = members[first : first + _MOST_RESPONSES]
    numbers = _numbers(responses, shown)
    is_cut = truncated(responses, stops_of(responses, result.settings.eos_id))
    lines = []
    for line, each in enumerate(shown.tolist()):
        faults = faults_in(result, each)
        remarks = {
            "filler": filler_of(responses)[each],
            "not in the loss": not responses.trained_counts[each],
            "truncated": is_cut is not None and is_cut[each],
        }
        lines.append(
            Line(
                each,
                [texts[line] for texts in numbers.values()],
                [word for word, applies in remarks.items() if applies],
                faults,
                reader.excerpts(each, colouring, faults, _TOKENS_EACH),
            )
        )
    title = f"Group {group:,}" if groups.count < responses.count else f"Response {response:,}"
    prompt = reader.prompt(response, _PROMPT_TOKENS)
    return GroupTable(title, prompt, list(numbers), lines, len(members) - len(lines))


def _numbers(responses: Responses, shown: np.ndarray) -> dict[str, list[str]]:
    """Return the numbers of some responses as text, by their heading."""
    parts = {
        path.rpartition("/")[2]: values
        for path, values in list(responses.reward_parts.items())[:_MOST_REWARD_PARTS]
        # A lone part that is the whole reward says nothing more.
        if len(responses.reward_parts) > 1 or not _is_total(values, responses.rewards)
    }
    found: dict[str, tuple[np.ndarray | None, Callable[[float], str]]] = {
        "Reward": (responses.rewards, _plain),
        **{f"`{name}`": (values, _plain) for name, values in parts.items()},
        "Advantage": (responses.advantages, _signed),
        "By GRPO": (expected_advantages(responses), _signed),
        "Tokens": (responses.lengths if responses.has_tokens else None, "{:,}".format),
        "Gap": (gaps_of(responses), "{:.3f}".format),
        "Lag": (lags_of(responses), _plain),
    }
    return {
        heading: ["–" if np.isnan(value) else spell(value) for value in values[shown]]
        for heading, (values, spell) in found.items()
        if values is not None
    }


def _is_total(part: np.ndarray, rewards: np.ndarray | None) -> bool:
    return rewards is not None and np.allclose(part, rewards)


def _plain(value: float) -> str:
    return spelled(value, 3)


def _signed(value: float) -> str:
    """Return two decimals, or two digits of a value that is too small for those."""
    return f"{value + 0.0:+.2f}" if abs(value) >= 0.1 or not value else f"{value:+.2g}"


class TokenTable(NamedTuple):
    """The values of each per-token column at a few neighbouring tokens."""

    tokens: range
    texts: list[str]
    rows: list[tuple[Column, list[str]]]


def token_table(result: Result, response: int, token: int, reader: Reader) -> TokenTable:
    """Return the table around one token of a response."""
    responses, faults = responses_in(result), faults_in(result, response)
    stop = min(extent_of(responses, response, faults) + 1, int(responses.widths[response]))
    count = 2 * _TOKENS_AROUND + 1
    first = max(min(token - _TOKENS_AROUND, stop - count), 0)
    tokens = range(first, min(first + count, stop))
    rows = []
    for column in result.batch.columns.values():
        spans = column.spans
        is_of_prompt = column.role in (Role.PROMPT, Role.PROMPT_MASK)
        if (
            spans
            and column.is_numeric
            and column.cell_type.shape in ((), (1,))
            and not is_of_prompt
        ):
            own = spans.origin[response] + np.array(tokens, int)
            is_there = (own >= spans.start[response]) & (own < spans.stop[response])
            values = column.take(np.where(is_there, own, -1)).ravel().tolist()
            cells = [spelled(v) if there else "" for v, there in zip(values, is_there, strict=True)]
            rows.append((column, cells))
    return TokenTable(tokens, reader.words(response, tokens), rows[:_MOST_COLUMNS])
