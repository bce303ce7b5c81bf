"""How the micro-batches of one optimizer step fall to the ranks."""

from typing import NamedTuple

import numpy as np

from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.geometry import Flags, Ints


class UnevenStep(NamedTuple):
    """An optimizer step in which some ranks have fewer micro-batches than others.

    Attributes:
        ranks, counts: Each rank of the plan, and its number of micro-batches in this step.
        unmatched: The slices for which some rank has no partner.
    """

    number: int
    ranks: Ints
    counts: Ints
    unmatched: Ints


def steps_of(cuts: Gathered) -> Ints:
    """Return each slice's optimizer step, counted on through the epochs."""
    zeros = np.zeros(len(cuts), np.int64)
    outer = np.stack([cuts.levels.get("epoch", zeros), cuts.levels.get("minibatch", zeros)])
    return np.unique(outer, axis=1, return_inverse=True)[1].ravel()


def first_uneven_step(cuts: Gathered, is_uneven: Flags) -> UnevenStep:
    """Return the first of the steps whose slices the audit's `uneven_ranks` flags."""
    steps = steps_of(cuts)
    number = int(steps[is_uneven].min())
    ranks, rank_of = np.unique(cuts.levels["rank"], return_inverse=True)
    own = np.flatnonzero(steps == number)
    counts = np.bincount(rank_of[own], minlength=len(ranks))
    unmatched = [own[rank_of[own] == rank][counts.min() :] for rank in np.unique(rank_of[own])]
    return UnevenStep(number, ranks, counts, np.sort(np.concatenate(unmatched)))
