"""Diagnosing a job's captures, and telling each fault once however often it recurs."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from batchviz import formats
from batchviz.checks import Finding, Severity
from batchviz.diagnosis import Diagnosis, Result, diagnose
from batchviz.model import DEFAULT_POLICY
from batchviz.model.tree import members
from batchviz.model.words import counted, listed
from batchviz.present.terminal import BOLD, DIM, Line, group_lines
from batchviz.probe.labels import Event, Part
from batchviz.runs import Run
from batchviz.settings import Settings
from batchviz.supervisor.audit_summary import AuditSummary

_PARTS = {
    Part.BATCH: "train batch",
    Part.MINIBATCH: "minibatch",
    Part.UNFINISHED: "unfinished rollout",
    Part.TRANSITIONS: "list of transitions",
}
# Agents of one environment mostly share a fault, so the others are only named.
_AGENTS_SHOWN = 4


class Incidents:
    """What the captures of a job have shown so far.

    An incident is a fault, counted over all the captures that show it. A doubt is a capture
    without a fault that is no proof of health either.

    Attributes:
        has_error: Whether any fault is an error.
        has_bad_step: Whether an environment's `reset` or `step` returned something bad.
        has_records: Whether the hook of a library, such as TRL, has recorded train batches.
        is_endless: Whether a call is stuck in slicing that provably never ends.
        saved_batches: How many captures of a crash, an interrupt or a hang were checked.
        audits: What the audits have covered.
    """

    def __init__(self, workspace: Path, is_default: bool) -> None:
        """`workspace` is where the captures are kept, spelled as the user spelled it."""
        self.has_error = False
        self.has_bad_step = False
        self.has_records = False
        self.is_endless = False
        self.saved_batches = 0
        self.audits = AuditSummary()
        self._workspace = str(workspace)
        self._is_default = is_default
        self._earlier = Run()
        self._run = ""
        self._captures = 0
        self._counts: Counter[tuple[Any, ...]] = Counter()
        self._titles: dict[tuple[Any, ...], str] = {}
        self._bad_steps: set[tuple[str, int, str]] = set()  # Host, process id and code.
        self._doubts: Counter[str] = Counter()
        self._faultless_events: Counter[str] = Counter()

    @property
    def has_fault(self) -> bool:
        """Whether an error or a warning was found."""
        return bool(self._counts)

    @property
    def has_doubt(self) -> bool:
        """Whether a capture was unreadable, not understood, or of an unconfirmed bad step."""
        return bool(self._doubts)

    @property
    def _open_command(self) -> str:
        workspace = [] if self._is_default else ["--workspace", self._workspace]
        return shlex.join(["batchviz", *workspace, "--run", self._run])

    def add_doubt(self, doubt: str) -> None:
        """Keep the job from passing, for a reason that the summary gives."""
        self._doubts[doubt] += 1

    def add(self, capture: Path) -> list[Line]:
        """Diagnose a capture in its run's folder, and return what has not been said of it yet.

        A capture that shows nothing is deleted.
        """
        self._run = capture.parent.name
        self._captures += 1
        try:
            tree = formats.read(capture)
            # Updates follow each other. What is saved of a crash or a bad step stands alone.
            is_update = members(tree).get("event") in (Event.AUDIT, Event.RECORD)
            run = self._earlier if is_update else None
            diagnosis = diagnose(tree, Settings(), str(capture), run)
        except Exception as error:  # The next capture may be the one that matters.
            self._doubts["a capture could not be read"] += 1
            return [Line(f"batchviz: saved a capture, but cannot read it: {error}")]
        if is_update:
            # A loss's bare tensors stand in for a batch only so that findings have one.
            is_stand_in = diagnosis.worst.batch.context["part"] == Part.MINIBATCH
            if (
                is_stand_in
                and "audit" in diagnosis.worst.batch.context
                and not _faults(diagnosis.findings)
            ):
                self._captures -= 1
                capture.unlink()
            else:
                self._earlier = diagnosis.run_after()
            return [line for result in diagnosis.results for line in self._add_update(result)]
        context = diagnosis.worst.batch.context
        self.has_bad_step |= context["event"] == Event.BAD_STEP
        if context["event"] != Event.BAD_STEP:
            self.saved_batches += 1
        elif not diagnosis.has_finding(Severity.ERROR):
            return self._add_bad_step_without_error(diagnosis, context)
        if _faults(diagnosis.findings):
            return self._add_faulty(diagnosis, context)
        return self._add_faultless(diagnosis, context)

    def summary(self) -> Iterator[str]:
        """Yield a line for each incident and each doubt."""
        for key, count in self._counts.items():
            yield f"Incident, {counted(count, 'time')}: {self._titles[key]}"
        for doubt, count in self._doubts.items():
            yield f"Not settled, {counted(count, 'time')}: {doubt}."
        if slow := self._faultless_events[Event.HANG]:
            yield f"Saved the batch of {counted(slow, 'slow call')}."

    def commands(self) -> Iterator[str]:
        """Yield the shell commands that open the captures, and that report on this run."""
        if self._captures:
            yield f"Open {counted(self._captures, 'capture')}: {self._open_command}"
        if self.has_fault:
            report = shlex.join(["batchviz", "report", self._workspace, "--run", self._run])
            yield f"Share it: {report}"

    def _add_update(self, result: Result) -> list[Line]:
        """Tell each fault of an update's batch that no earlier update has shown."""
        if result.batch.context["event"] == Event.AUDIT:
            self.audits.add(result)
        else:
            self.saved_batches += 1
            self.has_records = True
        for check in result.failures:
            self.add_doubt(f"the check `{check}` broke")
        lines: list[Line] = []
        for (cause, consequences), severity in zip(
            result.finding_groups, result.group_severities, strict=True
        ):
            self.has_error |= severity is Severity.ERROR
            key = (cause.code, cause.column or re.sub(r"[\d,]+", "", cause.title))
            if severity.is_fault and self._count(key, _with_line(cause)):
                lines += group_lines(cause, consequences, 2)
        if not lines:
            return []
        return self._message(result.batch.context, [Line(" · ".join(result.facts), 2, DIM), *lines])

    def _add_faulty(self, diagnosis: Diagnosis, context: Mapping[str, Any]) -> list[Line]:
        faults = _faults(diagnosis.findings)
        if diagnosis.has_finding(Severity.ERROR):
            self.has_error = True
        if context["event"] == Event.HANG and any(f.code == "endless-slicing" for f in faults):
            self.is_endless = True
        causes = [fault for fault in faults if fault.cause is None] or faults
        process = context["process"]
        marks = {(process["host"], process["pid"], cause.code) for cause in causes}
        if context["event"] == Event.BAD_STEP:
            self._bad_steps |= marks
        elif context["event"] == Event.CRASH and marks <= self._bad_steps:
            return []  # The process died of the bad step that has been told.
        key = (context.get("env"), *sorted({(cause.code, cause.column or "") for cause in causes}))
        if not self._count(key, f"{causes[0].title} [{causes[0].code}]"):
            return []
        return self._message(context, _finding_lines(diagnosis))

    def _add_bad_step_without_error(
        self, diagnosis: Diagnosis, context: Mapping[str, Any]
    ) -> list[Line]:
        """Tell of a step that the probe saw to be bad, but in which no check found an error."""
        doubt = f"{context['env']} returned a bad {context['fault']} that no check confirmed"
        self._doubts[doubt] += 1
        if self._doubts[doubt] > 1:
            return []
        unconfirmed = Line("No check confirmed it. Look at the last step of the capture.", 2)
        return self._message(context, [unconfirmed, *_finding_lines(diagnosis)])

    def _add_faultless(self, diagnosis: Diagnosis, context: Mapping[str, Any]) -> list[Line]:
        """Tell of a faultless batch only at the first crash or interrupt, before any fault."""
        event = context["event"]
        self._faultless_events[event] += 1
        if not diagnosis.is_conclusive:
            self._doubts[f"the saved {_PARTS[context['part']]} was not fully understood"] += 1
        if event == Event.HANG or self.has_fault or self._faultless_events[event] > 1:
            return []
        verdict = f"{counted(diagnosis.timesteps, 'step')}: {diagnosis.worst.verdict}"
        return self._message(context, [Line(verdict, 2)])

    def _count(self, key: tuple[Any, ...], title: str) -> bool:
        """Count an incident, and return whether this is its first time."""
        self._counts[key] += 1
        self._titles.setdefault(key, title)
        return self._counts[key] == 1

    def _message(self, context: Mapping[str, Any], body: Iterable[Line]) -> list[Line]:
        return [_heading(context), *body, Line(f"Open it: {self._open_command}", 2)]


