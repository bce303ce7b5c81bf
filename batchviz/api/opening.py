"""The three functions that users call."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from batchviz import formats
from batchviz.api.diagnosis import Diagnosis, diagnose
from batchviz.checks import Settings
from batchviz.layouts import batches_in
from batchviz.model import Batch, Instance, Tree, UnreadableError
from batchviz.model.words import printable
from batchviz.probe.places import is_workspace


def load(path_or_object: Any, **settings: Any) -> list[Batch]:
    """The batches in a file, a folder or a live object, one for each policy of each.

    Args:
        settings: `roles` and `time_axis`, where the guess is wrong.

    Raises:
        UnreadableError: It cannot be read, or holds no batch.
    """
    chosen = Settings.from_dict(settings)
    with _opened(path_or_object) as (_, tree):
        return batches_in(tree, chosen.roles, chosen.time_axis)


def check(path_or_object: Any, **settings: Any) -> Diagnosis:
    """Runs every check on a file, a folder or a live object, which it never changes.

    Args:
        settings: The fields of `Settings`, such as `rule="fixed", size=64, gamma=0.99`.

    Raises:
        UnreadableError: It cannot be read, or holds no batch.
        SettingsError: A setting is wrong.
    """
    chosen = Settings.from_dict(settings)
    with _opened(path_or_object) as (name, tree):
        return diagnose(tree, chosen, name)


def assert_healthy(path_or_object: Any, **settings: Any) -> None:
    """Like `check`, for tests.

    Raises:
        AssertionError: There is an error. Its message is the diagnosis.
    """
    __tracebackhide__ = True
    diagnosis = check(path_or_object, **settings)
    if not diagnosis.ok:
        raise AssertionError(repr(diagnosis))


@contextmanager
def _opened(path_or_object: Any) -> Iterator[tuple[str, Tree]]:
    """A name and a tree."""
    if not isinstance(path_or_object, str | os.PathLike):
        name = type(path_or_object).__name__
        with _blaming(name):
            yield name, formats.from_live(path_or_object)
        return
    name = os.fspath(path_or_object)
    if is_workspace(name):
        raise UnreadableError(f"{printable(name)} is a workspace; use `batchviz check` on it.")
    tree = tree_of(formats.sources(name), name)
    with _blaming(name):
        yield name, tree


def tree_of(sources: Sequence[formats.Source], folder: str) -> Tree:
    """One tree of all the inputs in a folder."""
    files = []
    for source in sources:
        with _blaming(source.name):
            files.append((source.series.removeprefix(folder).strip("/"), formats.read(source)))
    return files[0][1] if len(files) == 1 else Instance("files", "batchviz", args=tuple(files))


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise UnreadableError(f"{printable(name)}: {error}") from None
