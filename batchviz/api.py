"""`load`, `check` and `assert_healthy`: from a path or a live object to batches and findings."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from batchviz import formats, plugins
from batchviz.checks import Severity
from batchviz.diagnosis import Diagnosis, diagnose
from batchviz.diagnosis.decisions import require_applied
from batchviz.diagnosis.diagnosing import read_contents
from batchviz.diagnosis.inputs import Input, InputDiagnoses, blamed, inputs_at, numbered
from batchviz.diagnosis.losses import Losses
from batchviz.model import Batch, BatchvizError, SettingsError
from batchviz.model.errors import InconclusiveError
from batchviz.model.words import code
from batchviz.present.terminal import plain_text
from batchviz.probe.paths import is_workspace
from batchviz.settings import Settings, with_eos_ids

# What a Recorder keeps beside its captures: the tallies of an inbox, and notices of drops.
_OWN_FILE = re.compile(r"(/\.inbox\.(size|evicted)|-\d+\.dropped)\Z")


class PrintableDiagnosis(Diagnosis):
    """A diagnosis that shows itself, in a terminal and in a notebook."""

    def __repr__(self) -> str:
        return plain_text(self)

    def _repr_html_(self) -> str:
        from batchviz.report.notebook import notebook_html

        return notebook_html(self)


def load(path_or_object: Any, **settings: Any) -> list[Batch]:
    """The batches in a file, a folder or a live object, one for each policy of each.

    Args:
        settings: `roles` and `time_axis`, where the guess is wrong.

    Raises:
        UnreadableError: It cannot be read, or holds no batch.
    """
    chosen = _settings(settings)
    if not _is_path(path_or_object):
        with _blaming(type(path_or_object).__name__):
            return list(read_contents(formats.from_live(path_or_object), chosen).batches)
    path = os.fspath(path_or_object)
    inputs, batches = inputs_in(path), list[Batch]()
    for each in inputs:
        with _blaming(each.source.name):
            own = each.read(chosen).batches
        first = batches[-1].index + 1 if batches else 0
        batches += numbered(own, first, each.source.name, path) if len(inputs) > 1 else own
    return batches


def check(path_or_object: Any, **settings: Any) -> Diagnosis:
    """Runs every check on a file, a folder, a workspace or a live object, which it never changes.

    Args:
        settings: The fields of `Settings`, such as `rule="fixed", size=64, gamma=0.99`.

    Raises:
        UnreadableError: It, or a file in it, cannot be read or holds no batch.
        SettingsError: A setting is wrong.
    """
    chosen = _settings(settings)
    if _is_path(path_or_object):
        path = os.fspath(path_or_object)
        diagnoses = InputDiagnoses(path, inputs_in(path), chosen)
        whole = diagnoses.whole()
        losses = Losses.total([whole.losses, losses_in(path)])
        diagnosis = replace(whole, skipped_files=skipped_in(path), losses=losses)
        if diagnoses.errors:
            raise diagnoses.errors[0]
    else:
        name = type(path_or_object).__name__
        with _blaming(name):
            diagnosis = diagnose(formats.from_live(path_or_object), chosen, name)
        require_applied(diagnosis.batches, chosen)
    return PrintableDiagnosis(*(getattr(diagnosis, each.name) for each in fields(diagnosis)))


def assert_healthy(path_or_object: Any, *, fail_on: str = "error", **settings: Any) -> None:
    """Like `check`, for tests. The message of what it raises is the diagnosis.

    Args:
        fail_on: The mildest finding that fails: "error" or "warning".

    Raises:
        AssertionError: There is such a finding, or the batch was not fully read and understood.
    """
    __tracebackhide__ = True
    if fail_on not in (Severity.ERROR, Severity.WARNING):
        raise SettingsError(f'fail_on is "error" or "warning", not {code(fail_on)}.')
    diagnosis = check(path_or_object, **settings)
    if diagnosis.has_finding(Severity(fail_on)):
        raise AssertionError(repr(diagnosis))
    if not diagnosis.is_conclusive:
        raise InconclusiveError(repr(diagnosis))


def inputs_in(path: str) -> list[Input]:
    """The inputs in a file, a folder or a workspace."""
    if not is_workspace(path):
        return inputs_at(path)
    from batchviz.workspace import stored_inputs

    return stored_inputs(Path(path))


def skipped_in(path: str) -> dict[str, str]:
    """The files at `path` that `inputs_in` leaves out as holding no data, with the reasons."""
    if is_workspace(path):
        return {}
    skipped = formats.skipped_files(path)
    return {name: reason for name, reason in skipped.items() if not _OWN_FILE.search(name)}


def losses_in(path: str) -> Losses:
    """The batches that were dropped on their way to a folder or a workspace, or evicted from it."""
    if not is_workspace(path):
        return Losses.in_notices(formats.skipped_files(path))
    from batchviz.workspace import stored_losses

    return stored_losses(Path(path))


def _settings(given: dict[str, Any]) -> Settings:
    """Keywords as `Settings`."""
    plugins.load_installed()  # First, since a setting may name one of their rules.
    return Settings.from_dict(with_eos_ids(given))


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Puts an input's name before the message of an `UnreadableError`."""
    try:
        yield
    except BatchvizError as error:
        raise blamed(name, error) from None
