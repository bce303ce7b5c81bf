"""What a verdict covers and what it does not, in the same words for every interface."""

from typing import Literal, NamedTuple

from batchviz.checks.derived.timeline import most_sampled
from batchviz.diagnosis import Result
from batchviz.diagnosis.decisions import doubted_role
from batchviz.model.words import code, listed

_MOST_COLUMNS = 8  # About one line of names.


class CoverageRow(NamedTuple):
    """A heading with its message. `kind` says whether it was checked, is open, or is absent."""

    heading: str
    text: str
    kind: Literal["checked", "open", "absent"] = "open"


def coverage_rows(result: Result) -> list[CoverageRow]:
    """What was checked, then each kind of thing that was not."""
    batch, coverage = result.batch, result.coverage
    rows = [CoverageRow("Checked", ", ".join(coverage.checked), "checked")]
    if batch.responses is None and batch.steps > (most := most_sampled(batch)):
        kinds = "slips in resets, alignment, scale, log-probabilities and recurrent state"
        rows.append(
            CoverageRow(
                "Sampled", f"{kinds} were sought in {most:,} of the steps at most", "absent"
            )
        )
    if doubt := result.schema.doubt:
        role = doubted_role(result.schema)
        option = f"--role {role}=COLUMN" if role else "--assume KEY=VALUE"
        rows.append(CoverageRow("In doubt", f"{doubt}; settle it with `{option}`"))
    rows += [CoverageRow("Not read", what) for what in batch.unread]
    for topic, needs in coverage.blocked.items():
        rows.append(CoverageRow("Not checked", f"{topic}. That needs {needs}"))
    for name, why in result.failures.items():
        rows.append(CoverageRow("Broke", f"`{name}`, with {code(why)}"))
    if batch.missing_roles and (unknown := batch.columns_without_role):
        names = listed((code(column.path) for column in unknown), most=_MOST_COLUMNS)
        missing = " or the ".join(batch.missing_roles)
        rows.append(CoverageRow("No role", f"{names}; no column is known as the {missing}"))
    rows.append(CoverageRow("Nothing to check for", ", ".join(coverage.absent), "absent"))
    return [row for row in rows if row.text]
