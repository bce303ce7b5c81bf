"""One row for each response: its prompt, its tokens in colour, its faults, and its reward."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from batchviz.diagnosis import Result
from batchviz.model.digits import spelled, spelled_apart
from batchviz.model.tokens.groups import filler_of
from batchviz.model.words import counted
from batchviz.present.responses.colours import CLASSES, PAD, TOOL, Colouring
from batchviz.present.responses.faults import extent_of, faults_in, responses_in
from batchviz.present.responses.listing import shown_groups
from batchviz.present.responses.text import drawn_lengths

PAGE = 64
"""The responses in one picture, which then takes under half of a screen."""
# A stretch gets the strongest colour that this share of its tokens reach.
_STRONG_SHARE = 0.1
# Stretches of colour across the picture, each of which is some five pixels wide.
_BINS = 128
# The prompts take at most this share of the width, however long they are.
_MOST_PROMPT_SHARE = 0.25


class Row(NamedTuple):
    """Lengths and places are in percent of their own lane.

    Attributes:
        stripes: Each colour's class, with where it stops.
        marks: Each fault's classes (its severity, and "whole" or "part"), start and width.
        reward: Where its mark lies; `None` if it has no finite one.
    """

    response: int
    title: str
    prompt: float
    stripes: list[tuple[str, float]]
    marks: list[tuple[str, float, float]]
    reward: float | None


@dataclass(frozen=True)
class Rows:
    """One page of the picture.

    Attributes:
        groups: Each run of rows that share a group, after that group's label.
        prompt_share: How much of the width the prompts take beside the responses, in percent.
        longest_prompt, longest: How many of `unit` the two lanes span.
        rewards: The numbers at the two ends of the rewards' lane, if there is one.
        scale: What that lane shows: "reward" or, with no rewards, "advantage".
    """

    groups: list[tuple[str, list[Row]]]
    colouring: Colouring
    prompt_share: float
    longest_prompt: int
    longest: int
    unit: str
    rewards: list[str]
    scale: str

    @property
    def severities(self) -> list[str]:
        """Those of the faults that are marked, for the legend."""
        rows = (row for _, own in self.groups for row in own)
        return sorted({classes.split()[0] for row in rows for classes, _, _ in row.marks})


def rows_of(result: Result, shown: np.ndarray, colouring: Colouring) -> Rows:
    """Return the picture of some responses. Its scales are those of the whole batch."""
    responses, groups = responses_in(result), shown_groups(result)
    longest_prompt = int(responses.prompt_lengths.max())
    lengths = drawn_lengths(responses)
    longest = max(int(lengths.max()), int(responses.last_trained.max()) + 1, 1)
    faults = {each: faults_in(result, each) for each in shown.tolist()}
    longest = max([longest, *(extent_of(responses, each, own) for each, own in faults.items())])
    scale, values = "reward", responses.totals
    if values is None:
        scale, values = "advantage", responses.advantages
    known = np.zeros(0) if values is None else values[np.isfinite(values)]
    ends = sorted({known.min(), known.max()}) if len(known) else []
    rows = []
    for response, own in faults.items():
        value = np.nan if values is None else values[response]
        marks = []
        for fault in own[::-1]:
            tokens = fault.tokens or range(max(lengths[response], 1))
            start, width = (100 * each / longest for each in (tokens.start, len(tokens)))
            extent = "whole" if len(tokens) >= lengths[response] else "part"
            marks.append((f"{fault.finding.severity} {extent}", start, width))
        colours = colouring.colours(responses.block_of(response))
        if not responses.has_tokens:
            colours = colours.repeat(lengths[response])
        row = Row(
            response,
            _title(result, response, f"{scale} {spelled(value)}" if ends else ""),
            100 * responses.prompt_lengths[response] / max(longest_prompt, 1),
            _stripes(colours[:longest], longest),
            marks,
            _between(value, ends),
        )
        rows.append(row)
    is_grouped = groups.count < responses.count
    runs = groupby(rows, key=lambda row: groups.of[row.response] if is_grouped else row.response)
    return Rows(
        [(f"group {key:,}" if is_grouped else f"{key:,}", list(run)) for key, run in runs],
        colouring,
        100 * min(longest_prompt / (longest_prompt + longest), _MOST_PROMPT_SHARE),
        longest_prompt,
        longest,
        "token" if responses.has_tokens else "character",
        spelled_apart(ends, least=2),
        scale,
    )


def _title(result: Result, response: int, value: str) -> str:
    responses = responses_in(result)
    words = [f"response {response:,}", value]
    if responses.has_tokens:
        words.append(counted(int(responses.lengths[response]), "token"))
    if filler_of(responses)[response]:
        words.append("filler")
    return ", ".join(filter(None, words))


def _between(value: float, ends: list[float]) -> float | None:
    if not np.isfinite(value):
        return None
    return 100 * (value - ends[0]) / (ends[1] - ends[0]) if len(ends) == 2 else 50


def _stripes(colours: np.ndarray, longest: int) -> list[tuple[str, float]]:
    """Return the runs of one colour. A stretch with several gets a tool's or a strong one."""
    size = -(-longest // _BINS)
    if size > 1 and np.count_nonzero(np.diff(colours)) > _BINS:
        bins = np.pad(colours, (0, -len(colours) % size), constant_values=PAD).reshape(-1, size)
        is_tool = 2 * np.count_nonzero(bins == TOOL, axis=1) > size
        typical = np.sort(bins, axis=1)[:, -1 - int(size * _STRONG_SHARE)]
        colours = np.where(is_tool, TOOL, typical).repeat(size)[: len(colours)]
    stops = np.append(np.flatnonzero(np.diff(colours)) + 1, len(colours))[: len(colours)]
    return [(CLASSES[colours[stop - 1]], 100 * stop / longest) for stop in stops.tolist()]
