"""The table of what each column holds: a histogram, least, mean and most of each dimension."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from batchviz.diagnosis import Result
from batchviz.figures.svg.histogram import spread_of
from batchviz.model import Column, Role
from batchviz.model.caching import weak_cache
from batchviz.model.column_stats import BINS, ColumnStats, column_stats
from batchviz.model.digits import spelled
from batchviz.model.dimensions import Dimension, is_pooled
from batchviz.model.roles import FLAGS, IDS, MASKS, STRUCTURE
from batchviz.model.words import counted, listed
from batchviz.present.column_table import ColumnRow, column_table

# The table is sent again on every zoom. Its columns share so many lines, and one may be unfolded.
_MOST_COLUMNS, _MOST_LINES, _MOST_LINES_OF_COLUMN, _MOST_UNFOLDED = 40, 48, 4, 512
ALL_COLUMNS = "*"
# Networks learn badly from features whose spreads differ by more than this factor.
_ODD_SCALE = 100
# A normal variable never strays so many deviations from its mean, nor does a skewed one as a rule.
_ODD_DEVIATIONS = 12
# A continuous action that sits on its two extremes more often than this was clipped or saturates.
_ODD_SHARE_AT_ENDS = 0.2
# In fewer rows than this, a constant or a pile-up may be chance.
_LEAST_ROWS = 16
# As many actions as a line has room to count.
_MOST_ACTIONS_LISTED = 6
# These are often constant by design, as CartPole's reward is, or a Gaussian policy's log of std.
_MAY_BE_CONSTANT = (
    *STRUCTURE,
    Role.REWARD,
    Role.LOGITS,
    Role.PROMPT,
    Role.ACTION_MASK,
    Role.INFO,
    Role.METADATA,
    None,
)
# Token ids are no quantities, and a mask is 1 at every token in the loss.
_NO_NUMBERS_OF_TOKENS = (Role.ACTION, Role.OBSERVATION, Role.PROMPT, *MASKS)


class Oddness(IntEnum):
    """How odd a dimension is. The oddest are listed first."""

    NONE = 0
    TAIL = 1
    SCALE = 2
    CONSTANT = 3
    NOT_FINITE = 4


class Remark(NamedTuple):
    """A few words on a dimension."""

    text: str = ""
    oddness: Oddness = Oddness.NONE


class Line(NamedTuple):
    """One dimension. `numbers` are its least, mean and most."""

    dimension: Dimension
    histogram: str
    numbers: list[str]
    remark: Remark


class Group(NamedTuple):
    """A column with its first lines, and how many more dimensions it has."""

    row: ColumnRow
    lines: list[Line]
    more: int


class Distributions(NamedTuple):
    """The columns shown, how many there are in all, and those of which a sample was read."""

    groups: list[Group]
    total: int
    sampled: list[ColumnStats]
    is_of_tokens: bool


def distributions(result: Result, unfolded: str = "") -> Distributions:
    """Return the table. Columns that a finding names come first, and then the odd ones.

    Args:
        unfolded: The path of a column whose dimensions are all listed, or `ALL_COLUMNS`.
    """
    table = column_table(result, _MOST_UNFOLDED if unfolded == ALL_COLUMNS else _MOST_COLUMNS)
    room = min(max(_MOST_LINES // max(len(table.rows), 1), 1), _MOST_LINES_OF_COLUMN)
    responses, groups = result.batch.responses, []
    is_of_tokens = responses is not None and responses.has_tokens
    for row in table.rows:
        column = row.column
        # The next observation has much the same values as the observation.
        most = 1 if column.role is Role.NEXT_OBSERVATION else room
        ranked = [] if is_of_tokens and column.role in _NO_NUMBERS_OF_TOKENS else _ranked(column)
        shown = ranked[: _MOST_UNFOLDED if column.path == unfolded else most]
        groups.append(
            Group(row, [_line(column, *each) for each in shown], len(ranked) - len(shown))
        )
    blamed = {path for finding in result.findings for path in finding.columns}

    def rank(group: Group) -> tuple[bool, int]:
        oddness = group.lines[0].remark.oddness if group.lines else Oddness.NONE
        return group.row.column.path not in blamed, -oddness

    stats = (column_stats(row.column) for row in table.rows)
    sampled = [each for each in stats if each and each.is_sample]
    return Distributions(sorted(groups, key=rank), table.total, sampled, is_of_tokens)


@weak_cache
def _ranked(column: Column) -> list[tuple[int, Remark]]:
    """Return each dimension's index and remark, the odd ones first."""
    if not (stats := column_stats(column)):
        return []
    spreads = stats.deviation[stats.deviation > 0]
    usual_spread = float(np.median(spreads)) if len(spreads) > 2 else 0.0
    remarks = [_remark(column, stats, index, usual_spread) for index in range(len(stats.mean))]
    return sorted(enumerate(remarks), key=lambda pair: -pair[1].oddness)


