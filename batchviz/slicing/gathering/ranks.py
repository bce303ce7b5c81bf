"""How the micro-batches of one update, an optimizer's step, fall to the ranks."""

from typing import NamedTuple

import numpy as np

from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.geometry import Flags, Ints


class UnevenUpdate(NamedTuple):
    """An update in which some ranks have fewer micro-batches than others.

    Attributes:
        ranks, counts: Each rank of the plan, and its number of micro-batches in this update.
        unmatched: The slices for which some rank has no partner.
    """

    number: int
    ranks: Ints
    counts: Ints
    unmatched: Ints


def updates_of(cuts: Gathered) -> Ints:
    """Return each slice's update, counted on through the epochs."""
    zeros = np.zeros(len(cuts), np.int64)
    outer = np.stack([cuts.levels.get("epoch", zeros), cuts.levels.get("minibatch", zeros)])
    return np.unique(outer, axis=1, return_inverse=True)[1].ravel()


def uneven_slices(cuts: Gathered) -> Flags:
    """Flag the slices of updates in which some rank has fewer micro-batches than another."""
    if "rank" not in cuts.levels or not len(cuts):
        return np.zeros(len(cuts), bool)
    updates = updates_of(cuts)
    ranks, rank_of = np.unique(cuts.levels["rank"], return_inverse=True)
    pairs, counts = np.unique(updates * len(ranks) + rank_of, return_counts=True)
    # The ranks are even if each has as many micro-batches as the busiest.
    most = np.zeros(updates.max() + 1, np.int64)
    np.maximum.at(most, pairs // len(ranks), counts)
    return (np.bincount(updates) != most * len(ranks))[updates]


def first_uneven_update(cuts: Gathered, is_uneven: Flags) -> UnevenUpdate:
    """Return the first of the updates whose slices `uneven_slices` flags."""
    updates = updates_of(cuts)
    number = int(updates[is_uneven].min())
    ranks, rank_of = np.unique(cuts.levels["rank"], return_inverse=True)
    own = np.flatnonzero(updates == number)
    counts = np.bincount(rank_of[own], minlength=len(ranks))
    unmatched = [own[rank_of[own] == rank][counts.min() :] for rank in np.unique(rank_of[own])]
    return UnevenUpdate(number, ranks, counts, np.sort(np.concatenate(unmatched)))
