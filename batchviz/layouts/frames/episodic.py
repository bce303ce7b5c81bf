"""Batches that store each episode's columns apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from batchviz.layouts.context import LayoutContext
from batchviz.layouts.frames import evidence
from batchviz.layouts.leaves import Keys, children, is_array, leaves, zipped_lengths
from batchviz.layouts.names import role_of, with_roles
from batchviz.layouts.unread import unread_beside, without_values
from batchviz.model import (
    Array,
    AxisKind,
    Batch,
    Column,
    Instance,
    LazyArray,
    LengthMismatch,
    Role,
    RowMap,
    Trait,
    Tree,
    stack,
)
from batchviz.model.like_cells import chained
from batchviz.model.ragged import concatenate
from batchviz.model.roles import FLAGS
from batchviz.model.rowmap import starts_of

_ANCHORS_TRIED = 16
_TOTAL = re.compile(r"(total|episode|ep)_?rew(ard)?", re.IGNORECASE)
_SINGLE = (str, int, float, np.generic)
_CONSTANT = (Role.EPISODE_ID, Role.AGENT_ID, Role.ENV_ID)


@dataclass
class Episode:
    """One episode, or a chunk of one.

    Attributes:
        table: Its columns.
        constants: Values that hold for all of its steps, such as its id, by column name.
        flags: Done flags of its last step, by column name.
        outcomes: A reward for all of it, by column name, which its last step is given.
        first_number: The number of its first step, if the source says.
        lookback: By column name, leading rows that belong to the chunk before.
    """

    table: Mapping[Any, Tree]
    constants: Mapping[str, Tree] = field(default_factory=dict)
    flags: Mapping[str, bool] = field(default_factory=dict)
    first_number: int | None = None
    outcomes: Mapping[str, float] = field(default_factory=dict)
    lookback: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of_table(cls, table: Mapping[Any, Tree]) -> "Episode":
        """An episode from a plain dict, whose single values may be its ids and flags."""
        single = {str(key): value for key, value in table.items() if isinstance(value, _SINGLE)}
        roles = {key: role_of(key) for key in single}
        start = single.get("t_started")
        has_rewards = any(
            "rew" in str(key) or key == "r" for key in table if str(key) not in single
        )
        numbers = {key: value for key, value in single.items() if not isinstance(value, str)}
        totals = (key for key in numbers if roles[key] is Role.REWARD or _TOTAL.fullmatch(key))
        outcomes = {key: float(numbers[key]) for key in totals}
        return cls(
            table,
            constants={key: single[key] for key in single if roles[key] in _CONSTANT},
            flags={key: bool(single[key]) for key in single if roles[key] in FLAGS},
            outcomes={} if has_rewards else outcomes,
            first_number=start if isinstance(start, int) else None,
        )


def episodic(
    episodes: Sequence[Episode],
    context: LayoutContext,
    own: Mapping[str, Role | None] | None = None,
) -> Batch:
    """Lays episodes end to end."""
    parts, others = _parts(episodes)
    for index, rest in others.items():
        own_lengths = {len(pieces[index]) for pieces in parts.values() if index in pieces}
        context.unread.extend(unread_beside(rest, own_lengths))
    stored: dict[Keys, np.ndarray] = {}
    joined = []
    for keys, pieces in parts.items():
        for column, lengths in _joined(keys, pieces, len(episodes)):
            joined.append(column)
            stored[column.keys] = lengths
    columns = with_roles(joined, own or {}, context.roles)
    context.unread.extend(without_values(columns))
    lookback = {
        name: np.array([episode.lookback.get(name, 0) for episode in episodes], np.int64)
        for name in {column.keys[0] for column in columns}
    }
    own_rows = {c.keys: stored[c.keys] - lookback[c.keys[0]] for c in columns}
    lengths, extra = _lengths(columns, own_rows, len(episodes))
    placed = [
        _place(column, lengths, stored[column.keys], own_rows[column.keys], extra[column.keys])
        for column in columns
    ]
    steps = RowMap.identity(int(lengths.sum()))
    totals = dict.fromkeys(episodes[0].outcomes if episodes else (), Role.REWARD)
    added = with_roles(_spread(episodes, lengths), {**totals, **(own or {})}, context.roles)
    if evidence.first(columns, Role.REWARD):  # A single one beside them is their total.
        added = [column for column in added if column.role is not Role.REWARD]
    placed += [replace(column, indexed_by=AxisKind.STEPS, map=steps) for column in added]
    return Batch(
        columns={column.path: column for column in placed},
        rows=steps,
        row_count=steps.count,
        segment_starts=starts_of(lengths),
        traits=Trait.EPISODIC,
    )


def _parts(
    episodes: Sequence[Episode],
) -> tuple[dict[Keys, dict[int, Tree]], dict[int, dict[str, Tree]]]:
    """Takes the episodes' tables apart.

    Returns:
        By path and then by episode, each array or list of cells. And by episode and then by
        path, the objects and bytes that give no column.
    """
    parts: dict[Keys, dict[int, Tree]] = defaultdict(dict)
    others: dict[int, dict[str, Tree]] = {}

    def gather(table: Mapping[Any, Tree], keys: Keys, index: int) -> None:
        steps = zipped_lengths(table) if tuple in map(type, table.values()) else ()
        for key, tree in table.items():
            if isinstance(tree, tuple) and len(tree) in steps:  # As `zip(*steps)` gives them.
                tree = list(tree)
            if isinstance(tree, list) or is_array(tree):
                parts[*keys, str(key)][index] = tree
            elif nest := children(tree):
                gather(nest, (*keys, str(key)), index)
            elif isinstance(tree, Instance | bytes):
                others.setdefault(index, {})["/".join((*keys, str(key)))] = tree

    for index, episode in enumerate(episodes):
        gather(episode.table, (), index)
    # Where some episodes hold a nest of arrays and others a list of nests, unpack the lists.
    nests = {keys[:depth] for keys in parts for depth in range(1, len(keys))}
    for keys in nests & set(parts):
        for index, cells in parts.pop(keys).items():
            if len(cells):
                for leaf, data in leaves(cells, keys):
                    parts[leaf][index] = data
    return parts, others


def _joined(keys: Keys, pieces: dict[int, Tree], count: int) -> list[tuple[Column, np.ndarray]]:
    """The columns under one path, each with how many rows every episode gave it."""
    lengths = np.zeros(count, np.int64)
    lengths[list(pieces)] = list(map(len, pieces.values()))
    if all(isinstance(p, list) or getattr(p, "dtype", None) == "O" for p in pieces.values()):
        lists = [p.read() if isinstance(p, LazyArray) else p for p in pieces.values()]
        found = list(leaves(chained(lists), keys))
    else:
        arrays = [stack(piece) if isinstance(piece, list) else piece for piece in pieces.values()]
        found = [(keys, concatenate(arrays))]
    return [(Column(leaf, data), lengths) for leaf, data in found]


def _lengths(
    columns: Sequence[Column], rows: Mapping[Keys, np.ndarray], count: int
) -> tuple[np.ndarray, dict[Keys, int]]:
    """How many steps each episode has, and by column 1 if it has one more row than that, else 0.

    The rewards, or else the actions, give the lengths, unless other known columns outvote them.
    """
    if not columns:
        return np.zeros(count, np.int64), {}
    anchor = evidence.first(columns, Role.REWARD, Role.ACTION) or _likeliest_anchor(columns, rows)
    extra = {}
    for column in columns:
        may_have_more = column.role in (
            *evidence.MAY_HAVE_ONE_MORE,
            Role.INFO,
            Role.STATE_OUT,
            None,
        )
        surplus = rows[column.keys] - rows[anchor.keys]
        extra[column.keys] = int(may_have_more and (surplus == 1).sum() > (surplus == 0).sum())
    opinions = [rows[c.keys] - extra[c.keys] for c in evidence.voters(columns) if c.role]
    lengths = rows[anchor.keys].copy()
    for episode in np.flatnonzero(np.any([o != lengths for o in opinions] or [[]], axis=0)):
        votes = Counter([lengths[episode], *(opinion[episode] for opinion in opinions)])
        votes[lengths[episode]] -= 1  # Listed first only to win a tie.
        lengths[episode] = votes.most_common(1)[0][0]
    return lengths.clip(0), extra


def _likeliest_anchor(columns: Sequence[Column], rows: Mapping[Keys, np.ndarray]) -> Column:
    """The column that most others are as long as, or one row longer than, in each episode."""

    def support(column: Column) -> int:
        return sum(np.isin(rows[c.keys] - rows[column.keys], (0, 1)).sum() for c in columns)

    return max(columns[:_ANCHORS_TRIED], key=support)


def _place(
    column: Column, lengths: np.ndarray, stored: np.ndarray, own: np.ndarray, extra: int
) -> Column:
    """Says which rows of a joined column hold each step, and in which episodes it does not fit.

    A column with no role, or an info, that fits few episodes is taken to describe episodes and not
    steps. Otherwise an episode in which it has another length is a mismatch; but infos may have any
    length, and a column with no role may be absent from an episode.

    Args:
        lengths: (episodes,) the steps of each.
        stored: (episodes,) the column's rows in each, with the look-back.
        own: (episodes,) the same without the look-back.
        extra: 1 if the column has a row after each episode's last step, else 0.
    """
    odd = np.flatnonzero((own != lengths + extra) & ((own > 0) | (lengths > 0)))
    free = column.role in (None, Role.INFO, Role.METADATA)
    mostly_odd = len(lengths) > 1 and 2 * len(odd) > len(lengths)
    if column.role is Role.METADATA or (free and mostly_odd):
        return replace(column, indexed_by=AxisKind.EPISODES)
    if column.role is Role.NEXT_OBSERVATION and mostly_odd and len(set(own.tolist())) == 1:
        return replace(column, role=None, indexed_by=AxisKind.EPISODES)  # Each one's last.
    if free and len(odd) and not evidence.is_near(int(own.sum()), int(lengths.sum())):
        return replace(column, indexed_by=AxisKind.EPISODES)
    if column.role is Role.INFO:
        odd = odd[:0]
    elif column.role is None:
        odd = odd[own[odd] > 0]
    mismatch = None
    if len(odd):
        surplus = int((own - lengths - extra)[odd].sum())
        mismatch = LengthMismatch(
            (int(lengths[odd[0]]) + extra,), (int(own[odd[0]]),), surplus, odd
        )
    first_rows = starts_of(stored) + stored - own
    rows = RowMap.of_runs(first_rows, np.minimum(own, lengths), step=starts_of(lengths))
    if extra and not lengths.all():  # An episode that broke on its reset has only that observation.
        rows = _with_bare_resets(rows, first_rows, lengths, own)
    kind = AxisKind.STEPS_PLUS_ONE if extra else AxisKind.STEPS
    return replace(column, indexed_by=kind, map=rows, mismatch=mismatch)


def _with_bare_resets(
    rows: RowMap, first_rows: np.ndarray, lengths: np.ndarray, own: np.ndarray
) -> RowMap:
    """The map, with the only observation of a last, empty episode as the step after the last."""
    if lengths[-1] or own[-1] < 1:
        return rows
    step, row = np.append(rows.step, lengths.sum()), np.append(rows.row, first_rows[-1])
    return RowMap(step, row, np.append(rows.length, 1))


def _spread(episodes: Sequence[Episode], lengths: np.ndarray) -> list[Column]:
    """Per-step columns from each episode's constants, final flags and first step number."""
    steps = int(lengths.sum())
    columns: dict[str, Array] = {}
    for name in dict.fromkeys(chain.from_iterable(episode.constants for episode in episodes)):
        values = stack([episode.constants.get(name) for episode in episodes])
        if isinstance(values, np.ndarray):
            columns[name] = values.repeat(lengths, axis=0)
    for name in dict.fromkeys(chain.from_iterable(episode.flags for episode in episodes)):
        flagged = np.array([episode.flags.get(name, False) for episode in episodes]) & (lengths > 0)
        columns[name] = flags = np.zeros(steps, bool)
        flags[np.cumsum(lengths)[flagged] - 1] = True
    for name in dict.fromkeys(chain.from_iterable(episode.outcomes for episode in episodes)):
        totals = np.array([episode.outcomes.get(name, 0) for episode in episodes], float)
        columns[name] = rewards = np.zeros(steps)
        rewards[np.cumsum(lengths)[lengths > 0] - 1] = totals[lengths > 0]
    if episodes and episodes[0].first_number is not None:
        numbers = np.array([episode.first_number or 0 for episode in episodes])
        columns["t"] = (numbers - starts_of(lengths)).repeat(lengths) + np.arange(steps)
    return [Column((name,), data) for name, data in columns.items()]