def _line(column: Column, index: int, remark: Remark) -> Line:
    stats = column_stats(column)
    assert stats
    return Line(Dimension(column, index), *spread_of(stats, index), remark)


def _remark(column: Column, stats: ColumnStats, index: int, usual_spread: float) -> Remark:
    """Return the first thing worth saying of a dimension, from the oddest to the most ordinary."""
    least, mean, most = stats.least[index], stats.mean[index], stats.most[index]
    spread, is_whole = stats.deviation[index], stats.is_whole[index]
    of_sample = " of the sample" if stats.is_sample else ""
    if non_finite := int(stats.non_finite[index]):
        may_be_masked = column.role is Role.LOGITS  # A forbidden action's logit is often -inf.
        oddness = Oddness.NONE if may_be_masked else Oddness.NOT_FINITE
        return Remark(f"{non_finite:,} NaN or infinite", oddness)
    if column.role in FLAGS and is_whole:
        return Remark(f"on in {counted(stats.counts.get(index, {}).get(1, 0), 'row')}{of_sample}")
    if least == most:
        is_odd = stats.rows >= _LEAST_ROWS and column.role not in _MAY_BE_CONSTANT
        always = "in the sample, always" if stats.is_sample else "always"
        return Remark(f"{always} {spelled(least)}", Oddness.CONSTANT if is_odd else Oddness.NONE)
    if column.role is Role.ACTION and index in stats.counts:
        counts = _action_counts(column, stats.counts[index])
        return Remark(f"in the sample, {counts}" if stats.is_sample else counts)
    if is_pooled(column):
        return Remark("all its numbers together")
    if column.role in IDS or stats.rows < _LEAST_ROWS:
        return Remark()
    if usual_spread and spread > _ODD_SCALE * usual_spread:
        return Remark(f"{spread / usual_spread:,.0f} times as wide as most others", Oddness.SCALE)
    if spread * _ODD_SCALE < usual_spread and not is_whole:
        return Remark(f"under 1/{_ODD_SCALE} as wide as most others", Oddness.SCALE)
    share_at_ends = stats.at_ends[index] / stats.rows
    if column.role is Role.ACTION and share_at_ends > _ODD_SHARE_AT_ENDS:
        return Remark(f"{share_at_ends:.0%} at the least or the most", Oddness.TAIL)
    farthest = max(most - mean, mean - least)
    if not is_whole and column.role is not Role.REWARD and farthest > _ODD_DEVIATIONS * spread > 0:
        return Remark(f"an outlier, {farthest / spread:.0f} deviations out", Oddness.TAIL)
    return Remark()


def _action_counts(column: Column, counts: dict[int, int]) -> str:
    """Return how often each action was taken or, if there are many, how many were."""
    known = set(range(min(min(counts), 0), max(counts) + 1))
    if column.bounds and column.space and column.space.discrete and len(column.bounds[0]) == 1:
        low, high = (int(end[0]) for end in column.bounds)
        known = set(range(low, high + 1)) if high - low < BINS else known
    if len(known) <= _MOST_ACTIONS_LISTED:
        actions = sorted({*known, *counts})
        times = (f"{counts.get(action, 0):,}" for action in actions)
        return f"actions {', '.join(map(str, actions))} taken {' / '.join(times)} times"
    commonest = max(counts, key=lambda action: counts[action])
    share = counts[commonest] / sum(counts.values())
    text = f"{len(counts):,} actions used, most often {commonest} ({share:.0%})"
    if len(known) <= BINS and (unused := sorted(known - counts.keys())):
        text += f"; never {listed(map(str, unused))}"
    return text
