"""How a stored column can relate to the env's log. Captures store these values."""

from enum import StrEnum


class Relation(StrEnum):
    """What has happened to the env's values on their way into a column."""

    EQUAL = "equal"
    RESCALED = "rescaled"
    NORMALISED = "normalised"
    BOOTSTRAPPED = "bootstrapped"
    """A reward that differs only at time limits, where a value was added to it."""
    SEVERAL_STEPS = "several steps"
    """The observation some steps on, for an n-step return."""
    UNKNOWN = "unknown"
    """Only its name says what it is."""

    SHAPED = "shaped"
    PARTLY = "partly"
    CUT = "cut"
    LATE = "late"
    EARLY = "early"
    OTHER_ENV = "other env"
    REORDERED = "reordered"
    STALE = "stale"
    RAW_STARTS = "raw starts"
    """A wrapper rescales what `step` returns, and not what `reset` does."""
    CONSTANT = "constant"
    NEGATED = "negated"
    SUMMED = "summed"
    OTHER_ACTION = "other action"
    SAME_AS_OBS = "same as obs"
    SWAPPED = "swapped"
    LOST = "lost"
    INVERTED = "inverted"
    MERGED = "merged"
    FALSE_ENDS = "false ends"

    @property
    def is_honest(self) -> bool:
        """Whether it is something that trainers do on purpose."""
        return self in UNREMARKABLE or self is Relation.SHAPED


UNREMARKABLE = frozenset(
    {Relation.EQUAL, Relation.RESCALED, Relation.NORMALISED}
    | {Relation.BOOTSTRAPPED, Relation.SEVERAL_STEPS, Relation.UNKNOWN}
)
"""Those of which nothing is said. `differs-from-env` has a sentence for each of the others."""
