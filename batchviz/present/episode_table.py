"""The table of episodes, a page at a time, and the summary above it."""

from typing import NamedTuple

import numpy as np

from batchviz.checks import Finding
from batchviz.diagnosis import Result
from batchviz.figures.maps.marks import landmarks
from batchviz.figures.svg.histogram import Spread, spread_of
from batchviz.model import Batch
from batchviz.model.caching import weak_cache
from batchviz.model.column_stats import stats_of
from batchviz.model.digits import spelled_apart
from batchviz.model.outcomes import Ending, outcomes_of
from batchviz.model.tracks import track_kinds, track_name, tracks_of

# As many rows as stand beside the player and its curves.
PAGE_ROWS = 15


class EpisodeRow(NamedTuple):
    """One episode. `finding` is the worst that lies in it."""

    number: int
    first_step: int
    start: str
    length: int
    return_text: str
    ending: str
    finding: Finding | None


class EpisodePage(NamedTuple):
    """The rows from rank `first` on, and the first step of the page before and after, if any."""

    rows: list[EpisodeRow]
    first: int
    total: int
    step_before: int | None
    step_after: int | None


class Summary(NamedTuple):
    """How many episodes have each ending, and the spreads of those that `counted` says."""

    endings: dict[str, int]
    counted: str
    spreads: dict[str, Spread]


def episode_page(result: Result, sort: str, selected: int) -> EpisodePage:
    """Return the page that holds the selected episode, in the order that `sort` names."""
    batch, outcomes = result.batch, outcomes_of(result.batch)
    tracks, order = outcomes.tracks, outcomes.ordered(sort)
    first = int(np.argmax(order == selected)) // PAGE_ROWS * PAGE_ROWS
    numbers = order[first : first + PAGE_ROWS]
    returns = [""] * len(numbers)
    if outcomes.returns is not None:
        returns = spelled_apart(outcomes.returns[numbers])
    places = landmarks(result, tracks).findings

    def first_step(episode: int) -> int:
        return int(tracks.steps_in(np.array([episode * tracks.width]))[0])

    def row(episode: int, return_text: str) -> EpisodeRow:
        own = [episode * tracks.width, (episode + 1) * tracks.width]
        inside = (f for f, slots in places.items() if np.ptp(np.searchsorted(slots, own)))
        step, length = first_step(episode), int(outcomes.lengths[episode])
        ending = _name(Ending(outcomes.endings[episode]))
        start = _start(batch, step)
        if not outcomes.has_start[episode]:
            start += " or earlier"
        return EpisodeRow(episode, step, start, length, return_text, ending, next(inside, None))

    before, after = first - PAGE_ROWS, first + PAGE_ROWS
    return EpisodePage(
        list(map(row, numbers.tolist(), returns)),
        first,
        tracks.count,
        first_step(int(order[before])) if before >= 0 else None,
        first_step(int(order[after])) if after < tracks.count else None,
    )


@weak_cache
def summary(batch: Batch) -> Summary:
    """Return the summary. Parts of episodes would lower the means, so they are left out."""
    outcomes = outcomes_of(batch)
    counts = np.bincount(outcomes.endings, minlength=len(Ending))
    endings = {_name(e): int(counts[e]) for e in Ending if counts[e] and e is not Ending.UNKNOWN}
    chosen = outcomes.has_start & (outcomes.endings != Ending.UNFINISHED)
    counted = "" if chosen.all() else f"of the {np.count_nonzero(chosen):,} that are whole"
    if not chosen.any():
        chosen, counted = ~chosen, "of the parts in this batch"
    spreads = {}
    for name, values in (("Return", outcomes.returns), ("Length", outcomes.lengths)):
        if values is not None and len(finite := values[chosen & np.isfinite(values)]):
            spreads[name] = spread_of(stats_of(finite[:, None]))
    return Summary(endings, counted, spreads)


def _name(ending: Ending) -> str:
    return ending.name.lower()


def _start(batch: Batch, step: int) -> str:
    """Return where an episode's first step lies: "env 2, t = 20", or else "step 96"."""
    if not track_kinds(batch)[0].is_stream:
        return f"step {step:,}"
    streams = tracks_of(batch)
    track, time = streams.place(step)
    return f"{track_name(batch, streams, track)}, t = {time:,}"
