"""How a stored column can relate to the env's log. Captures store these values."""

from enum import StrEnum


class Relation(StrEnum):
    """The first are honest. `differs-from-env` has a sentence for each of the others."""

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
        return list(Relation).index(self) <= list(Relation).index(Relation.SHAPED)
