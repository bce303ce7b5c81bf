"""An example of a shuffle, of which any part can be worked out without the rest.

A page shows a few thousand rows of a batch that may have millions, so no permutation is stored.
"""

from functools import lru_cache
from math import isqrt

import numpy as np

from batchviz.slicing.geometry import Ints

# Four rounds are the fewest after which a Feistel network passes for a random permutation.
_ROUNDS = 4


def shuffled(indices: Ints, total: int, *, inverse: bool = False) -> Ints:
    """Return `permutation[indices]`, for one fixed permutation of `range(total)` or its inverse.

    An index is read as a cell of the smallest square that has `total` cells. Each round shifts
    every line of the square by its own random amount, and then swaps lines and columns. An index
    that lands on one of the square's spare cells goes through all the rounds again.
    """
    side = isqrt(max(total - 1, 0)) + 1
    line, column = np.divmod(indices, side)
    if inverse:
        for shifts in _shifts(side)[::-1]:
            line, column = (column - shifts[line]) % side, line
    else:
        for shifts in _shifts(side):
            line, column = column, (line + shifts[column]) % side
    moved = line * side + column
    is_spare = moved >= total
    if is_spare.any():
        moved[is_spare] = shuffled(moved[is_spare], total, inverse=inverse)
    return moved


@lru_cache(maxsize=8)
def _shifts(side: int) -> Ints:
    """Return each round's shift of each line. `RandomState` gives the same in every NumPy."""
    return np.random.RandomState(0).randint(side, size=(_ROUNDS, side), dtype=np.int64)
