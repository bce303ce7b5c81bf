"""The values of a capture's `part` and `event`. Files store them, so none may be respelled."""


class Part:
    """What a capture holds."""

    BATCH = "batch"
    MINIBATCH = "minibatch"
    UNFINISHED = "unfinished"  # A rollout that was still being collected.
    TRANSITIONS = "transitions"  # A list of them, such as a replay buffer, in any order.
    STEPS = "steps"  # What an environment returned, up to a bad step.
    EVIDENCE = "evidence"  # What an audit collected. It never leaves the job's folder.


class Event:
    """Why a capture was saved."""

    RECORD = "record"
    BAD_STEP = "bad-step"
    CRASH = "crash"
    INTERRUPT = "interrupt"
    HANG = "hang"
    AUDIT = "audit"  # An update that `batchviz run` looked at, although nothing had gone wrong.
