"""The one answer that every interface shows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from batchviz.checks import Finding, Severity
from batchviz.checks.catalogue import require_known
from batchviz.checks.ranking import worst_rank
from batchviz.diagnosis.losses import NO_LOSSES, Losses
from batchviz.diagnosis.result import Result, verdict_of
from batchviz.model import Batch, SettingsError
from batchviz.model.words import counted
from batchviz.runs import Run
from batchviz.settings import LAYOUT, Settings

if TYPE_CHECKING:  # Importing msgspec would slow down every check of a file that is no report.
    from batchviz.bundle.schema import ReportMeta


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """A source's batches, with their plans and findings.

    Attributes:
        name: What the source is called.
        settings: What the user gave; each result adds what its batch recorded.
        results: One for each policy of each batch, in order.
        report: If the source is a report, what its sender put with the batches.
        unreadable_files: Of a folder or a run, how many more files could not be read.
        skipped_files: Of a folder, the files that hold no data, each with the reason.
        losses: Of a folder or a workspace, the batches that were dropped or evicted.
    """

    name: str
    settings: Settings
    results: tuple[Result, ...]
    report: "ReportMeta | None" = None
    unreadable_files: int = 0
    skipped_files: Mapping[str, str] = field(default_factory=dict)
    losses: Losses = NO_LOSSES

    def __repr__(self) -> str:
        return f"Diagnosis({self.name!r}: {self.verdict})"

    @property
    def batches(self) -> list[Batch]:
        """One for each policy of each batch."""
        return [result.batch for result in self.results]

    @property
    def findings(self) -> list[Finding]:
        """The findings of all batches, batch by batch."""
        return [finding for result in self.results for finding in result.findings]

    @cached_property
    def faulty(self) -> list[Result]:
        """The batches with an error or a warning."""
        return [result for result in self.results if result.is_faulty]

    @cached_property
    def inconclusive(self) -> list[Result]:
        """The batches that were not fully read and understood, or on which a check broke."""
        return [result for result in self.results if result.caveat]

    @cached_property
    def worst(self) -> Result:
        """The batch to look at: the first with the worst finding, else the least certain."""
        if self.faulty:
            return min(self.faulty, key=lambda result: worst_rank(result.findings))
        if self.inconclusive:
            return self.inconclusive[0]
        return next((each for each in self.results if not each.is_healthy), self.results[0])

    @property
    def is_healthy(self) -> bool:
        """Whether every batch is healthy, and none is missing that might not be."""
        return self.worst.is_healthy and self.is_conclusive

    @property
    def is_conclusive(self) -> bool:
        """Whether all of it was read and understood, and no check broke."""
        return not (self.unreadable_files or self.losses.may_hide_fault or self.inconclusive)

    @property
    def verdict(self) -> str:
        """A few words on the whole source."""
        count, total = len(self.faulty), len(self.results)
        if count and total > 1:
            verdict = f"faults in {count:,} of {counted(total, 'batch')}"
            if self.inconclusive:
                verdict += f"; {self.inconclusive[0].caveat}"
        else:
            unchecked = {topic for result in self.results for topic in result.coverage.blocked}
            verdict = verdict_of(self.worst, unchecked)
        gaps = []
        if self.unreadable_files:
            gaps.append(f"{counted(self.unreadable_files, 'file')} could not be read")
        if self.losses.text:
            gaps.append(self.losses.text)
        if self.worst.is_healthy and not self.is_conclusive:
            return f"no fault found, but {'; '.join(gaps)}"
        return "; ".join([verdict, *gaps])

    def has_finding(self, at_least: Severity) -> bool:
        """Whether a finding is as severe as this, or worse."""
        return worst_rank(self.worst.findings) <= at_least.rank

    def exit_status(self, fail_on: Severity = Severity.ERROR) -> int:
        """0 for a pass, 1 for a finding at `fail_on` or worse, and otherwise 2.

        An unreadable file gives 2 whatever the other files hold.
        """
        if self.unreadable_files:
            return 2
        if self.has_finding(fail_on):
            return 1
        return 0 if self.is_conclusive else 2

    @property
    def ok(self) -> bool:
        """Whether it passes: there is no error, and all of it was read and understood."""
        return self.exit_status() == 0

    @property
    def timesteps(self) -> int:
        """The real steps of all batches."""
        return sum(batch.steps for batch in self.batches)

    @property
    def reward_sum(self) -> float | None:
        """The total reward; `None` if a batch has none, or it is not finite."""
        sums = [batch.reward_sum for batch in self.batches if batch.steps or batch.has_roles]
        if not sums or None in sums:
            return None
        total = sum(filter(None, sums), 0.0)
        return total if math.isfinite(total) else None

    def with_settings(self, settings: Settings) -> Self:
        """The same batches under other settings. Only what those change is worked out again.

        Raises:
            SettingsError: They are wrong, or differ in roles or time axis, which needs a new read.
        """
        if not settings.differences(self.settings).isdisjoint(LAYOUT):
            raise SettingsError("To change roles or the time axis, check the source again.")
        require_ignorable(settings, self.results[0].checks)
        results = tuple(result.with_settings(settings) for result in self.results)
        return replace(self, settings=settings, results=results)

    def run_after(self) -> Run:
        """What the next source of the same run is compared with: this one and those before."""
        last = self.results[-1].prepared
        return last.run.after(last.record)

    def summary(self) -> dict[str, Any]:
        """A few plain numbers, for lists and trends."""
        batches, worst = self.batches, self.worst
        lengths = [batch.sequences.lengths for batch in batches if batch.sequences]
        sequences, rows = sum(map(len, lengths)), sum(batch.row_count for batch in batches)
        severities = [each for result in self.results for each in result.group_severities]
        in_sequences = sum(int(each.sum()) for each in lengths)
        return {
            "layout": worst.batch.layout,
            "verdict": self.verdict,
            "healthy": self.is_healthy,
            "understood": any(batch.is_understood for batch in batches),
            "severity": worst.severity and str(worst.severity),
            "headline": worst.findings[0].title if worst.findings else "",
            "codes": list(dict.fromkeys(finding.code for finding in self.findings)),
            "errors": severities.count(Severity.ERROR),
            "warnings": severities.count(Severity.WARNING),
            "steps": self.timesteps,
            "reward_sum": self.reward_sum,
            "padding_share": 1 - self.timesteps / rows if rows else 0.0,
            "sequences": sequences,
            "seq_len_min": min((int(each.min()) for each in lengths), default=None),
            "seq_len_mean": in_sequences / sequences if sequences else None,
            "seq_len_max": max((int(each.max()) for each in lengths), default=None),
        }

    def to_dict(self) -> dict[str, Any]:
        """One file's entry in `batchviz check --json`."""
        return {
            "path": self.name,
            "error": None,
            "conclusive": self.is_conclusive,
            "timesteps": self.timesteps,
            "reward_sum": self.reward_sum,
            "batches": [result.to_dict() for result in self.results],
        }


def require_ignorable(settings: Settings, recorded: Mapping[str, object]) -> None:
    """Raises `SettingsError` if an ignored code is neither a check's nor among `recorded`."""
    require_known(code for code in settings.ignore if code not in recorded)
