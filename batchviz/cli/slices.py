"""`batchviz slices [PATH]`: what the trainer will do with a batch."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from batchviz.cli import options
from batchviz.cli.output import complain, show, show_json
from batchviz.cli.progress import progress_line

if TYPE_CHECKING:
    from batchviz.diagnosis import Result, Settings
    from batchviz.present.terminal import Line
    from batchviz.slicing import Plan


@click.command()
@click.argument("path", required=False)
@click.option("--seq-lens", metavar="N,N,...", help="Sequence lengths, in place of a file.")
@options.as_json
@click.option("--all", "every", is_flag=True, help="List every slice, however many.")
@options.with_settings
@progress_line()
def slices(
    path: str | None, seq_lens: str | None, as_json: bool, every: bool, settings: "Settings"
) -> None:
    """Print the slice table."""
    from batchviz.api import inputs_in
    from batchviz.checks import Severity
    from batchviz.diagnosis.from_lengths import diagnose_lengths
    from batchviz.diagnosis.inputs import InputDiagnoses
    from batchviz.planning import usual_slicing

    if (path is None) == (seq_lens is None):
        raise click.UsageError("Give either a PATH or --seq-lens.")
    if path is not None:
        diagnoses = InputDiagnoses(path, inputs_in(path), settings)
        diagnosis, unreadable = diagnoses.whole(), diagnoses.errors
    else:
        diagnosis, unreadable = diagnose_lengths(seq_lens or "", settings), []
    for error in unreadable:
        complain(error)
    has_error = diagnosis.has_finding(Severity.ERROR)
    is_assumed = not any(result.plan for result in diagnosis.results)
    if is_assumed:
        diagnosis = diagnosis.with_settings(usual_slicing(diagnosis.worst.batch, settings))
    planned = [(result, result.plan) for result in diagnosis.results if result.plan]
    if as_json:
        batches = [_entry(result, plan) for result, plan in planned]
        show_json({"version": 1, "path": path, "assumed": is_assumed, "batches": batches})
    else:
        for result, plan in planned:
            show(_lines(result.label if len(planned) > 1 else diagnosis.name, result, plan, every))
        if is_assumed:
            print("Assumed: this rule and size. Give yours with --rule and --size.")
    sys.exit(2 if unreadable else int(has_error))


def _entry(result: "Result", plan: "Plan") -> dict[str, Any]:
    return {
        "index": result.batch.index,
        "policy": result.batch.policy,
        "rule": plan.rule.name,
        "params": plan.params,
        "rllib_version": plan.version if plan.rule.follows_ray else None,
        "library_version": plan.version,
        "origin": plan.origin,
        "is_example": plan.is_example,
        "reason": plan.reason,
        **plan.to_dict(),
        "findings": [finding.to_dict() for finding in result.findings],
    }


def _lines(name: str, result: "Result", plan: "Plan", every: bool) -> Iterator["Line"]:
    from batchviz.model.words import counted
    from batchviz.present.slice_facts import slice_facts
    from batchviz.present.slice_table import notable_slices, slice_rows
    from batchviz.present.terminal import BOLD, DIM, Line, group_lines, table_lines

    yield Line(f"{name}: {counted(len(plan), plan.rule.noun)} by {plan.title}", style=BOLD)
    if facts := slice_facts(result):
        yield Line(f"{facts.heading}: {' '.join(facts.sentences)}", 2)
    if plan.is_example:
        yield Line("The rows below are one example of a random draw.", 2, DIM)
    shown = range(len(plan)) if every else notable_slices(result)
    yield from table_lines(slice_rows(result, shown))
    if len(shown) < len(plan):
        yield Line(f"{len(plan) - len(shown):,} more; --all lists every one.", 2, DIM)
    for cause, consequences in result.finding_groups:
        yield from group_lines(cause, consequences, 0)
    for assumption in result.assumptions:
        yield Line(f"Assumed: {assumption}", 0, DIM)
