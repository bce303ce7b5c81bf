"""Loads plug-ins: only those that the user names or has installed, never any beside the data."""

import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

from batchviz.model import SettingsError
from batchviz.model.words import printable

ENTRY_POINT_GROUP = "batchviz.plugins"

_named: list[str] = []
_modules: list[ModuleType] = []


def load(names: Iterable[str]) -> None:
    """Runs the installed plug-ins and these Python files or modules, each once in a process.

    Raises:
        SettingsError: One is missing, or raises.
    """
    load_installed()
    for name in names:
        file = _file_of(name)
        name = str(file) if file else name
        if name not in _named:
            with _blaming(name):
                _modules.append(_run_file(file) if file else importlib.import_module(name))
            _named.append(name)


def named() -> tuple[str, ...]:
    """What to give `load` in another process, so that it has the same plug-ins as this one."""
    return tuple(_named)


@cache
def load_installed() -> None:
    """Runs the plug-ins that installed packages declare as entry points."""
    # `python -m` and `python -c` put the working directory first, and that may hold the data.
    is_working_directory = Path(sys.path[0]).resolve() == Path().resolve()
    path = sys.path[1:] if is_working_directory else sys.path
    if not any(map(_may_declare_plugins, path)):
        return
    from importlib.metadata import distributions  # Slow to import, and so not for everyone.

    for distribution in distributions(path=path):
        for entry_point in distribution.entry_points.select(group=ENTRY_POINT_GROUP):
            with _blaming(entry_point.value):
                entry_point.load()
            _modules.append(sys.modules[entry_point.module])


def _may_declare_plugins(place: str) -> bool:
    """Whether a place on `sys.path` is an archive, or has a package that names our entry points."""
    try:
        files = Path(place).glob("*-[iI][nN][fF][oO]/entry_points.txt")
        group = ENTRY_POINT_GROUP.encode()
        return Path(place).is_file() or any(group in file.read_bytes() for file in files)
    except OSError:
        return True


def fingerprint() -> str:
    """A hash of the loaded plug-ins' files, to tell when stored findings are out of date."""
    return _fingerprint(tuple(_modules))


@cache
def _fingerprint(modules: tuple[ModuleType, ...]) -> str:
    digest = hashlib.sha256()
    for module in modules:
        file = Path(module.__file__ or "")
        digest.update(file.read_bytes() if file.is_file() else module.__name__.encode())
    return digest.hexdigest()


def _file_of(name: str) -> Path | None:
    """The file that a name stands for; `None` for a module that Python can import."""
    if name.endswith(".py") or Path(name).is_file():
        if not Path(name).is_file():
            raise SettingsError(f"There is no plug-in file {printable(name)}.")
        return Path(name).resolve()
    package = name.partition(".")[0]
    if package.isidentifier() and importlib.util.find_spec(package):
        return None
    here = Path(name.replace(".", "/") + ".py")
    if not here.is_file():
        raise SettingsError(f"There is no plug-in file or module {printable(name)}.")
    return here.resolve()


def _run_file(file: Path) -> ModuleType:
    """Runs a file as a module. Its folder is not put on `sys.path`, since it may hold data."""
    module = ModuleType(f"batchviz_plugin_{len(_modules)}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # Dataclasses look their module up there.
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Turns what a plug-in raises while it loads into one sentence, with its line if known."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f", line {frame.lineno}" for frame in frames if frame.filename == name), "")
        cause = f"{type(error).__name__}: {error}"
        raise SettingsError(printable(f"Cannot load the plug-in {name}{line}: {cause}")) from error
