"""`batchviz slices [PATH]`: what the trainer will do with a batch."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Exit, Option

from batchviz.cli.options import AsJson
from batchviz.cli.output import show, show_json

if TYPE_CHECKING:
    from batchviz.api import Result, Settings
    from batchviz.report.terminal import Line
    from batchviz.slicing import Plan


def slices(
    path: Annotated[str | None, Argument(metavar="[PATH]", help="A file or dataset.")] = None,
    seq_lens: Annotated[
        str | None, Option(metavar="N,N,...", help="Sequence lengths, in place of a file.")
    ] = None,
    as_json: AsJson = False,
    every: Annotated[bool, Option("--all", help="List every slice, however many.")] = False,
    *,
    settings: "Settings",
) -> None:
    """Print the slice table."""
    from batchviz import api
    from batchviz.api.typed import typed_batch
    from batchviz.checks.subject import rule_name

    if (path is None) == (seq_lens is None):
        raise BadParameter("give either a PATH or --seq-lens.")
    if path is not None:
        diagnosis = api.check(path, **settings.to_dict())
    else:
        tree = typed_batch(seq_lens or "", rule_name(settings, "fixed"))
        diagnosis = api.diagnose(tree, settings, "seq_lens")
    planned = [(result, result.plan) for result in diagnosis.results if result.plan]
    if not planned:
        usual = diagnosis.worst.batch.claims.usual_rule
        raise BadParameter(f"say how it is sliced, as in --rule {usual} --size 128.")
    if as_json:
        batches = [_entry(result, plan) for result, plan in planned]
        show_json({"version": 1, "path": path, "batches": batches})
    else:
        for result, plan in planned:
            show(_lines(diagnosis.name, result, plan, every))
    raise Exit(int(not diagnosis.ok))


def _entry(result: "Result", plan: "Plan") -> dict[str, Any]:
    return {
        "index": result.batch.index,
        "policy": result.batch.policy,
        "rule": plan.rule.name,
        "params": plan.params,
        "rllib_version": plan.version,
        "reason": plan.reason,
        **plan.to_dict(),
        "findings": [finding.to_dict() for finding in result.findings],
    }


def _lines(name: str, result: "Result", plan: "Plan", every: bool) -> Iterator["Line"]:
    from batchviz.model import DEFAULT_POLICY
    from batchviz.model.words import counted
    from batchviz.report.slice_table import slice_rows, telling_slices
    from batchviz.report.terminal import Line, story_lines, table_lines

    batch = result.batch
    which = f", batch {batch.index}" * bool(batch.index) + f", {batch.policy}" * (
        batch.policy != DEFAULT_POLICY
    )
    size = "" if plan.size is None else f", {plan.rule.setting} {plan.size:,}"
    yield Line(
        f"{name}{which}: {counted(len(plan), plan.rule.noun)} by {plan.rule.name}{size}", style="1"
    )
    shown = range(len(plan)) if every else telling_slices(result)
    yield from table_lines(slice_rows(result, shown))
    if len(shown) < len(plan):
        yield Line(f"{len(plan) - len(shown):,} more; --all lists every one.", 2, "2")
    for cause, consequences in result.stories:
        yield from story_lines(cause, consequences, 0)
    for assumption in result.assumptions:
        yield Line(f"Assumed: {assumption}", 0, "2")
