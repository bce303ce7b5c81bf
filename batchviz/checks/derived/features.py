"""A role's columns as a small matrix of standardised numbers, for statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchviz.checks.derived.timeline import Timeline
from batchviz.model import Column, Role
from batchviz.model.features import finite, varying
from batchviz.model.words import code

_MOST_COLUMNS = 64
_PROBES = 64
# A continuous quantity hardly ever takes a value twice. Pixels, cells and counts often do.
_FEWEST_DISTINCT = 0.5


@dataclass(frozen=True, eq=False)
class Features:
    """The entries of some columns that vary most, at a sample's positions.

    Attributes:
        entries: Which numbers of a step they are, counted through all the columns.
        raw: (positions, features) as stored, with zero for NaN and infinity.
        mean, spread: (features,) what `scaled` is standardised by.
    """

    columns: Sequence[Column]
    entries: np.ndarray
    raw: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, sample: Timeline, columns: Sequence[Column]) -> "Features | None":
        """`None` if the columns cannot be read step by step, or never vary."""
        if (cells := _cells(sample, columns)) is None:
            return None
        entries, raw = varying(cells)
        if not len(entries):
            return None
        return cls(columns, entries, raw, raw.mean(axis=0), raw.std(axis=0))

    def alike(self, sample: Timeline, columns: Sequence[Column]) -> "Features | None":
        """The same entries of columns with the same shapes, on the same scale."""
        is_alike = [c.width for c in columns] == [c.width for c in self.columns]
        if not is_alike or (cells := _cells(sample, columns)) is None:
            return None
        raw = finite(cells[:, self.entries])
        return Features(columns, self.entries, raw, self.mean, self.spread)

    @cached_property
    def scaled(self) -> np.ndarray:
        """(positions, features) with a mean of 0 and a spread of 1."""
        return (self.raw - self.mean) / self.spread

    @cached_property
    def is_continuous(self) -> bool:
        """Whether most features are measurements, and not pixels, cells or counts."""
        probes = np.sort(self.raw[:: len(self.raw) // _PROBES + 1], axis=0)
        is_varied = (probes[1:] != probes[:-1]).mean(axis=0) > _FEWEST_DISTINCT
        return bool((is_varied & (probes % 1).any(axis=0)).mean() >= 0.5)

    def name(self, feature: int) -> str:
        """A feature as code, such as `obs[2]`."""
        entry = int(self.entries[feature])
        for column in self.columns:
            if entry < column.width:
                break
            entry -= column.width
        index = [int(each) for each in np.unravel_index(entry, column.cell_type.shape or ())]
        return code(f"{column.path}{index or ''}")


def leaves(sample: Timeline, role: Role) -> list[Column]:
    """A role's columns, in an order that is the same for `obs` and `next_obs`."""
    return sorted(sample.batch.columns_with(role), key=lambda column: column.keys[1:])


def _cells(sample: Timeline, columns: Sequence[Column]) -> np.ndarray | None:
    usable = [c for c in columns[:_MOST_COLUMNS] if c.map and not c.mismatch and c.is_numeric]
    if not usable or len(usable) < len(columns[:_MOST_COLUMNS]):
        return None
    return sample.cells(usable[0]) if len(usable) == 1 else np.hstack([*map(sample.cells, usable)])
