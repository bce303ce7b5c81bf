"""All that is known of one batch."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from batchviz.checks import CheckResult, Finding, PreparedBatch, Severity, Status, run_checks
from batchviz.checks.ranking import FindingGroup, grouped
from batchviz.diagnosis.coverage import Coverage
from batchviz.diagnosis.decisions import schema_in_force
from batchviz.diagnosis.placing import placed
from batchviz.model import DEFAULT_POLICY, Batch
from batchviz.model.schema import Schema
from batchviz.model.tokens.summary import facts_of
from batchviz.model.words import code, counted, listed
from batchviz.settings import LAYOUT, Settings
from batchviz.slicing import Audit, Plan


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One batch with its plan and findings.

    Attributes:
        checks: What each check made of it, by code; ignored checks too.
    """

    prepared: PreparedBatch
    checks: Mapping[str, CheckResult]

    def __repr__(self) -> str:
        return f"Result({self.batch!r}: {self.verdict})"

    def with_settings(self, settings: Settings) -> "Result":
        """The result under other settings. Only checks that read a changed one run again."""
        prepared = replace(self.prepared, given=settings)
        return Result(prepared, run_checks(prepared, self.checks, self.settings))

    @property
    def batch(self) -> Batch:
        """The batch."""
        return self.prepared.batch

    @property
    def settings(self) -> Settings:
        """The settings in force."""
        return self.prepared.settings

    @cached_property
    def schema(self) -> Schema:
        """How the batch was read, with what the settings decide."""
        return schema_in_force(self.batch, self.settings, self.prepared.given)

    @property
    def plan(self) -> Plan | None:
        """The slices, if a rule was given or recorded."""
        return self.prepared.plan

    @property
    def audit(self) -> Audit:
        """What is wrong with each slice. Only for a result that has a `plan`."""
        return self.prepared.audit

    @cached_property
    def finding_groups(self) -> list[FindingGroup]:
        """Each cause with its consequences, the worst first."""
        found = (finding for each in self._not_ignored for finding in each.findings)
        return grouped([placed(finding, self.batch) for finding in found])

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """The worst first, each followed by those that it explains."""
        return tuple(finding for cause, rest in self.finding_groups for finding in (cause, *rest))

    @cached_property
    def group_severities(self) -> list[Severity]:
        """The worst severity in each of `finding_groups`."""
        return [
            min((finding.severity for finding in (cause, *rest)), key=lambda each: each.rank)
            for cause, rest in self.finding_groups
        ]

    @property
    def severity(self) -> Severity | None:
        """That of the worst finding."""
        return next(iter(self.group_severities), None)

    @property
    def passed(self) -> list[str]:
        """The codes of the checks that ran and found nothing."""
        ran = (each for each in self._not_ignored if each.status is Status.RAN)
        return [each.check.code for each in ran if not each.findings]

    @property
    def skipped(self) -> dict[str, str]:
        """The codes of the checks that did not run, with what each needs."""
        others = (each for each in self._not_ignored if each.status is not Status.RAN)
        return {each.check.code: each.needs for each in others}

    @property
    def recorded(self) -> list[str]:
        """The codes of the checks whose result is taken from a report, not worked out again."""
        ran = (each for each in self._not_ignored if each.status is Status.RAN)
        return [each.check.code for each in ran if each.recorded]

    @property
    def ignored(self) -> tuple[str, ...]:
        """The codes of the checks that the settings silence."""
        return self.settings.ignore

    @cached_property
    def coverage(self) -> Coverage:
        """What was checked and what was not. A topic with an ignored check is not `checked`."""
        results = []
        for name, each in self.checks.items():
            if name in self.ignored and each.status is not Status.NOT_APPLICABLE:
                each = replace(each, status=Status.BLOCKED, needs=f"`{name}`, which is ignored")
            results.append(each)
        return Coverage.of(results)

    @property
    def is_faulty(self) -> bool:
        """Whether there is an error or a warning."""
        return self.severity is not None and self.severity.is_fault

    @cached_property
    def caveat(self) -> str:
        """Why the batch cannot pass even with no finding, as a clause; empty if it can."""
        if self.batch.unread:
            return "not all of it could be read"
        if any(each.status is Status.BROKE for each in self._not_ignored):
            return "a check broke"
        if self.batch.steps and not self.batch.is_understood:
            return "too few roles are known" if self.batch.has_roles else "the roles are unknown"
        if any(map(self.is_asked_for, self._blocked)):
            return "a check that was asked for could not run"
        return self.schema.doubt if self.batch.schema.doubt else ""

    @property
    def is_healthy(self) -> bool:
        """Whether it has no fault and no caveat."""
        return not self.is_faulty and not self.caveat

    def is_asked_for(self, result: CheckResult) -> bool:
        """Whether the user gave a blocked check's settings, such as gamma, and it lacks no other.

        What the batch recorded and the project's defaults ask for nothing: they hold for every
        batch, whatever its columns.
        """
        if result.status is not Status.BLOCKED or result.missing_settings:
            return False
        given = self.prepared.given.to_dict().keys() - {*LAYOUT, "ignore"}
        return result.was_asked_for or not given.isdisjoint(result.settings_read)

    @property
    def verdict(self) -> str:
        """A few words: what was found, then what was not checked."""
        return verdict_of(self, self.coverage.blocked)

    def needs_setting(self, name: str) -> bool:
        """Whether a check waits for nothing but settings, this one among them."""
        return any(name in each.missing_settings for each in self._blocked)

    @property
    def label(self) -> str:
        """Which batch of several this is."""
        batch = self.batch
        policy = "" if batch.policy == DEFAULT_POLICY else f", policy {code(batch.policy)}"
        file = f" ({code(batch.file)})" if batch.file else ""
        return f"Batch {batch.index}{file}{policy}"

    @property
    def facts(self) -> list[str]:
        """What the batch is: its layout, steps, episodes and sequences."""
        batch, sequences = self.batch, self.batch.sequences
        if batch.responses:
            return [batch.layout, *facts_of(batch.responses, self.schema.value("groups"))]
        facts = [batch.layout, counted(batch.steps, "step")]
        # In shuffled rows, flags count the ends that were drawn, and only ids count episodes.
        is_countable = batch.schema.order != "shuffled" or batch.episodes.ids is not None
        if batch.episodes.count and is_countable:
            facts.append(counted(batch.episodes.count, "episode"))
        if sequences:
            padding = f", padded to {sequences.width}" if sequences.width else ""
            facts.append(counted(len(sequences), "sequence") + padding)
        return facts

    @property
    def is_rule_assumed(self) -> bool:
        """Whether the slicing rule is only the usual one for such a batch, which nobody named."""
        settings = self.settings
        return not settings.rule and (settings.size, settings.num_shards) != (None, None)

    @property
    def assumptions(self) -> list[str]:
        """Sentences on what was taken for granted beside the schema, such as the slicing rule."""
        said, plan = list(self.batch.assumptions), self.plan
        if defaults := self.prepared.defaults.to_dict():
            names = listed((name.rstrip("_") for name in defaults), most=len(defaults))
            said.append(f"`pyproject.toml` gives defaults for {names}.")
        if plan and self.is_rule_assumed:
            said.append(f"The rule is taken to be `{plan.rule.name}`, as usual for such a batch.")
        if plan and plan.version_note:
            said.append(plan.version_note)
        return said + Settings.objections(self.batch.claims.settings)

    @property
    def failures(self) -> dict[str, str]:
        """The codes of the checks that broke, with their exceptions, which may quote the data."""
        return {each.check.code: each.failure for each in self._not_ignored if each.failure}

    def to_dict(self) -> dict[str, Any]:
        """As `batchviz check --json` prints it."""
        batch = self.batch
        return {
            "index": batch.index,
            "policy": batch.policy,
            "layout": batch.layout,
            "timesteps": batch.steps,
            **({"responses": batch.responses.count} if batch.responses else {}),
            "verdict": self.verdict,
            "healthy": self.is_healthy,
            "checked": self.coverage.checked,
            "not_checked": self.coverage.blocked,
            "unread": list(batch.unread),
            "roles": {c.path: str(c.role) for c in batch.columns.values() if c.role},
            "schema": self.schema.to_dict(),
            "assumptions": self.assumptions,
            "settings": self.settings.to_dict(),
            "findings": [finding.to_dict() for finding in self.findings],
            "passed": self.passed,
            "skipped": [{"code": code, "needs": needs} for code, needs in self.skipped.items()],
            "broke": self.failures,
            "recorded": self.recorded,
            "ignored": list(self.ignored),
        }

    @cached_property
    def _not_ignored(self) -> list[CheckResult]:
        return [each for code, each in self.checks.items() if code not in self.ignored]

    @property
    def _blocked(self) -> list[CheckResult]:
        return [each for each in self._not_ignored if each.status is Status.BLOCKED]


def verdict_of(result: Result, unchecked: Collection[str]) -> str:
    """The words for a result's faults or health, followed by the `unchecked` topics."""
    counts = Counter(result.group_severities)
    faults = [counted(counts[s], s) for s in (Severity.ERROR, Severity.WARNING) if counts[s]]
    if faults:
        parts = [", ".join(faults), result.caveat]
    elif result.caveat:
        parts = [f"no fault found, but {result.caveat}"]
    else:
        parts = ["healthy"]
    if unchecked:
        parts.append(f"{listed(sorted(unchecked, key=str.lower))} not checked")
    return "; ".join(filter(None, parts))
