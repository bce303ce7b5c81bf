"""What a layout knows about its batches, so that no check need ask for the library."""

from enum import Flag, auto


class Trait(Flag):
    """Facts about a batch that its columns do not show."""

    NONE = 0
    EPISODIC = auto()
    """Each segment is an episode, or a chunk of one."""
    PARALLEL = auto()
    """The segments are environments that ran side by side."""
    RAW = auto()
    """Observations are as the environment gave them, so they must match its space."""
    AS_DECLARED = auto()
    """Observations are stored at the size that their space declares, if not its shape."""
    PREPROCESSED = auto()
    """The trainer may have reshaped observations in any way since the environment gave them."""
    REPLAY = auto()
    """Drawn from a replay buffer, so the same step may come again."""
    TOKENS = auto()
    """Steps are response tokens and sequences are responses."""
    TEXT_ONLY = auto()
    """A log of responses as text, with no tokens. Each response is one step."""
    LOOSE_FLAGS = auto()
    """A done flag need not end its episode: it may mark success, or a sampler's cut."""
    PARTIAL = auto()
    """A minibatch or an unfinished rollout: statistics of a whole batch do not hold."""
    VALUES_WITHHELD = auto()
    """From a report that holds the batch's structure but not its values."""
    SCALED_ACTIONS = auto()
    """Box actions may be stored scaled to [-1, 1], whatever bounds their space declares."""
