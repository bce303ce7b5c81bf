"""Making captures of the evidence that a job's processes collect on their updates."""

import pickle
from pathlib import Path
from typing import Any

from batchviz import formats
from batchviz.checks.job import no_update, target_network
from batchviz.probe.paths import write_whole
from batchviz.supervisor.matching.capture import Capture, audit_capture
from batchviz.supervisor.matching.networks import training_facts
from batchviz.supervisor.matching.source_lines import with_lines
from batchviz.supervisor.matching.truth import SourceColumns

Process = tuple[str, int]  # A host and a process id.


class Audits:
    """Is given each file of evidence, oldest first."""

    def __init__(self, captures: Path) -> None:
        """`captures` is the job's folder for them."""
        self._captures = captures
        self._latest: dict[Process, Capture] = {}
        # The latest logs of workers that only sample, for a process that only trains.
        self._worker_logs: dict[Process, list[SourceColumns]] = {}

    def add(self, evidence: Path) -> None:
        """Put a capture in the place of a file of evidence, unless it shows nothing."""
        try:
            envelope: Any = formats.read(evidence)
        finally:
            evidence.unlink()
        process = envelope["context"]["process"]
        key = process["host"], process["pid"]
        if "sources" in envelope["batch"]:
            capture = self._of_audit(envelope, key)
        else:  # At its exit a process sends only the facts on its weights.
            capture = self._with_final_weights(envelope, key)
        if capture:
            folder = self._captures / evidence.parent.name
            folder.mkdir(parents=True, exist_ok=True)
            write_whole(folder / evidence.name, pickle.dumps(capture, protocol=4))

    def _of_audit(self, envelope: Any, key: Process) -> Capture | None:
        evidence = envelope["batch"]
        is_update = "update" in evidence
        if not is_update and envelope["context"]["process"]["kind"] != "script":
            self._worker_logs[key] = evidence["sources"]
            envelope = {**envelope, "batch": {**evidence, "columns": []}}
        sources = list(evidence["sources"])
        if not evidence["env_steps"]:
            sources += [source for log in self._worker_logs.values() for source in log]
        before = self._latest[key]["context"]["audit"]["losses"] if key in self._latest else 0
        capture = audit_capture(envelope, sources, before)
        audit = capture["context"]["audit"]
        if is_update:
            self._latest[key] = capture
        has_slip = any(wrapper["differences"] for wrapper in audit["wrappers"])
        return capture if is_update or has_slip or audit.get("columns") else None

    def _with_final_weights(self, envelope: Any, key: Process) -> Capture | None:
        """Return the latest capture with the weights' final facts, if only those show a fault."""
        latest = self._latest.get(key)
        if latest is None:
            return None
        context = latest["context"]
        training = with_lines(training_facts(envelope["batch"]["training"]), context["folder"])
        audit = {**context["audit"], "training": training}
        if _faults_of_weights(audit) <= _faults_of_weights(context["audit"]):
            return None
        names = {name: envelope[name] for name in ("id", "sequence", "time")}
        return {**latest, **names, "context": {**context, "audit": audit}}


def _faults_of_weights(audit: Any) -> set[str]:
    findings = [*no_update.findings(audit["training"]), *target_network.findings(audit)]
    return {finding.title for finding in findings}
