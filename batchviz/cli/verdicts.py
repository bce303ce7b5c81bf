"""The work behind `batchviz check`: the same function here, in a process pool or on Ray."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from batchviz.api import inputs_in
from batchviz.checks import Severity
from batchviz.diagnosis import Diagnosis, Settings
from batchviz.diagnosis.inputs import Input, diagnose_each
from batchviz.model import BatchvizError
from batchviz.present.terminal import Line, diagnosis_lines, unreadable_lines
from batchviz.runs import BatchRecord, Run

_KINDS = {0: "fine", 1: "faulty", 2: "inconclusive"}  # By exit status.


@dataclass(frozen=True)
class Verdict:
    """All that comes back of one input, which is never its data.

    Attributes:
        status: The exit status that it alone would give.
        kind: What the closing tally counts it as.
        records: What later inputs of its run are compared with.
    """

    status: int
    kind: str
    entry: dict[str, Any]
    lines: list[Line]
    records: Sequence[BatchRecord] = ()

    @classmethod
    def unreadable(cls, name: str, error: str) -> "Verdict":
        """The verdict on an input that gave no diagnosis."""
        entry: dict[str, Any] = {
            "path": name,
            "error": error,
            "conclusive": False,
            "timesteps": None,
            "reward_sum": None,
            "batches": [],
        }
        return cls(2, "unreadable", entry, unreadable_lines(name, error))


@dataclass(frozen=True)
class Task:
    """Inputs to check in order.

    Attributes:
        runs: By key, the batches that came before these inputs.
    """

    inputs: Sequence[Input]
    settings: Settings
    fail_on: Severity
    verbose: bool
    runs: Mapping[str, Run] = field(default_factory=dict)

    @classmethod
    def of(
        cls, paths: Sequence[str], settings: Settings, fail_on: Severity, verbose: bool
    ) -> "Task":
        """The work that `paths` ask for. Two paths never share a run."""
        inputs = [
            replace(each, run=f"{position} {each.run}")
            for position, path in enumerate(paths)
            for each in inputs_in(path)
        ]
        return cls(inputs, settings, fail_on, verbose)

    def verdicts(self) -> Iterator[Verdict]:
        """Reads and checks the inputs. One that fails does not stop the others."""
        for each, outcome in diagnose_each(self.inputs, self.settings, self.runs):
            if isinstance(outcome, Diagnosis):
                status = outcome.exit_status(self.fail_on)
                lines = list(diagnosis_lines(outcome, self.verbose))
                records = [result.prepared.record for result in outcome.results]
                has_warnings = any(each.severity.is_fault for each in outcome.findings)
                kind = "with warnings" if has_warnings and not status else _KINDS[status]
                yield Verdict(status, kind, outcome.to_dict(), lines, records)
            else:
                yield Verdict.unreadable(each.source.name, str(outcome))
            del outcome  # Before the next input is read.

    def records(self) -> Iterator[BatchRecord]:
        """What later inputs of a run are compared with. An unreadable input gives none."""
        for each in self.inputs:
            try:
                yield from map(BatchRecord.of, each.read(self.settings).batches)
            except (BatchvizError, MemoryError):
                continue
