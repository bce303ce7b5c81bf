"""The report, the summary and the script of a view, made when the download route is asked.

A download's address holds all that it depends on. So it works whatever the visitor's session is
doing, and after a restart.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlencode

from msgspec.structs import replace as replace_fields

from batchviz import report
from batchviz.diagnosis import Settings
from batchviz.diagnosis.from_lengths import diagnose_lengths
from batchviz.model import UnreadableError
from batchviz.present.file_names import stem_of
from batchviz.present.view_params import settings_param
from batchviz.report.reproduction import script_for
from batchviz.report.responses import with_text
from batchviz.report.sharing import default_copy
from batchviz.ui.share import notes
from batchviz.ui.state.scene import Scene
from batchviz.ui.state.view import View
from batchviz.ui.tokens import responses
from batchviz.workspace import current


class Download(NamedTuple):
    """A file's name and its text."""

    name: str
    text: str


def address(scene: Scene, kind: str) -> str:
    """Return where to get a `report`, a `report-with-data`, a `summary` or a `script`."""
    view = View(
        entry=scene.view.entry,
        seq_lens=scene.view.seq_lens,
        batch=scene.position,
        settings=settings_param(scene.diagnosis.settings.to_dict()),
        focus=scene.focus,
        dimension=scene.view.dimension,
        tracks=scene.view.tracks,
        tokenizer=scene.view.tokenizer,
    )
    return f"api/downloads/{kind}?{urlencode(view.params)}"


def make(kind: str, params: Mapping[str, str]) -> Download:
    """Return the download that `address` led to.

    Raises:
        BatchvizError: The batch is gone, the settings are wrong, or there is no such download.
    """
    view = View.from_params(params)
    if not view.entry and not view.seq_lens:
        raise UnreadableError("Name a batch to download from.")
    scene = _scene_of(view)
    received = scene.diagnosis.report
    stem = stem_of(received.origin.name if received else scene.diagnosis.name)
    if scene.entry and scene.entry.run and not received:
        stem = f"{scene.entry.run.replace('/', ' ')} {stem}"
    if kind in ("report", "report-with-data"):
        return Download(f"{stem}-{kind}.html", _report(scene, with_data=kind != "report"))
    if kind == "summary":
        return Download(f"{stem}.md", report.markdown_summary(scene.diagnosis))
    if kind == "script" and (script := _script(scene)):
        return Download(f"{stem}_repro.py", script)
    raise UnreadableError("This batch has no such download.")


def _scene_of(view: View) -> Scene:
    workspace, settings = current(), view.given_settings()
    if view.entry:
        return Scene(view, workspace.stored(view.entry), workspace.diagnosis(view.entry, settings))
    return Scene(view, None, diagnose_lengths(view.seq_lens, settings or Settings()))


def _report(scene: Scene, with_data: bool) -> str:
    diagnosis, written = scene.diagnosis, notes.notes_on(scene)
    if diagnosis.report:  # Its notes are among the workspace's, as they have since become.
        diagnosis = replace(diagnosis, report=replace_fields(diagnosis.report, notes=()))
    if with_data and scene.result.batch.responses:
        diagnosis = with_text(diagnosis, responses.Selection(scene).reader.tokenizer)
    return report.html_report(
        diagnosis,
        with_data=with_data,
        notes=written,
        view=scene.view.params,
        source_hash=scene.entry.digest if scene.entry else None,
    )


def _script(scene: Scene) -> str | None:
    """Return the script, made from a default report so that it names no key that is data."""
    return script_for(default_copy(scene.diagnosis).diagnosis.results[scene.position])