def _with_line(finding: Finding) -> str:
    """Return a finding's title and code, with the line of the script if its detail names one."""
    line = re.search(r"[^\s`]+\.py:\d+", finding.detail)
    return f"{finding.title}{f', at {line[0]}' if line else ''} [{finding.code}]"


def _faults(findings: Iterable[Finding]) -> list[Finding]:
    """Return the errors and warnings."""
    return [finding for finding in findings if finding.severity.is_fault]


def _heading(context: Mapping[str, Any]) -> Line:
    """Return the line that says what happened, and in which process."""
    process = context["process"]
    who = "the script" if process["kind"] == "script" else f"a {process['kind']}"
    where = f"{who} (pid {process['pid']} on {process['host']})"
    saved = f"Saved its {_PARTS.get(context['part'])}."
    match context["event"]:
        case Event.BAD_STEP:
            what = f"{context['env']} returned a bad {context['fault']}"
            text = f"{what} {_when(context)}, in {where}."
        case Event.AUDIT:
            update = context["audit"]["update"]
            text = f"audited {f'update {update:,}' if update else 'the steps'} of {where}."
        case Event.RECORD:
            text = f"checked a train batch of {where}."
        case Event.HANG:
            text = f"a call in {where} has held one batch for {context['seconds']:.0f} s. {saved}"
        case Event.INTERRUPT:
            text = f"{where} was interrupted. {saved}"
        case _:
            text = f"{where} raised {context['error'].removesuffix('.')}. {saved}"
    return Line(f"batchviz: {text}", style=BOLD)


def _when(context: Mapping[str, Any]) -> str:
    """Return where a bad step lies. A vector counts its steps from its own reset."""
    step = f"at step {context['episode_step']:,}"
    if "env_index" in context:
        return f"for env {context['env_index']:,} of {context['num_envs']:,} {step} since `reset()`"
    return f"{step} of episode {context['episode']:,}"


def _finding_lines(diagnosis: Diagnosis) -> Iterator[Line]:
    """Yield each faulty agent's errors and warnings, as `batchviz check` prints them."""
    faulty = [result for result in diagnosis.results if _faults(result.findings)]
    for result in faulty[:_AGENTS_SHOWN]:
        facts = list(result.facts)
        if result.batch.policy != DEFAULT_POLICY:
            facts.insert(0, result.batch.policy)
        if plan := result.plan:
            facts.append(f"sliced by {plan.title}")
        yield Line(" · ".join(facts), 2, DIM)
        for cause, consequences in result.finding_groups:
            if cause.severity.is_fault:
                yield from group_lines(cause, consequences, 2)
    if others := faulty[_AGENTS_SHOWN:]:
        yield Line(f"Also at fault: {listed(result.batch.policy for result in others)}", 2)
