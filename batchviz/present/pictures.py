"""Which picture a batch opens on, in the app, the report and the notebook."""

from batchviz.diagnosis import Result


def first_picture(result: Result) -> str:
    """Return "timeline" if a fault lies in the batch's lengths or its slices, and else "map"."""
    batch = result.batch
    if not batch.steps or any(column.mismatch for column in batch.columns.values()):
        return "timeline"
    for finding in result.findings:
        is_about_values = result.checks[finding.code].check.reads_values
        is_about_cuts = finding.unit == "slice" or (
            finding.unit == "sequence" and not is_about_values
        )
        if finding.severity.is_fault and is_about_cuts:
            return "timeline"
    return "map"
