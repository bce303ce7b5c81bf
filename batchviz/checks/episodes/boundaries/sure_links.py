"""The steps that surely follow each other within one episode, whatever the done flags say.

This asks more than `Schema.order` does. Rows can be in time order while their step numbers count
on across episodes, and ids can mark episodes in rows whose order nothing else shows.
"""

from typing import NamedTuple

import numpy as np

from batchviz.checks.derived.continuity import breaks
from batchviz.model import Batch, Role, Trait
from batchviz.model.laws import Links

# Restarts aside, step numbers rise by one in at least this share of the rows. The rest allows for
# the seams between fragments.
_FEWEST_RISING = 0.75
# Shuffled step numbers fall in about half of the rows, so those that restart must stay below that.
_MOST_RESTARTING = 0.4
# With a smaller share of steps followed by their own id, the ids more likely number the rows.
_FEWEST_LINKED = 0.5


class SureLinks(NamedTuple):
    """Pairs of steps `(earlier, later)`, and what shows them, as words that can follow "by"."""

    links: Links
    evidence: str


def sure_links(batch: Batch) -> SureLinks | None:
    """The links that stored episodes, ids or step numbers vouch for; `None` if none of them do."""
    episodes = batch.episodes
    if Trait.EPISODIC in batch.traits:
        return SureLinks(episodes.links, "the stored episodes")
    if episodes.is_numbered:
        return SureLinks(episodes.links, "its id and step number")
    if episodes.numbers is not None:
        return _by_step_numbers(batch, episodes.numbers)
    if episodes.ids is not None:
        return _by_ids(batch)
    return None


def _by_step_numbers(batch: Batch, numbers: np.ndarray) -> SureLinks | None:
    """The neighbours whose number rises by one, if the numbers count each episode's steps."""
    earlier, later = batch.episodes.links
    rises = numbers[later] - numbers[earlier]
    rising = rises == 1
    restarting = (rises < 0) | ((rises == 0) & batch.episodes.ended[earlier])
    if not restarting.any():  # They may count the steps of the whole run.
        return None
    if restarting.sum() >= _MOST_RESTARTING * len(rises):
        return None
    if rising.sum() < _FEWEST_RISING * np.count_nonzero(~restarting):
        return None
    return SureLinks((earlier[rising], later[rising]), "its step number")


def _by_ids(batch: Batch) -> SureLinks | None:
    """The neighbours that share an id, if nothing suggests that they are out of order."""
    episodes = batch.episodes
    earlier, later = episodes.links
    # Each id must form one stretch of rows, but for one that the seam of a ring cuts in two.
    if len(episodes.starts) > (episodes.count or 0) + len(batch.segment_starts):
        return None
    if len(earlier) < _FEWEST_LINKED * batch.steps:
        return None
    if batch.columns_with(Role.NEXT_OBSERVATION) and breaks(batch, earlier, later) is None:
        return None
    return SureLinks((earlier, later), "its id")
