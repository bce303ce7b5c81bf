"""How a check says that it did not run."""

OF_RESPONSES, OF_STEPS = "a language model's responses", "the steps of an environment"
"""What a check lacks that is for the other kind of batch altogether."""


class Needs(Exception):
    """The check cannot run on this batch, and the verdict must say so.

    Args:
        what: What it lacks, such as "a column of values".
        settings: The settings that would let it run, if that is all that it lacks.
    """

    def __init__(self, what: str, settings: tuple[str, ...] = ()) -> None:
        super().__init__(what)
        self.settings = settings


class NotApplicable(Needs):
    """The batch does not have the thing that the check is about, such as a mask."""
