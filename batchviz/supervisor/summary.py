"""The end of a job: what was checked, what was not, and what was found."""

import signal
from collections.abc import Iterator

from batchviz.model.words import counted, listed
from batchviz.probe.job_folder import ProcessStatus
from batchviz.supervisor import coverage
from batchviz.supervisor.incidents import Incidents

# Ctrl-C and `kill` end a script on purpose, so there is no cause to look for.
_STATUSES_OF_A_STOP = (128 + signal.SIGINT, 128 + signal.SIGTERM)


def summary(
    statuses: list[ProcessStatus], missed: list[str], incidents: Incidents, exit_status: int
) -> Iterator[str]:
    """Yield the summary's lines.

    Args:
        statuses: Those of the processes that the probe reached.
        missed: Lines on the processes that it did not reach.
        incidents: What came of the captures.
        exit_status: The script's.
    """
    failures = list(coverage.failed(statuses))
    steps = coverage.steps_checked(statuses)
    yield from coverage.watched(statuses, incidents.has_bad_step, incidents.has_records)
    yield from missed
    yield from failures
    yield from coverage.raised(statuses)
    if steps:
        yield "Checked each step for wrong keys or shapes, and for a NaN observation or reward."
    if incidents.saved_batches:
        yield f"Checked {counted(incidents.saved_batches, 'saved batch')}."
    if statuses:
        yield from incidents.audits.lines(statuses, incidents.has_records)
    yield from incidents.summary()

    crash = _crash(statuses, exit_status)
    if crash and not incidents.has_error:
        yield f"{crash}, and the cause was not found."
    elif not (incidents.has_fault or incidents.has_doubt or failures):
        yield _no_fault(steps, incidents)
    yield from incidents.commands()


def _crash(statuses: list[ProcessStatus], exit_status: int) -> str:
    """Return the start of a sentence on how the job failed, or "" if it did not."""
    if exit_status and exit_status not in _STATUSES_OF_A_STOP:
        return f"The script failed with status {exit_status}"
    if any(status.errors for status in statuses):
        return "An exception was raised"
    return ""


def _no_fault(steps: int, incidents: Incidents) -> str:
    checked = []
    if steps:
        checked.append(counted(steps, "step"))
    if incidents.saved_batches:
        checked.append(counted(incidents.saved_batches, "saved batch"))
    if incidents.audits.batches:
        checked.append(counted(incidents.audits.batches, "audited batch"))
    if incidents.audits.losses:
        checked.append(counted(incidents.audits.losses, "loss"))
    if not checked:
        return "No data was seen, so nothing was checked. `batchviz check` takes a dataset."
    return f"No fault found in what was checked: {listed(checked)}."
