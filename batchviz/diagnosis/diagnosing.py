"""From a tree to its diagnosis: read the batches, then check each against those before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from batchviz.checks import CheckResult, PreparedBatch, run_checks
from batchviz.diagnosis.diagnosis import Diagnosis, require_ignorable
from batchviz.diagnosis.losses import Losses
from batchviz.diagnosis.result import Result
from batchviz.formats import is_report
from batchviz.layouts import batches_in
from batchviz.layouts.names import is_under, with_roles
from batchviz.model import Batch, SettingsError, Tree
from batchviz.model.progress import tracked
from batchviz.model.words import code, listed
from batchviz.project import project_settings
from batchviz.runs import Run
from batchviz.settings import Settings

if TYPE_CHECKING:
    from batchviz.bundle.schema import ReportMeta

_COLUMNS_NAMED = 12

Results = Mapping[str, CheckResult]


@dataclass(frozen=True)
class Contents:
    """What a source holds, read but not yet checked.

    Attributes:
        defaults: The project's settings. They do not apply to a report, which has its sender's.
        recorded: From a report, for each batch, the results that cannot be worked out again.
            From a workspace, those of plug-ins that the app had and this process lacks.
        recorded_under: The settings that were given for those, beside what each batch records.
    """

    batches: Sequence[Batch]
    defaults: Settings = field(default_factory=Settings)
    recorded: Sequence[Results] = ()
    report: "ReportMeta | None" = None
    recorded_under: Settings = field(default_factory=Settings)


def diagnose(
    tree: Tree, settings: Settings, name: str = "batch", run: Run | None = None
) -> Diagnosis:
    """Reads a tree's batches and runs every check on each.

    Args:
        run: The batches that came before this source's, as `Diagnosis.run_after` gives them.

    Raises:
        UnreadableError: The tree holds no batch.
        SettingsError: The settings do not fit it.
    """
    return check_contents(read_contents(tree, settings), settings, name, run)


def read_contents(tree: Tree, settings: Settings) -> Contents:
    """A tree's batches, under the roles and the time axis of `settings`."""
    if is_report(tree):
        contents = _report_contents(tree, settings)
    else:
        defaults = project_settings()
        chosen = settings.over(defaults)
        contents = Contents(
            batches_in(tree, chosen.roles, chosen.time_axis, chosen.assume), defaults
        )
    _require_columns(contents.batches, settings)
    return contents


def check_contents(
    contents: Contents,
    settings: Settings,
    name: str,
    run: Run | None = None,
    known: Sequence[Results] = (),
) -> Diagnosis:
    """The diagnosis of what was read.

    Args:
        known: For each batch, results that another process worked out under the same settings.
    """
    require_ignorable(settings, contents.recorded[0] if contents.recorded else {})
    run = run or Run()
    with_steps = {batch.index for batch in contents.batches if batch.steps}
    results: list[Result] = []
    for position, batch in enumerate(tracked("batch", contents.batches)):
        if results:
            run = run.after(results[-1].prepared.record)
        prepared = PreparedBatch(
            batch, settings, contents.defaults, run, alone=batch.index not in with_steps
        )
        if known:
            checks = run_checks(prepared, known[position], prepared.settings)
        elif contents.recorded:
            under = replace(prepared, given=contents.recorded_under).settings
            checks = run_checks(prepared, contents.recorded[position], under)
        else:
            checks = run_checks(prepared, {}, settings)
        results.append(Result(prepared, checks))
    diagnosis = Diagnosis(name, settings, tuple(results), contents.report)
    if contents.report is None:
        return diagnosis
    origin = contents.report.origin
    return replace(
        diagnosis, unreadable_files=origin.unreadable_files, losses=Losses(*origin.losses)
    )


def _report_contents(tree: Tree, settings: Settings) -> Contents:
    """The reader's roles beat the sender's, and void what was recorded under those."""
    from batchviz.bundle.reports import read_report

    report, batches, recorded = read_report(tree), [], []
    for batch, results in zip(report.batches, report.results, strict=True):
        _require_senders_reading(batch, settings)
        senders = {column.path: column.role for column in batch.columns.values()}
        columns = with_roles(list(batch.columns.values()), senders, settings.roles)
        if [column.role for column in columns] != list(senders.values()):
            batch = replace(batch, columns={column.path: column for column in columns})
            results = {code: _depending_on_roles(result) for code, result in results.items()}
        batches.append(batch)
        recorded.append(results)
    return Contents(batches, recorded=recorded, report=report.meta)


def _require_senders_reading(batch: Batch, settings: Settings) -> None:
    """Raises `SettingsError` if a report's batch would have to be read in another way."""
    senders = Settings.recorded(batch.claims.settings)
    kept = [
        code(key)
        for key, value in settings.assume.items()
        if value not in (senders.assume.get(key), batch.schema.value(key))
    ]
    if settings.time_axis not in (None, senders.time_axis):
        kept.append("time axis")
    if kept:
        raise SettingsError(f"A report keeps the sender's {kept[0]}; change it on the original.")


def _depending_on_roles(result: CheckResult) -> CheckResult:
    """The result, marked so that it is not reused under other roles."""
    return replace(result, settings_read=result.settings_read | {"roles"})


def _require_columns(batches: Sequence[Batch], settings: Settings) -> None:
    """Raises `SettingsError` if a role is given to a column that no batch has."""
    for role, path in settings.roles.items():
        columns = {name: column for batch in batches for name, column in batch.columns.items()}
        if path and not any(is_under(column, path) for column in columns.values()):
            known = listed(map(code, columns), most=_COLUMNS_NAMED)
            raise SettingsError(f"There is no column {code(path)} to be the {role}, only {known}.")
