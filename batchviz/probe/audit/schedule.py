"""The spacing of audits: the first update, and then ever rarer ones."""

from __future__ import annotations

# Steps of single envs between audits, at least. Fewer would show nothing new.
MIN_GAP = 100
# Seconds between audits, at most. It gives a week-long job a thousand points for its trends.
MAX_SECONDS = 600
# The log is switched on so many steps of single envs before an audit, or two rollouts if more.
_LOGGED_STEPS = 4096
# Each of the first audits comes after twice as much training as the one before, and each later
# one after four times as much.
_EARLY_AUDITS = 3
# Where no update is seen, the stored steps are first audited after so many steps of single envs.
_FIRST_STEPS_AUDIT = 2000
# An audit falls due this many steps early, to see which networks act before the update begins,
# and up to 2% more, as rollouts differ a little in length.
_LEAD = 2
_SLACK = 0.02
# However many envs there are, it takes this many calls to compare steps in time.
_FEWEST_CALLS = 32


class Schedule:
    """Updates 1, 2, 4, 16, 64 and so on are audited, if all are as long.

    Attributes:
        audits: How many there have been.
        due: The progress, usually in calls of `step`, from which the next update is audited.
        log_from: The number of calls from which the env's log is needed for that.
    """

    def __init__(self, started: float) -> None:
        self.audits = self.due = self.log_from = 0
        self._started = started
        self._first_update: int | None = None
        self._latest_update = 0
        self._shortest_gap: int | None = None
        self._longest_gap = 0

    @property
    def is_early(self) -> bool:
        """Whether the next audit, or the one under way, is one of the first few."""
        return self.audits < _EARLY_AUDITS

    def is_due(self, progress: int) -> bool:
        """Return whether an update that begins now is to be audited."""
        return progress >= self.due

    def steps_audit_at(self, envs: int) -> int:
        """Return after how many calls to audit a job whose updates are not seen."""
        return max(self.due, _FIRST_STEPS_AUDIT // envs, _FEWEST_CALLS)

    def may_update_after(self, steps: int) -> bool:
        """Return whether an update may follow this call, to judge by the earlier ones."""
        return self._shortest_gap is not None and steps - self._latest_update >= self._shortest_gap

    def steps_since_update(self, steps: int) -> int:
        """Return how many of these calls came after the latest update began."""
        return steps - self._latest_update

    def note_update(self, steps: int) -> None:
        """Note that an update begins after so many calls."""
        gap = steps - self._latest_update
        self._latest_update = steps
        if self._first_update is None:
            self._first_update = steps
        self._shortest_gap = min(gap, self._shortest_gap or gap)
        self._longest_gap = max(gap, self._longest_gap)

    def note_audit(self, progress: int, envs: int | None, now: float) -> None:
        """Plan the next audit. `envs` is None if `progress` does not count calls of `step`."""
        self.audits += 1
        # A replay buffer's warm-up, before the first update, is no part of what is multiplied.
        trained = progress - (self._first_update or 0) + (self._shortest_gap or 0)
        gap = min(progress, trained) * (1 if self.is_early else 3)
        gap = min(gap, int(progress * MAX_SECONDS / max(now - self._started, 1)))
        if envs is None:
            self.due = progress + max(gap, 1)
            return
        slack = min(int(gap * _SLACK), (self._shortest_gap or 0) // 2)
        self.due = progress + max(max(gap, MIN_GAP // envs) - _LEAD - slack, 1)
        self.log_from = self.due - max(_LOGGED_STEPS // envs, 2 * self._longest_gap)
