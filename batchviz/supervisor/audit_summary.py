"""The lines of the summary that say what the audits matched and checked, and what they did not."""

from collections.abc import Iterator
from typing import Any

from batchviz.checks import Status
from batchviz.checks.job.facts import TOPIC
from batchviz.checks.job.relations import Relation
from batchviz.diagnosis import Result
from batchviz.model.roles import MAIN_ROLES
from batchviz.model.words import code, counted, listed
from batchviz.probe.job_folder import ProcessStatus

_MOST_NAMED = 8
# What was checked, by a slip that was looked for.
_ASPECTS = {"policy sign": "signs", "actor sign": "signs", "live target": "TD targets"}
_HOW = {
    Relation.RESCALED: "rescaled",
    Relation.NORMALISED: "normalised",
    Relation.BOOTSTRAPPED: "with a bootstrap",
    Relation.SEVERAL_STEPS: "over several steps",
    Relation.SHAPED: "shaped",
}


class AuditSummary:
    """Adds up the audits of a job.

    Attributes:
        batches: How many of them found the trainer's batch.
        losses: How many losses they traced.
    """

    def __init__(self) -> None:
        self.batches = 0
        self.losses = 0
        self._seen: set[tuple[Any, ...]] = set()
        self._updates: set[int] = set()
        self._minibatches = 0
        self._aspects: dict[str, None] = {}
        self._columns: dict[str, Any] = {}
        self._wrappers: set[str] = set()
        self._checked: dict[str, None] = {}
        self._blocked: dict[str, str] = {}

    def add(self, result: Result) -> None:
        """Count the result of an audit's capture."""
        context = result.batch.context
        audit = context["audit"]
        key = (
            context["process"]["host"],
            context["process"]["pid"],
            audit["update"],
            context.get("step"),
        )
        if key in self._seen:
            return
        self._seen.add(key)
        self._updates.update(filter(None, [audit["update"]]))
        self.losses += audit["losses"]
        self._minibatches += audit["minibatches"]
        if result.checks["ratio-not-one"].status is Status.RAN:
            self._aspects["the first ratio"] = None
        for each in audit["objectives"]:
            if each["slip"] in _ASPECTS:
                self._aspects[_ASPECTS[each["slip"]]] = None
        self._wrappers.update(wrapper["name"] for wrapper in audit["wrappers"])
        if audit.get("columns"):
            self.batches += 1
            for column in audit["columns"]:
                if column["relation"] != Relation.UNKNOWN:
                    self._columns[column["role"]] = column
            self._checked.update(dict.fromkeys(result.coverage.checked))
            self._blocked.update(result.coverage.blocked)

    def lines(self, statuses: list[ProcessStatus], has_records: bool) -> Iterator[str]:
        """Yield the lines. `statuses` are those of the job's processes, and `has_records` says
        whether a library's hook has recorded its train batches.
        """
        if self._updates:
            total = max((status.updates for status in statuses), default=0)
            numbers = listed(map("{:,}".format, sorted(self._updates)), _MOST_NAMED)
            noun = "update" if len(self._updates) == 1 else "updates"
            yield f"Audited {noun} {numbers}, of {max(total, *self._updates):,}."
        if self._columns:
            columns = listed(map(_described, self._columns.values()), _MOST_NAMED)
            yield f"Compared with the env: {columns}."
        if self._wrappers:
            yield f"Looked inside the wrappers {listed(map(code, sorted(self._wrappers)))}."
        if self.losses:
            aspects = listed(["broadcasts", *self._aspects, "gradients", "weights"], _MOST_NAMED)
            yield f"Traced {counted(self.losses, 'loss')}: {aspects}."
        if self._minibatches:
            yield f"Found the rows of {counted(self._minibatches, 'minibatch')}."
        if self._checked:
            topics = ", ".join(topic for topic in self._checked if topic != TOPIC)
            yield f"Checked {counted(self.batches, 'batch')} for: {topics}."
        for what in self._not_checked(statuses, has_records):
            yield f"Not checked: {what}."

    def _not_checked(self, statuses: list[ProcessStatus], has_records: bool) -> Iterator[str]:
        reasons = sorted({status.unwatched for status in statuses if status.unwatched})
        if not reasons and not self._updates:
            reasons = ["no PyTorch update was seen"]
        if has_records:
            yield from (f"losses and weights, as {reason}" for reason in reasons)
        elif reasons:
            yield f"minibatches, losses and weights, as {listed(reasons)}"
        if has_records:
            return
        if not self.batches and any(status.steps for status in statuses):
            yield "train batches, as no two stored columns were found to match the env's steps"
        elif not self.batches:
            yield "train batches, as there is no env to find them by"
        elif not self._minibatches and not reasons:
            yield "minibatches, as their rows could not be told by their values"
        compared = {column["role"] for column in self._columns.values()}
        missing = [role for role in MAIN_ROLES if role not in compared]
        if self.batches and missing:
            yield f"the stored {listed(missing)}, as no column could be compared with the env's"
        for topic, needs in self._blocked.items():
            if topic not in self._checked:
                yield f"{topic}. That needs {needs}"


def _described(column: Any) -> str:
    """Return a column's name with its role, and how it was transformed."""
    words = [column["role"].replace("_", " "), _HOW.get(column["relation"])]
    name = ".".join(column["variable"].split(".")[-2:])
    return f"{code(name)} ({', '.join(filter(None, words))})"
