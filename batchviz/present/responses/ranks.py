"""Ranks by micro-batches: each one's tokens against the cap, and the rank that will wait."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from batchviz.diagnosis import Result
from batchviz.model.caching import weak_cache
from batchviz.model.words import located
from batchviz.present.responses.faults import responses_in
from batchviz.slicing import Gathered, Plan
from batchviz.slicing.gathering.ranks import updates_of

# What one picture has room for. Where there is more, the faults are among what is shown.
_MOST_STEPS, _MOST_RANKS, _MOST_MICRO_BATCHES, _MOST_RESPONSES = 4, 16, 24, 24


class MicroBatch(NamedTuple):
    """One slice of the plan.

    Attributes:
        parts: Each response, or `None` for filler, with its share of the bar in percent.
        state: "empty", "over" the cap, "waits" for a rank that is done, or "".
    """

    number: int
    tokens: int
    size: int
    parts: list[tuple[int | None, float]]
    state: str


class Rank(NamedTuple):
    """One rank's part in an optimizer step. It has `missing` micro-batches fewer than another."""

    number: int
    micro_batches: list[MicroBatch]
    omitted: int
    missing: int
    tokens: int


@dataclass(frozen=True)
class Ranks:
    """The picture of a plan.

    Attributes:
        steps: The ranks of each optimizer step that is shown, by its number.
        columns: The most micro-batches in a row.
        full: The tokens that fill a bar; `cap` is the limit on them, if the rule has one.
        dropped: The responses that are in no micro-batch, in words; empty if there are none.
    """

    steps: dict[int, list[Rank]]
    step_count: int
    rank_count: int
    columns: int
    full: int
    cap: int | None
    dropped: str
    filler: int


@weak_cache
def ranks_of(result: Result) -> Ranks | None:
    """Return the picture of a plan whose slices are whole responses; else `None`."""
    plan, count = result.plan, responses_in(result).count
    if plan is None or plan.cuts.geometry.layout != "BT" or not len(plan):
        return None
    steps, ranks = _levels(plan)
    cap = plan.arguments.get("max_token_len")
    full = max(int(plan.count.max()), cap or 1)
    is_bad = result.audit.empty | result.audit.uneven_ranks | (plan.count > (cap or full))
    shown = {}
    for step in _chosen(steps, is_bad, _MOST_STEPS):
        slices = np.flatnonzero(steps == step)
        counts = {rank: int((ranks[slices] == rank).sum()) for rank in np.unique(ranks).tolist()}
        fewest, most = min(counts.values()), max(counts.values())
        odd = sorted(counts, key=lambda rank: counts[rank] == np.median(list(counts.values())))
        shown[step] = [
            _rank(plan, rank, slices[ranks[slices] == rank], (fewest, most), (count, full, cap))
            for rank in sorted(odd[:_MOST_RANKS])
        ]
    gaps = (np.arange(start, min(stop, count)) for start, stop in result.audit.dropped_ranges)
    dropped = np.concatenate([np.zeros(0, int), *gaps])
    return Ranks(
        shown,
        step_count=len(np.unique(steps)),
        rank_count=len(np.unique(ranks)),
        columns=max(len(r.micro_batches) + r.missing for own in shown.values() for r in own),
        full=full,
        cap=cap,
        dropped=located("response", dropped) if len(dropped) else "",
        filler=max(plan.cuts.geometry.extent - count, 0),
    )


def _levels(plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """Return each slice's optimizer step and rank. A plan that has neither is one of each."""
    zeros = np.zeros(len(plan), int)
    if not isinstance(plan.cuts, Gathered):
        return zeros, zeros
    return updates_of(plan.cuts), plan.cuts.levels.get("rank", zeros)


def _chosen(steps: np.ndarray, is_bad: np.ndarray, most: int) -> list[int]:
    """Return the first steps that have a bad slice, and then the first of the others."""
    in_turn = [*np.unique(steps[is_bad]).tolist(), *np.unique(steps).tolist()]
    return sorted(list(dict.fromkeys(in_turn))[:most])


def _rank(
    plan: Plan,
    number: int,
    slices: np.ndarray,
    counts: tuple[int, int],
    sizes: tuple[int, int, int | None],
) -> Rank:
    """Return one rank's row. If it is too long, its end is kept, where the ranks come apart.

    Args:
        counts: The fewest and the most micro-batches that a rank has in this step.
        sizes: The batch's responses, the tokens that fill a bar, and the cap.
    """
    (fewest, most), (count, full, cap) = counts, sizes
    first = max(most - _MOST_MICRO_BATCHES, 0)
    micro_batches = []
    for position, index in enumerate(slices.tolist()[first:], first):
        rows, tokens = plan.rows_of(index), int(plan.count[index])
        lengths = np.diff(plan.cuts.geometry.steps_before(np.stack([rows, rows + 1])), axis=0)[0]
        parts: list[tuple[int | None, float]] = [
            (row if row < count else None, 100 * length / full)
            for row, length in zip(rows.tolist(), lengths.tolist(), strict=True)
        ]
        if len(parts) > _MOST_RESPONSES:
            parts = [(parts[0][0], 100 * tokens / full)]
        states = {
            "empty": not len(rows),
            "waits": position >= fewest,
            "over": tokens > (cap or full),
        }
        state = next((name for name, applies in states.items() if applies), "")
        micro_batches.append(MicroBatch(index, tokens, len(rows), parts, state))
    missing = most - max(len(slices), first)
    return Rank(
        number, micro_batches, min(first, len(slices)), missing, int(plan.count[slices].sum())
    )
