"""What the checks covered and what they did not, by topic."""

from collections.abc import Iterable
from dataclasses import dataclass

from batchviz.checks import CheckResult, Status
from batchviz.checks.needs import OF_RESPONSES, OF_STEPS


@dataclass(frozen=True)
class Coverage:
    """Each topic that such a kind of batch can have is in exactly one of the three.

    Attributes:
        checked: Topics whose checks ran.
        blocked: Topics that the batch has but that were not checked, with what each needs.
        absent: Topics that the batch has nothing for.
    """

    checked: list[str]
    blocked: dict[str, str]
    absent: list[str]

    @classmethod
    def of(cls, results: Iterable[CheckResult]) -> "Coverage":
        """The coverage of one batch or of many. One blocked check blocks its whole topic."""
        topics: dict[str, set[Status]] = {}
        blocked: dict[str, str] = {}
        for result in results:
            if result.needs in (OF_RESPONSES, OF_STEPS):
                continue
            topic = result.check.topic or result.check.code
            topics.setdefault(topic, set()).add(result.status)
            if result.status in (Status.BLOCKED, Status.BROKE):
                blocked.setdefault(topic, result.needs)
        others = [topic for topic in topics if topic not in blocked]
        checked = [topic for topic in others if Status.RAN in topics[topic]]
        return cls(checked, blocked, [topic for topic in others if topic not in checked])
